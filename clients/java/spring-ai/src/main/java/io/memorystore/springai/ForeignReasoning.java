package io.memorystore.springai;

import io.memorystore.v1.ChatMessage;
import io.memorystore.v1.Reasoning;
import java.util.List;
import tools.jackson.core.JacksonException;
import tools.jackson.databind.json.JsonMapper;

/** What one of Spring's models can do with reasoning that another framework stored. */
enum ForeignReasoning {
  /** It can be sent back as a text, with its signature if it has one. */
  READABLE,
  /** It can be sent back as a redacted block, whose content is the part's signature. */
  REDACTED,
  /** No module would send it, or its provider would refuse it. */
  UNUSABLE;

  /** The fields that hold a redacted block's content in Anthropic's API and in the AI SDK. */
  private static final List<String> REDACTED_FIELDS = List.of("data", "redactedData");

  static ForeignReasoning of(Reasoning reasoning, ChatMessage message) {
    var provider = reasoning.getProvider();
    if (provider.isEmpty()) {
      return reasoning.getText().isEmpty() ? UNUSABLE : READABLE;
    }
    if (reasoning.getSignature().isEmpty()
        || !provider.equals(ModelModules.ANTHROPIC) && !provider.equals(ModelModules.BEDROCK)) {
      return UNUSABLE;
    }
    if (!reasoning.getText().isEmpty()) {
      return READABLE;
    }
    return provider.equals(ModelModules.BEDROCK)
        ? REDACTED
        : ofBlank(reasoning.getSignature(), message);
  }

  /**
   * Reasoning with no text is a redacted block, or a thinking block whose text was withheld. The
   * provider refuses the one in the form of the other, and only the native JSON tells them apart.
   */
  private static ForeignReasoning ofBlank(String signature, ChatMessage message) {
    try {
      var json = JsonMapper.shared().readTree(message.getNative().getJson());
      var value = JsonMapper.shared().stringNode(signature);
      if (REDACTED_FIELDS.stream().anyMatch(name -> json.findValues(name).contains(value))) {
        return REDACTED;
      }
      return json.findValues("signature").contains(value) ? READABLE : UNUSABLE;
    } catch (JacksonException e) {
      return UNUSABLE;
    }
  }
}
