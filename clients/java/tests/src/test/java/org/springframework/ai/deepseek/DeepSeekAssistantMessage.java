package org.springframework.ai.deepseek;

import org.springframework.ai.chat.messages.AssistantMessage;

/** Stands in for the class of DeepSeek's module. It has only that class's name and fields. */
public final class DeepSeekAssistantMessage extends AssistantMessage {
  private final Boolean prefix;
  private final String reasoningContent;

  /** Creates a reply that has only a text and reasoning. */
  public DeepSeekAssistantMessage(String text, String reasoningContent, Boolean prefix) {
    super(text);
    this.reasoningContent = reasoningContent;
    this.prefix = prefix;
  }
}
