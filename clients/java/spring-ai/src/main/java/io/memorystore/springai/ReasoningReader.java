package io.memorystore.springai;

import io.memorystore.v1.Reasoning;
import io.memorystore.v1.ToolCall;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.util.ReflectionUtils;
import tools.jackson.databind.JsonNode;

/**
 * Puts one message's reasoning where the model's module looks for it: the reverse of {@link
 * ReasoningWriter}. The reader does not know which model will get the message. That does no harm,
 * because a module sends back only what it finds in its own place.
 */
final class ReasoningReader {
  private final Map<String, Object> metadata;
  private final Map<String, Object> fields = new HashMap<>();
  private final StringBuilder textPrefix = new StringBuilder();
  private final List<Object> anthropicBlocks = new ArrayList<>();
  private final List<Object> bedrockBlocks = new ArrayList<>();
  private final List<byte[]> callSignatures = new ArrayList<>();
  private boolean followsUnsignedCall;

  /** Creates a reader that adds to this metadata. */
  ReasoningReader(Map<String, Object> metadata) {
    this.metadata = metadata;
    // The first release stored Anthropic's blocks in the metadata, from where they come as maps.
    if (metadata.get(ModelModules.ANTHROPIC_KEY) instanceof List<?> blocks) {
      for (var block : blocks) {
        if (block instanceof Map<?, ?> map) {
          addAnthropicBlock(map.get("thinking"), map.get("signature"), map.get("redactedData"));
        }
      }
    }
  }

  void add(Reasoning reasoning, JsonNode extras) {
    var isRedacted = extras.path("redacted").asBoolean(false);
    var text = isRedacted ? null : reasoning.getText();
    var signature = reasoning.getSignature();
    if (extras.has("inText")) {
      textPrefix.append(reasoning.getText());
    } else if (extras.has("metadataKey")) {
      metadata.put(extras.get("metadataKey").asString(""), reasoning.getText());
    } else if (reasoning.getProvider().equals(ModelModules.BEDROCK)
        || extras.has("viaBedrock") && Subclasses.load(ModelModules.BEDROCK_BLOCK) != null) {
      addBedrockBlock(text, signature, isRedacted);
    } else if (reasoning.getProvider().equals(ModelModules.ANTHROPIC)) {
      addAnthropicBlock(text, isRedacted ? null : signature, isRedacted ? signature : null);
    } else if (reasoning.getProvider().isEmpty()) {
      fields.merge(ModelModules.DEEPSEEK_FIELD, reasoning.getText(), (a, b) -> "" + a + b);
    }
  }

  /** Google's module gives the signatures to the calls in order, so the list can have no gap. */
  void add(ToolCall call) {
    var signature = decode(call.getSignature());
    followsUnsignedCall |= signature == null;
    if (!followsUnsignedCall) {
      callSignatures.add(signature);
    }
  }

  /** Completes the message, as the subclass that it was or that its reasoning needs. */
  AssistantMessage build(AssistantMessage.Builder<?> message, String text, JsonNode extras) {
    if (!callSignatures.isEmpty() && !metadata.containsKey(ModelModules.OPENAI_CALLS_KEY)) {
      metadata.putIfAbsent(ModelModules.GEMINI_KEY, callSignatures);
    }
    if (!anthropicBlocks.isEmpty()) {
      metadata.put(ModelModules.ANTHROPIC_KEY, anthropicBlocks);
      fields.put(ModelModules.ANTHROPIC_FIELD, anthropicBlocks);
    }
    if (!bedrockBlocks.isEmpty()) {
      fields.put(ModelModules.BEDROCK_FIELD, bedrockBlocks);
    }
    var className = extras.path("class").asString("");
    var content = textPrefix.isEmpty() ? text : textPrefix + (text == null ? "" : text);
    if (className.isEmpty() && !bedrockBlocks.isEmpty()) {
      className = ModelModules.BEDROCK_MESSAGE;
    } else if (className.isEmpty() && fields.containsKey(ModelModules.DEEPSEEK_FIELD)) {
      className = ModelModules.DEEPSEEK_MESSAGE;
      fields.put("prefix", null);
      // DeepSeek's module refuses a message whose text is null.
      content = content == null ? "" : content;
    }
    var plain = message.content(content).properties(metadata).build();
    return className.isEmpty()
        ? plain
        : Subclasses.restore(plain, className, extras.path("fields"), fields);
  }

  /** Without Anthropic's module a block is a map, so that it is kept if it is saved again. */
  private void addAnthropicBlock(Object thinking, Object signature, Object redactedData) {
    var block =
        create(ModelModules.ANTHROPIC_BLOCK, String.class, thinking, signature, redactedData);
    if (block == null) {
      var map = new HashMap<String, Object>();
      map.put("thinking", thinking);
      map.put("signature", signature);
      map.put("redactedData", redactedData);
      block = map;
    }
    anthropicBlocks.add(block);
  }

  private void addBedrockBlock(String text, String signature, boolean isRedacted) {
    var redacted = isRedacted ? decode(signature) : null;
    var signed = isRedacted || signature.isEmpty() ? null : signature;
    var block = create(ModelModules.BEDROCK_BLOCK, byte[].class, text, signed, redacted);
    if (block != null) {
      bedrockBlocks.add(block);
    }
  }

  /**
   * Returns a module's block, or null if the application lacks the module. Both modules' blocks
   * consist of a text, a signature and redacted content.
   */
  private static Object create(String className, Class<?> redactedType, Object... values) {
    var type = Subclasses.load(className);
    if (type == null) {
      return null;
    }
    try {
      return ReflectionUtils.accessibleConstructor(type, String.class, String.class, redactedType)
          .newInstance(values);
    } catch (ReflectiveOperationException | RuntimeException e) {
      Warnings.warn("reasoning is left out, because a %s could not be made of it", className);
      return null;
    }
  }

  /** Returns the bytes of either kind of base64, or null if the text is empty or not base64. */
  private static byte[] decode(String base64) {
    try {
      var standard = base64.replace('-', '+').replace('_', '/');
      return base64.isEmpty() ? null : Base64.getDecoder().decode(standard);
    } catch (IllegalArgumentException e) {
      return null;
    }
  }
}
