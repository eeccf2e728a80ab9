package io.memorystore.tests;

import static io.memorystore.Messages.user;
import static io.memorystore.tests.Support.failureOf;
import static io.memorystore.tests.Support.log;
import static io.memorystore.tests.Support.texts;
import static org.assertj.core.api.Assertions.assertThat;

import io.memorystore.MemoryStoreClient;
import io.memorystore.springai.MemoryStoreChatMemory;
import io.memorystore.springai.MemoryStoreChatMemoryRepository;
import io.memorystore.v1.EraseOwnerRequest;
import io.memorystore.v1.GetConversationRequest;
import java.util.List;
import java.util.UUID;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.ai.chat.client.ChatClient;
import org.springframework.ai.chat.client.advisor.MessageChatMemoryAdvisor;
import org.springframework.ai.chat.client.advisor.ToolCallingAdvisor;
import org.springframework.ai.chat.memory.ChatMemory;
import org.springframework.ai.chat.memory.MessageWindowChatMemory;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.Message;
import org.springframework.ai.chat.messages.ToolResponseMessage;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.ai.chat.model.ChatModel;
import org.springframework.ai.tool.annotation.Tool;

/** A conversation that is erased during a run, with the memory and with the repository. */
class ErasureTest {
  private static final AssistantMessage CALL =
      AssistantMessage.builder()
          .toolCalls(List.of(new AssistantMessage.ToolCall("c1", "function", "forget", "{}")))
          .build();

  private final MemoryStoreClient store = TestServer.sharedClient();
  private final String id = UUID.randomUUID().toString();
  private final MemoryStoreChatMemory memory = new MemoryStoreChatMemory(store);
  private final MemoryStoreChatMemoryRepository repository =
      new MemoryStoreChatMemoryRepository(store);

  enum Kind {
    MEMORY,
    REPOSITORY
  }

  final class Tools {
    @Tool(description = "Erases the user's data")
    String forget() {
      erase();
      return "done";
    }
  }

  @ParameterizedTest
  @EnumSource
  void replyDoesNotBringItBack(Kind kind) {
    var scripted = new ScriptedModel(new AssistantMessage("secret"));
    ChatModel erasing =
        prompt -> {
          erase();
          // Somebody who only looks at the conversation starts no new run.
          assertThat(memory(kind).get(id)).isEmpty();
          return scripted.call(prompt);
        };

    assertRefused(() -> ask(kind, erasing).call().content());
    assertNewRunStartsAfresh(kind);
  }

  @ParameterizedTest
  @EnumSource
  void toolResultDoesNotBringItBack(Kind kind) {
    assertRefused(() -> ask(kind, new ScriptedModel(CALL)).call().content());
    assertNewRunStartsAfresh(kind);
  }

  @ParameterizedTest
  @EnumSource
  void streamFailsToo(Kind kind) {
    assertRefused(() -> ask(kind, new ScriptedModel(CALL)).stream().content().blockLast());
    assertNewRunStartsAfresh(kind);
  }

  @ParameterizedTest
  @EnumSource
  void eachOfTwoRunsIsRefusedHoweverOftenItTries(Kind kind) {
    memory(kind).add(id, new UserMessage("one"));
    memory(kind).add(id, new UserMessage("two"));
    memory(kind).add(id, new AssistantMessage("1"));
    erase();

    assertRefused(() -> memory(kind).add(id, new AssistantMessage("2")));
    if (kind == Kind.MEMORY) {
      assertRefused(() -> memory(kind).add(id, new AssistantMessage("2")));
    }
  }

  @Test
  void turnStoredInOneWriteDoesNotBringItBack() {
    var turn = List.<Message>of(new UserMessage("q"), new AssistantMessage("a"));
    memory(Kind.MEMORY).add(id, turn);
    memory.get(id);
    var read = repository.findByConversationId(id);
    erase();

    assertRefused(() -> memory.add(id, turn));
    assertRefused(() -> repository.saveAll(id, read));
    memory.get(id);
    memory.add(id, turn);
    assertThat(texts(log(store, id))).containsExactly("q", "a");
  }

