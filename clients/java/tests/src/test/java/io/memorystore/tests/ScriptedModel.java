package io.memorystore.tests;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.Message;
import org.springframework.ai.chat.model.ChatModel;
import org.springframework.ai.chat.model.ChatResponse;
import org.springframework.ai.chat.model.Generation;
import org.springframework.ai.chat.prompt.ChatOptions;
import org.springframework.ai.chat.prompt.Prompt;
import org.springframework.ai.model.tool.ToolCallingChatOptions;
import reactor.core.publisher.Flux;

/** A model that gives prepared answers and records its prompts. */
final class ScriptedModel implements ChatModel {
  final List<List<Message>> prompts = new ArrayList<>();
  private final Queue<AssistantMessage> answers;

  ScriptedModel(AssistantMessage... answers) {
    this.answers = new ArrayDeque<>(List.of(answers));
  }

  @Override
  public ChatResponse call(Prompt prompt) {
    prompts.add(prompt.getInstructions());
    return new ChatResponse(List.of(new Generation(answers.remove())));
  }

  @Override
  public Flux<ChatResponse> stream(Prompt prompt) {
    return Flux.just(call(prompt));
  }

  @Override
  public ChatOptions getOptions() {
    return ToolCallingChatOptions.builder().build();
  }
}
