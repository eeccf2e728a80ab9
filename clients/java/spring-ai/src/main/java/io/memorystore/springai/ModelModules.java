package io.memorystore.springai;

/**
 * Where each of Spring AI's model modules keeps reasoning. The modules are optional, and most of
 * these names are private to them, so they are spelled out here.
 */
final class ModelModules {
  /** The values of {@code Reasoning.provider}. */
  static final String ANTHROPIC = "anthropic";

  static final String BEDROCK = "bedrock";
  static final String GEMINI = "gemini";

  /** Anthropic's blocks are in a field of its subclass, and also in the metadata. */
  static final String ANTHROPIC_BLOCK =
      "org.springframework.ai.anthropic.AnthropicChatModel$AnthropicThinkingContent";

  static final String ANTHROPIC_FIELD = "thinkingContents";
  static final String ANTHROPIC_KEY = "anthropicThinkingContents";

  /** Bedrock's blocks are only in a field of its subclass. */
  static final String BEDROCK_BLOCK =
      "org.springframework.ai.bedrock.converse.BedrockReasoningContent";

  static final String BEDROCK_MESSAGE =
      "org.springframework.ai.bedrock.converse.BedrockAssistantMessage";
  static final String BEDROCK_FIELD = "reasoningContents";

  /** DeepSeek's reasoning is a plain text in a field of its subclass. */
  static final String DEEPSEEK_MESSAGE = "org.springframework.ai.deepseek.DeepSeekAssistantMessage";

  static final String DEEPSEEK_FIELD = "reasoningContent";

  /** Google's signatures are a list of {@code byte[]} in the metadata, one for each tool call. */
  static final String GEMINI_KEY = "thoughtSignatures";

  /** OpenAI's module keeps each call's unknown fields as a JSON text, by the call's id. */
  static final String OPENAI_CALLS_KEY = "openai.tool_calls.additional_properties";

  private ModelModules() {}
}
