package io.memorystore.springai;

import static java.util.Objects.requireNonNullElse;

import io.memorystore.v1.Reasoning;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.Message;
import tools.jackson.core.JacksonException;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.node.ObjectNode;

/**
 * Moves a model's reasoning out of the places that {@link ModelModules} lists, and into parts. It
 * is then stored once, where other agents, token budgets and reasoning filters see it. Each part's
 * extras tell {@link ReasoningReader} where to put it back.
 */
final class ReasoningWriter {
  /** The metadata in which the modules for OpenAI, Ollama and Mistral keep unsigned reasoning. */
  private static final List<String> TEXT_KEYS =
      List.of("reasoningContent", "thinking", "thinking_content");

  /** A reasoning part with its extras. */
  record Thought(Reasoning reasoning, ObjectNode extras) {}

  private final List<Thought> thoughts = new ArrayList<>();
  private final Map<String, Object> metadata;
  private String text;

  /** Takes the reasoning out of the two maps, which are copies of what the message holds. */
  ReasoningWriter(String text, Map<String, Object> metadata, Map<String, Object> fields) {
    this.text = text;
    this.metadata = metadata;
    takeAnthropicBlocks(fields);
    takeBedrockBlocks(fields);
    takeGeminiThoughts();
    if (takeText(fields, ModelModules.DEEPSEEK_FIELD, "field")) {
      fields.put(ModelModules.DEEPSEEK_FIELD, null);
    }
    TEXT_KEYS.forEach(key -> takeText(metadata, key, "metadataKey"));
  }

  /**
   * Tells whether a message only repeats a thinking block of another in the same write.
   *
   * <p>Anthropic's module returns each block twice: in the reply, and beside it as a message of
   * its own, whose text is the thinking. Spring's advisor stores them all. Every agent would then
   * take the thinking for something that the model had said to the user.
   */
  static boolean isEcho(Message message, List<Message> batch) {
    var metadata = message.getMetadata();
    if (!(message instanceof AssistantMessage assistant)
        || assistant.hasToolCalls()
        || metadata.containsKey(ModelModules.ANTHROPIC_KEY)
        || !(metadata.getOrDefault("signature", metadata.get("data")) instanceof String mark)) {
      return false;
    }
    var text = requireNonNullElse(message.getText(), "");
    return batch.stream()
        .flatMap(each -> anthropicThoughts(each.getMetadata()).stream())
        .map(Thought::reasoning)
        .anyMatch(block -> block.getSignature().equals(mark) && block.getText().equals(text));
  }

  List<Thought> thoughts() {
    return thoughts;
  }

  /** Returns the message's text without the reasoning, or null if there is none. */
  String text() {
    return text;
  }

  /** Returns Gemini's signature over a tool call, or an empty text. */
  String signatureOf(AssistantMessage.ToolCall call, int index) {
    if (metadata.get(ModelModules.GEMINI_KEY) instanceof List<?> signatures
        && index < signatures.size()
        && signatures.get(index) instanceof byte[] signature) {
      return Base64.getEncoder().encodeToString(signature);
    }
    if (call.id() != null
        && metadata.get(ModelModules.OPENAI_CALLS_KEY) instanceof Map<?, ?> calls
        && calls.get(call.id()) instanceof String json) {
      try {
        var fields = JsonMapper.shared().readTree(json);
        return fields.at("/extra_content/google/thought_signature").asString("");
      } catch (JacksonException e) {
        return "";
      }
    }
    return "";
  }

  private void takeAnthropicBlocks(Map<String, Object> fields) {
    var blocks = anthropicThoughts(metadata);
    if (!blocks.isEmpty()) {
      thoughts.addAll(blocks);
      metadata.remove(ModelModules.ANTHROPIC_KEY);
      fields.replace(ModelModules.ANTHROPIC_FIELD, List.of());
    }
  }

  private static List<Thought> anthropicThoughts(Map<String, Object> metadata) {
    return metadata.get(ModelModules.ANTHROPIC_KEY) instanceof List<?> blocks
        ? signed(blocks, ModelModules.ANTHROPIC, "thinking", "redactedData")
        : List.of();
  }

  private void takeBedrockBlocks(Map<String, Object> fields) {
    if (fields.get(ModelModules.BEDROCK_FIELD) instanceof List<?> blocks
        && blocks.stream().allMatch(ReasoningWriter::isBedrockBlock)) {
      for (var block : signed(blocks, ModelModules.BEDROCK, "text", "redactedContent")) {
        // The server reads Bedrock's JSON in the same way: only redacted content is Bedrock's own,
        // and a signature is Anthropic's.
        var reasoning = block.reasoning().toBuilder();
        if (!block.extras().get("redacted").asBoolean()) {
          reasoning.setProvider(reasoning.getSignature().isEmpty() ? "" : ModelModules.ANTHROPIC);
        }
        thoughts.add(new Thought(reasoning.build(), block.extras().put("viaBedrock", true)));
      }
      fields.put(ModelModules.BEDROCK_FIELD, List.of());
    }
  }

  private static boolean isBedrockBlock(Object block) {
    return block != null && block.getClass().getName().equals(ModelModules.BEDROCK_BLOCK);
  }

  /** Reads blocks through their JSON form, in which Bedrock's redacted bytes are base64. */
  private static List<Thought> signed(
      List<?> blocks, String provider, String textName, String redactedName) {
    var thoughts = new ArrayList<Thought>();
    for (var block : JsonMapper.shared().readTree(JsonMapper.shared().writeValueAsString(blocks))) {
      var isRedacted = block.hasNonNull(redactedName);
      var reasoning =
          Reasoning.newBuilder()
              .setProvider(provider)
              .setText(block.path(textName).stringValue(""))
              .setSignature(block.path(isRedacted ? redactedName : "signature").stringValue(""));
      thoughts.add(new Thought(reasoning.build(), extras().put("redacted", isRedacted)));
    }
    return thoughts;
  }

  /**
   * Google's module returns a thought as a message's text, with a mark in the metadata. When it
   * streams, Spring joins the thoughts and the answer into one text.
   */
  private void takeGeminiThoughts() {
    String thought;
    if (metadata.get("thoughts") instanceof String streamed) {
      thought = streamed;
    } else {
      thought = Boolean.TRUE.equals(metadata.get("isThought")) ? text : null;
    }
    if (text != null && thought != null && !thought.isEmpty() && text.startsWith(thought)) {
      var reasoning = Reasoning.newBuilder().setProvider(ModelModules.GEMINI).setText(thought);
      thoughts.add(new Thought(reasoning.build(), extras().put("inText", true)));
      text = text.equals(thought) ? null : text.substring(thought.length());
    }
  }

  private boolean takeText(Map<String, Object> source, String name, String place) {
    if (!(source.get(name) instanceof String thought) || thought.isEmpty()) {
      return false;
    }
    var reasoning = Reasoning.newBuilder().setText(thought).build();
    thoughts.add(new Thought(reasoning, extras().put(place, name)));
    source.remove(name);
    return true;
  }

  private static ObjectNode extras() {
    return JsonMapper.shared().createObjectNode();
  }
}
