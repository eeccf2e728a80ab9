package org.springframework.ai.bedrock.converse;

import java.nio.charset.StandardCharsets;
import java.util.List;
import org.springframework.ai.chat.messages.AssistantMessage;

/** Stands in for the class of Bedrock's module. It has only that class's name and field. */
public final class BedrockAssistantMessage extends AssistantMessage {
  private final List<BedrockReasoningContent> reasoningContents;

  /** Creates a reply with one signed block and one redacted block. */
  public BedrockAssistantMessage(String text, String thought, String signature, String redacted) {
    super(text);
    reasoningContents =
        List.of(
            new BedrockReasoningContent(thought, signature, null),
            new BedrockReasoningContent(null, null, redacted.getBytes(StandardCharsets.UTF_8)));
  }
}