  @ParameterizedTest
  @EnumSource
  void anyMessageMayOpenItOutsideRuns(Kind kind) {
    var greeting = new AssistantMessage("Welcome");
    memory(kind).add(id, greeting);
    ask(kind, new ScriptedModel(new AssistantMessage("a"))).call().content();
    erase();
    memory(kind).add(id, greeting);
    assertThat(texts(log(store, id))).containsExactly("Welcome");

    memory(kind).add(id, new UserMessage("never answered"));
    memory(kind).clear(id);
    memory(kind).add(id, greeting);
    assertThat(texts(log(store, id))).containsExactly("Welcome");
  }

  @ParameterizedTest
  @EnumSource
  void anyMessageMayFollowTheNewRun(Kind kind) {
    memory(kind).add(id, new UserMessage("never answered"));
    erase();
    assertNewRunStartsAfresh(kind);
    memory(kind).add(id, new AssistantMessage("Reminder"));
    assertThat(texts(log(store, id))).containsExactly("q", "a", "Reminder");
  }

  @ParameterizedTest
  @EnumSource
  void failedRunDoesNotOutliveTheNextConversation(Kind kind) {
    memory(kind).add(id, new UserMessage("never answered"));
    memory(kind).add(id, new UserMessage("nor this"));
    erase();
    assertNewRunStartsAfresh(kind);
    erase();

    memory(kind).add(id, new AssistantMessage("Welcome"));
    assertThat(texts(log(store, id))).containsExactly("Welcome");
  }

  @Test
  void toolResultMayOpenItIfNoRunHasSeenIt() {
    var result = new ToolResponseMessage.ToolResponse("c1", "forget", "done");
    memory.get(id);
    memory.add(id, ToolResponseMessage.builder().responses(List.of(result)).build());
    assertThat(log(store, id)).hasSize(1);
  }

  @Test
  void questionOpensItWithoutReadingFirst() {
    memory(Kind.MEMORY).add(id, new UserMessage("never answered"));
    memory.get(id);
    erase();

    memory.add(id, new UserMessage("q"));
    memory.add(id, new AssistantMessage("a"));
    assertThat(texts(log(store, id))).containsExactly("q", "a");
  }

  @Test
  void saveStillOverwritesWhatCameAfterTheRead() {
    store.append(id, user("old"));
    repository.findByConversationId(id);
    store.append(id, user("between"));

    repository.saveAll(id, List.of(new UserMessage("q"), new AssistantMessage("a")));
    assertThat(texts(log(store, id))).containsExactly("q", "a");
  }

  /** Returns a new copy of the long-lived memory, as an application makes for each request. */
  private ChatMemory memory(Kind kind) {
    return kind == Kind.MEMORY
        ? memory.withOwner(id)
        : MessageWindowChatMemory.builder().chatMemoryRepository(repository.withOwner(id)).build();
  }

  private ChatClient.ChatClientRequestSpec ask(Kind kind, ChatModel model) {
    var advisor =
        MessageChatMemoryAdvisor.builder(memory(kind)).order(ToolCallingAdvisor.DEFAULT_ORDER + 1);
    return ChatClient.create(model)
        .prompt("q")
        .advisors(spec -> spec.advisors(advisor.build()).param(ChatMemory.CONVERSATION_ID, id))
        .tools(new Tools());
  }

  private void erase() {
    var erased = store.eraseOwner(EraseOwnerRequest.newBuilder().setOwner(id).build());
    assertThat(erased.getConversationCount()).isOne();
  }

  private void assertRefused(ThrowingCallable run) {
    assertThat(failureOf(run).reason()).isEqualTo("CONVERSATION_NOT_FOUND");
    var request = GetConversationRequest.newBuilder().setConversationId(id).build();
    assertThat(store.getConversation(request).getConversation().getEtag()).isEmpty();
  }

  private void assertNewRunStartsAfresh(Kind kind) {
    ask(kind, new ScriptedModel(new AssistantMessage("a"))).call().content();
    assertThat(texts(log(store, id))).containsExactly("q", "a");
  }
}
