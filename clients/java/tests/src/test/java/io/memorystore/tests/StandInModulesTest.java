package io.memorystore.tests;

import static io.memorystore.Messages.fromNative;
import static io.memorystore.Messages.user;
import static io.memorystore.tests.Support.json;
import static io.memorystore.tests.Support.log;
import static org.assertj.core.api.Assertions.assertThat;

import io.memorystore.MemoryStoreClient;
import io.memorystore.springai.MemoryStoreChatMemory;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import org.springframework.ai.bedrock.converse.BedrockAssistantMessage;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.Message;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.ai.deepseek.DeepSeekAssistantMessage;

/**
 * The reasoning of the modules for Bedrock, DeepSeek and Mistral. The build does not have these
 * modules, so classes with the names and fields of theirs stand in, and no model is called.
 */
class StandInModulesTest {
  private static final Message BEDROCK = new BedrockAssistantMessage("Hi", "Hm.", "c2ln", "red");

  private final MemoryStoreClient store = TestServer.sharedClient();
  private final MemoryStoreChatMemory memory = new MemoryStoreChatMemory(store);
  private final String id = UUID.randomUUID().toString();

  @Test
  void reasoningIsInThePartsAndComesBack() {
    var messages =
        List.of(
            BEDROCK,
            new DeepSeekAssistantMessage("Hi", "Hm.", true),
            AssistantMessage.builder().properties(Map.of("thinking_content", "Hm.")).build());
    memory.add(id, messages);

    var log = log(store, id);
    assertThat(log).map(each -> each.getParts(0).getReasoning().getText()).containsOnly("Hm.");
    assertThat(log.get(0).getPartsList())
        .map(part -> part.getReasoning().getProvider() + " " + part.getReasoning().getSignature())
        .startsWith("anthropic c2ln", "bedrock cmVk");
    assertReads(messages);
  }

  @Test
  void anotherAgentsBedrockReasoningGetsBedrocksClass() {
    var reply =
        "{'role':'assistant','content':["
            + "{'reasoningContent':{'reasoningText':{'text':'Hm.','signature':'c2ln'}}},"
            + "{'reasoningContent':{'redactedContent':'cmVk'}},{'text':'Hi'}]}";
    store.append(id, user("Hello"), fromNative("bedrock.converse", json(reply)));

    assertReads(List.of(new UserMessage("Hello"), BEDROCK));
  }

  @Test
  void anotherAgentsUnsignedReasoningGetsDeepSeeksClass() {
    var reply = "{'role':'assistant','content':'Hi','reasoning_content':'Hm.'}";
    store.append(id, user("Hello"), fromNative("openai.chat", json(reply)));

    assertReads(List.of(new UserMessage("Hello"), new DeepSeekAssistantMessage("Hi", "Hm.", null)));
  }

  private void assertReads(List<Message> expected) {
    var read = memory.get(id);
    assertThat(read).usingRecursiveComparison().isEqualTo(expected);
    for (int index = 0; index < read.size(); index++) {
      assertThat(read.get(index)).hasSameClassAs(expected.get(index));
    }
  }
}
