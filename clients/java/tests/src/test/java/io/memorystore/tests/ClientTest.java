package io.memorystore.tests;

import static io.memorystore.Messages.assistant;
import static io.memorystore.Messages.system;
import static io.memorystore.Messages.user;
import static io.memorystore.tests.Support.failureOf;
import static io.memorystore.tests.Support.log;
import static io.memorystore.tests.Support.texts;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import io.grpc.Status;
import io.memorystore.MemoryStoreClient;
import io.memorystore.Messages;
import io.memorystore.v1.AppendMessagesRequest;
import io.memorystore.v1.ChatMessage;
import io.memorystore.v1.Conversation;
import io.memorystore.v1.DeleteConversationRequest;
import io.memorystore.v1.EraseOwnerRequest;
import io.memorystore.v1.ExportOwnerRequest;
import io.memorystore.v1.ForkConversationRequest;
import io.memorystore.v1.GetConversationRequest;
import io.memorystore.v1.ListConversationsRequest;
import io.memorystore.v1.ListMessagesRequest;
import io.memorystore.v1.ListMessagesResponse;
import io.memorystore.v1.Media;
import io.memorystore.v1.Part;
import io.memorystore.v1.RemoveMessagesRequest;
import io.memorystore.v1.ReplaceMessagesRequest;
import io.memorystore.v1.SaveSummaryRequest;
import io.memorystore.v1.SearchHit;
import io.memorystore.v1.SearchMessagesRequest;
import io.memorystore.v1.UpdateConversationRequest;
import io.memorystore.v1.UpdateMessageRequest;
import io.memorystore.v1.WatchConversationRequest;
import io.memorystore.v1.WindowOptions;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class ClientTest {
  private final MemoryStoreClient store = TestServer.sharedClient();

  @Test
  void storesTurnsAndReadsWindows() {
    var text = "NUL \0 and 😀";
    var appended =
        store.append("turns", system("Be brief."), user("one"), assistant("1"), user(text));
    assertThat(appended.getSequencesList()).containsExactly(1L, 2L, 3L);

    var window = store.window("turns");
    assertThat(Messages.text(window.getSystemMessage())).isEqualTo("Be brief.");
    assertThat(texts(window.getMessagesList())).containsExactly("one", "1", text);

    var oneTurn = WindowOptions.newBuilder().setMaxTurns(1).build();
    assertThat(texts(store.window("turns", oneTurn).getMessagesList())).containsExactly(text);
  }

  @Test
  void editsConversations() {
    var id = "edits";
    var etag =
        store
            .append(id, user("a"), assistant("b"), user("c"), assistant("d"))
            .getConversation()
            .getEtag();
    store.saveSummary(
        SaveSummaryRequest.newBuilder()
            .setConversationId(id)
            .setText("ab")
            .setThroughSequence(2)
            .setBaseEtag(etag)
            .build());
    assertThat(store.window(id).getSummary().getText()).isEqualTo("ab");

    store.forkConversation(
        ForkConversationRequest.newBuilder()
            .setConversationId("fork")
            .setSourceConversationId(id)
            .build());
    store.updateMessage(
        UpdateMessageRequest.newBuilder()
            .setConversationId(id)
            .setSequence(3)
            .setMessage(user("C"))
            .build());
    store.replaceMessages(
        ReplaceMessagesRequest.newBuilder()
            .setConversationId(id)
            .setAfterSequence(3)
            .addMessages(assistant("D"))
            .build());
    store.removeMessages(
        RemoveMessagesRequest.newBuilder().setConversationId(id).setOldest(2).build());
    assertThat(texts(log(store, id))).containsExactly("C", "D");
    assertThat(texts(log(store, "fork"))).containsExactly("a", "b", "c", "d");

    store.updateConversation(
        UpdateConversationRequest.newBuilder().setConversationId(id).setTitle("Title").build());
    var get = GetConversationRequest.newBuilder().setConversationId(id).build();
    assertThat(store.getConversation(get).getConversation().getTitle()).isEqualTo("Title");

    store.deleteConversation(DeleteConversationRequest.newBuilder().setConversationId(id).build());
    assertThat(store.stub().getConversation(get).getConversation().getEtag()).isEmpty();
  }

  @Test
  void pagesThroughMessages() {
    var numbers = IntStream.range(0, 25).mapToObj(Integer::toString).toList();
    store.append("pages", numbers.stream().map(Messages::user).toArray(ChatMessage[]::new));

    var request = ListMessagesRequest.newBuilder().setConversationId("pages").setPageSize(10);
    var listing = store.listMessages(request.build());
    assertThat(listing.pages().map(ListMessagesResponse::getMessagesCount))
        .containsExactly(10, 10, 5);
    assertThat(listing).map(Messages::text).isEqualTo(numbers);

    request.setPageToken(listing.pages().findFirst().orElseThrow().getNextPageToken());
    assertThat(store.listMessages(request.build()))
        .map(Messages::text)
        .isEqualTo(numbers.subList(10, 25));
  }

  @Test
  void listsSearchesExportsAndErasesAnOwner() {
    var ids = List.of("ada-1", "ada-2", "ada-3");
    for (var id : ids) {
      store.appendMessages(
          AppendMessagesRequest.newBuilder()
              .setConversationId(id)
              .setOwner("ada")
              .addMessages(user("analytical engine"))
              .build());
    }
    var list = ListConversationsRequest.newBuilder().setOwner("ada").setPageSize(2).build();
    assertThat(store.listConversations(list))
        .map(Conversation::getId)
        .containsExactlyInAnyOrderElementsOf(ids);

    var search = SearchMessagesRequest.newBuilder().setQuery("analytical").setPageSize(2).build();
    assertThat(store.searchMessages(search))
        .map(SearchHit::getConversationId)
        .containsExactlyInAnyOrderElementsOf(ids);

    try (var export = store.exportOwner(ExportOwnerRequest.newBuilder().setOwner("ada").build())) {
      assertThat(export.stream().map(event -> event.getConversation().getId()))
          .containsExactlyInAnyOrderElementsOf(ids);
    }
    var erased = store.eraseOwner(EraseOwnerRequest.newBuilder().setOwner("ada").build());
    assertThat(erased.getConversationCount()).isEqualTo(3);
    assertThat(store.listConversations(list)).isEmpty();
  }

  @Test
  void carriesFiveMegabytesOfMedia() {
    var bytes = new byte[5 << 20];
    new Random(1).nextBytes(bytes);
    var image = Media.newBuilder().setMimeType("image/png").setData(ByteString.copyFrom(bytes));
    var message = user("look").toBuilder().addParts(Part.newBuilder().setMedia(image)).build();
    store.append("media", message);

    assertThat(log(store, "media").get(0).getPartsList()).isEqualTo(message.getPartsList());
  }

  @Test
  void keepsTheCallersRequestId() {
    var request =
        AppendMessagesRequest.newBuilder()
            .setConversationId("once")
            .setRequestId("mine")
            .addMessages(user("hi"))
            .build();
    store.appendMessages(request);
    store.appendMessages(request);
    assertThat(log(store, "once")).hasSize(1);
  }

  @Test
  void errorsCarryCodeAndReason() {
    store.append("etag", user("hi"));
    var stale =
        AppendMessagesRequest.newBuilder()
            .setConversationId("etag")
            .setExpectedEtag("")
            .addMessages(user("again"))
            .build();

    var failure = failureOf(() -> store.appendMessages(stale));
    assertThat(failure.code()).isEqualTo(Status.Code.ABORTED);
    assertThat(failure.reason()).isEqualTo("ETAG_MISMATCH");

    var watch = store.watchConversation(WatchConversationRequest.getDefaultInstance());
    assertThat(failureOf(() -> watch.iterator().next()).reason()).isEqualTo("INVALID_FIELD");
  }
}
