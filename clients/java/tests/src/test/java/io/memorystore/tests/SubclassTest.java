package io.memorystore.tests;

import static io.memorystore.Messages.assistant;
import static io.memorystore.tests.Support.json;
import static io.memorystore.tests.Support.log;
import static io.memorystore.tests.Support.warningsOf;
import static org.assertj.core.api.Assertions.assertThat;

import io.memorystore.MemoryStoreClient;
import io.memorystore.springai.MemoryStoreChatMemory;
import io.memorystore.v1.UpdateMessageRequest;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.Message;

/** Subclasses of AssistantMessage that the adapter knows nothing about. */
class SubclassTest {
  private static boolean strangerWasInitialised;

  private final MemoryStoreClient store = TestServer.sharedClient();
  private final MemoryStoreChatMemory memory = new MemoryStoreChatMemory(store);
  private final String id = UUID.randomUUID().toString();

  record Seal(String signature, long time) {}

  static final class Sealed extends AssistantMessage {
    private final String reasoningContent;
    private final List<Seal> seals;

    Sealed(String text, String reasoningContent, List<Seal> seals) {
      super(text);
      this.reasoningContent = reasoningContent;
      this.seals = seals;
    }
  }

  static final class Opaque extends AssistantMessage {
    private final Object lock = new Object();

    Opaque() {
      super("Hi");
    }
  }

  static final class Stranger {
    static {
      strangerWasInitialised = true;
    }
  }

  @Test
  void comesBackWithItsFields() {
    var message = new Sealed("Hi", "Hm.", List.of(new Seal("c2ln", 1)));
    memory.add(id, message);

    var read = memory.get(id).get(0);
    assertThat(read).isInstanceOf(Sealed.class).usingRecursiveComparison().isEqualTo(message);
    assertThat(log(store, id).get(0).getParts(0).getReasoning().getText()).isEqualTo("Hm.");
  }

  @Test
  void editOfThePartsWins() {
    memory.add(id, new Sealed("Hi", "Secret", List.of()));
    var edited = log(store, id).get(0).toBuilder().removeParts(0);
    edited.getPartsBuilder(0).setText("Hello");
    store.updateMessage(
        UpdateMessageRequest.newBuilder()
            .setConversationId(id)
            .setSequence(1)
            .setMessage(edited)
            .build());

    assertThat(log(store, id).toString()).doesNotContain("Secret");
    assertThat(memory.get(id).get(0))
        .usingRecursiveComparison()
        .isEqualTo(new Sealed("Hello", null, List.of()));
  }

  @Test
  void fieldWithNoJsonFormCostsWarningButNotTheMessage() {
    assertThat(warningsOf(() -> memory.add(id, new Opaque())))
        .singleElement()
        .asString()
        .contains("Opaque is stored without its own fields");
    assertThat(memory.get(id)).containsExactly(new AssistantMessage("Hi"));
  }

  @Test
  void storedDataCannotRunAnotherClassOrLeaveFieldsUnset() {
    for (var name : List.of(Stranger.class.getName(), Sealed.class.getName(), "no.such.Class")) {
      var message = assistant("Hi").toBuilder();
      message.getNativeBuilder().setFormat("spring.ai").setJson(json("{'class':'" + name + "'}"));
      store.append(id, message.build());
    }

    var read = new ArrayList<Message>();
    assertThat(warningsOf(() -> read.addAll(memory.get(id)))).hasSize(2);
    assertThat(read).hasSize(3).allMatch(message -> message.getClass() == AssistantMessage.class);
    assertThat(strangerWasInitialised).isFalse();
  }
}
