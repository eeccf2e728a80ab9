package example;

import java.util.List;
import org.springframework.ai.chat.client.ChatClient;
import org.springframework.ai.chat.client.advisor.MessageChatMemoryAdvisor;
import org.springframework.ai.chat.memory.ChatMemory;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.model.ChatModel;
import org.springframework.ai.chat.model.ChatResponse;
import org.springframework.ai.chat.model.Generation;
import org.springframework.boot.CommandLineRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

/** A Spring AI agent that carries on the conversation that {@link Quickstart} began. */
@SpringBootApplication
public class SpringAgent {
  /** Talks to the server at MEMORYSTORE_ADDRESS. */
  public static void main(String[] args) {
    SpringApplication.run(SpringAgent.class, args).close();
  }

  /** Stands in for a provider's model, so that the example needs no key. */
  @Bean
  ChatModel model() {
    return prompt -> {
      var answer = "I can see " + prompt.getInstructions().size() + " messages.";
      return new ChatResponse(List.of(new Generation(new AssistantMessage(answer))));
    };
  }

  @Bean
  CommandLineRunner chat(ChatModel model, ChatMemory memory) {
    var chat =
        ChatClient.builder(model)
            .defaultAdvisors(MessageChatMemoryAdvisor.builder(memory).build())
            .build();
    return args ->
        System.out.println(
            chat.prompt("How much do you remember?")
                .advisors(advisor -> advisor.param(ChatMemory.CONVERSATION_ID, "quickstart"))
                .call()
                .content());
  }
}
