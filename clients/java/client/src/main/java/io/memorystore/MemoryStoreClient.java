package io.memorystore;

import io.memorystore.v1.AppendMessagesRequest;
import io.memorystore.v1.AppendMessagesResponse;
import io.memorystore.v1.ChatMessage;
import io.memorystore.v1.ContextWindow;
import io.memorystore.v1.Conversation;
import io.memorystore.v1.DeleteConversationRequest;
import io.memorystore.v1.DeleteConversationResponse;
import io.memorystore.v1.EraseOwnerRequest;
import io.memorystore.v1.EraseOwnerResponse;
import io.memorystore.v1.ExportOwnerRequest;
import io.memorystore.v1.ExportOwnerResponse;
import io.memorystore.v1.ForkConversationRequest;
import io.memorystore.v1.ForkConversationResponse;
import io.memorystore.v1.GetConversationRequest;
import io.memorystore.v1.GetConversationResponse;
import io.memorystore.v1.GetServerInfoRequest;
import io.memorystore.v1.GetServerInfoResponse;
import io.memorystore.v1.GetStateRequest;
import io.memorystore.v1.GetStateResponse;
import io.memorystore.v1.GetWindowRequest;
import io.memorystore.v1.GetWindowResponse;
import io.memorystore.v1.ListConversationsRequest;
import io.memorystore.v1.ListConversationsResponse;
import io.memorystore.v1.ListMessagesRequest;
import io.memorystore.v1.ListMessagesResponse;
import io.memorystore.v1.ListStateRequest;
import io.memorystore.v1.ListStateResponse;
import io.memorystore.v1.MemoryStoreGrpc;
import io.memorystore.v1.Note;
import io.memorystore.v1.RemoveMessagesRequest;
import io.memorystore.v1.RemoveMessagesResponse;
import io.memorystore.v1.ReplaceMessagesRequest;
import io.memorystore.v1.ReplaceMessagesResponse;
import io.memorystore.v1.SaveSummaryRequest;
import io.memorystore.v1.SaveSummaryResponse;
import io.memorystore.v1.SearchHit;
import io.memorystore.v1.SearchMessagesRequest;
import io.memorystore.v1.SearchMessagesResponse;
import io.memorystore.v1.StateEntry;
import io.memorystore.v1.UpdateConversationRequest;
import io.memorystore.v1.UpdateConversationResponse;
import io.memorystore.v1.UpdateMessageRequest;
import io.memorystore.v1.UpdateMessageResponse;
import io.memorystore.v1.UpdateStateRequest;
import io.memorystore.v1.UpdateStateResponse;
import io.memorystore.v1.WatchConversationRequest;
import io.memorystore.v1.WatchConversationResponse;
import io.memorystore.v1.WindowOptions;
import java.lang.System.Logger;
import java.time.Duration;
import java.util.List;

/**
 * A connection to a MemoryStore server. It is thread-safe: make one and share it.
 *
 * <p>Each RPC is a blocking method of the same name. A call is repeated until its timeout while the
 * server is unavailable, or is overloaded and says when to try again. A write without a request id
 * gets one, so that it is stored once however often it is sent. A call that fails throws {@link
 * MemoryStoreException}.
 *
 * <p>Each note in a write's response is logged as a warning, to the {@link System.Logger} named
 * {@code io.memorystore}.
 */
public final class MemoryStoreClient implements AutoCloseable {
  private static final Logger LOGGER = System.getLogger("io.memorystore");

  /** The most that a server puts in a window. The client can receive twice as much. */
  private static final int MOST_WINDOW_BYTES = 64 << 20;

  private final Connection connection;

  MemoryStoreClient(Connection connection) {
    this.connection = connection;
  }

  /** Returns a client that is configured by the {@code MEMORYSTORE_*} environment variables. */
  public static MemoryStoreClient create() {
    return builder().build();
  }

  /** Returns a builder, whose settings win over the environment. */
  public static MemoryStoreClientBuilder builder() {
    return new MemoryStoreClientBuilder();
  }

  /** Returns a client with another timeout on the same connection. Closing either closes both. */
  public MemoryStoreClient withTimeout(Duration timeout) {
    return new MemoryStoreClient(connection.withTimeout(timeout));
  }

  /** Adds messages to a conversation. Short for {@link #appendMessages}. */
  public AppendMessagesResponse append(String conversationId, ChatMessage... messages) {
    return appendMessages(
        AppendMessagesRequest.newBuilder()
            .setConversationId(conversationId)
            .addAllMessages(List.of(messages))
            .build());
  }

  /** Returns the newest turns within the conversation's capacity. Short for {@link #getWindow}. */
  public ContextWindow window(String conversationId) {
    return window(conversationId, WindowOptions.getDefaultInstance());
  }

  /** Returns the newest turns within the given budgets. Short for {@link #getWindow}. */
  public ContextWindow window(String conversationId, WindowOptions options) {
    var request =
        GetWindowRequest.newBuilder().setConversationId(conversationId).setWindowOptions(options);
    return getWindow(request.build()).getWindow();
  }

  /** Adds messages to the end of the log, creating the conversation if need be. */
  public AppendMessagesResponse appendMessages(AppendMessagesRequest request) {
    var sent = request.toBuilder();
    if (request.hasWindowOptions()) {
      sent.setWindowOptions(withByteBudget(request.getWindowOptions()));
    }
    var response = connection.write(MemoryStoreGrpc.getAppendMessagesMethod(), sent.build());
    warn("AppendMessages", response.getNotesList());
    return response;
  }

  /** Returns what to send to the model. Without {@code max_bytes}, that may be up to 64 MiB. */
  public GetWindowResponse getWindow(GetWindowRequest request) {
    var sent = request.toBuilder().setWindowOptions(withByteBudget(request.getWindowOptions()));
    return connection.call(MemoryStoreGrpc.getGetWindowMethod(), sent.build());
  }

  /** Lists the raw log. The system message and the summary are on the first page. */
  public Paged<ListMessagesResponse, ChatMessage> listMessages(ListMessagesRequest request) {
    return new Paged<>(
        request.getPageToken(),
        token ->
            connection.call(
                MemoryStoreGrpc.getListMessagesMethod(),
                request.toBuilder().setPageToken(token).build()),
        ListMessagesResponse::getNextPageToken,
        ListMessagesResponse::getMessagesList);
  }

  /** Edits or redacts one message in place. */
  public UpdateMessageResponse updateMessage(UpdateMessageRequest request) {
    var response = connection.write(MemoryStoreGrpc.getUpdateMessageMethod(), request);
    warn("UpdateMessage", response.getNotesList());
    return response;
  }

  /** Replaces the whole content, or all that follows a sequence. */
  public ReplaceMessagesResponse replaceMessages(ReplaceMessagesRequest request) {
    var response = connection.write(MemoryStoreGrpc.getReplaceMessagesMethod(), request);
    warn("ReplaceMessages", response.getNotesList());
    return response;
  }

  /** Removes messages from the log, or the system message, or the summary. */
  public RemoveMessagesResponse removeMessages(RemoveMessagesRequest request) {
    return connection.write(MemoryStoreGrpc.getRemoveMessagesMethod(), request);
  }

  /** Stores a summary, which windows then show in place of the messages that it covers. */
  public SaveSummaryResponse saveSummary(SaveSummaryRequest request) {
    return connection.write(MemoryStoreGrpc.getSaveSummaryMethod(), request);
  }

  /**
   * Changes a conversation's state. If a change's expected version is not its key's, this fails
   * with {@code VERSION_MISMATCH} and changes nothing.
   */
  public UpdateStateResponse updateState(UpdateStateRequest request) {
    return connection.write(MemoryStoreGrpc.getUpdateStateMethod(), request);
  }

  /**
   * Returns entries of state by their keys, all as they were at one moment. If they hold more than
   * 3 MiB, {@code remaining_keys} names those that are left to ask for.
   */
  public GetStateResponse getState(GetStateRequest request) {
    return connection.call(MemoryStoreGrpc.getGetStateMethod(), request);
  }

  /** Lists a conversation's state, in the order of its keys. */
  public Paged<ListStateResponse, StateEntry> listState(ListStateRequest request) {
    return new Paged<>(
        request.getPageToken(),
        token ->
            connection.call(
                MemoryStoreGrpc.getListStateMethod(),
                request.toBuilder().setPageToken(token).build()),
        ListStateResponse::getNextPageToken,
        ListStateResponse::getEntriesList);
  }

  /** Returns a conversation's details, without its messages. */
  public GetConversationResponse getConversation(GetConversationRequest request) {
    return connection.call(MemoryStoreGrpc.getGetConversationMethod(), request);
  }

  /** Changes owner, title, metadata or settings. */
  public UpdateConversationResponse updateConversation(UpdateConversationRequest request) {
    return connection.write(MemoryStoreGrpc.getUpdateConversationMethod(), request);
  }

  /** Deletes a conversation with all that it holds. */
  public DeleteConversationResponse deleteConversation(DeleteConversationRequest request) {
    return connection.write(MemoryStoreGrpc.getDeleteConversationMethod(), request);
  }

  /** Copies a conversation to a new id. */
  public ForkConversationResponse forkConversation(ForkConversationRequest request) {
    return connection.write(MemoryStoreGrpc.getForkConversationMethod(), request);
  }

  /**
   * Follows a conversation until the stream is closed. Only the first event must come within the
   * timeout. From then on the watch outlasts any outage or overload, and resumes after its last
   * event.
   */
  public EventStream<WatchConversationResponse> watchConversation(
      WatchConversationRequest request) {
    var method = MemoryStoreGrpc.getWatchConversationMethod();
    return new EventStream<>(
        connection,
        () -> connection.open(method, request),
        last ->
            connection.open(
                method,
                request.toBuilder().setAfterEtag(last.getConversation().getEtag()).build()));
  }

  /** Lists conversations, the last written first. */
  public Paged<ListConversationsResponse, Conversation> listConversations(
      ListConversationsRequest request) {
    return new Paged<>(
        request.getPageToken(),
        token ->
            connection.call(
                MemoryStoreGrpc.getListConversationsMethod(),
                request.toBuilder().setPageToken(token).build()),
        ListConversationsResponse::getNextPageToken,
        ListConversationsResponse::getConversationsList);
  }

  /** Finds messages by their words, the last written first. */
  public Paged<SearchMessagesResponse, SearchHit> searchMessages(SearchMessagesRequest request) {
    return new Paged<>(
        request.getPageToken(),
        token ->
            connection.call(
                MemoryStoreGrpc.getSearchMessagesMethod(),
                request.toBuilder().setPageToken(token).build()),
        SearchMessagesResponse::getNextPageToken,
        SearchMessagesResponse::getHitsList);
  }

  /**
   * Streams all of an owner's conversations. The timeout applies to each event. An export that
   * breaks off after its first event throws.
   */
  public EventStream<ExportOwnerResponse> exportOwner(ExportOwnerRequest request) {
    return new EventStream<>(
        connection, () -> connection.open(MemoryStoreGrpc.getExportOwnerMethod(), request), null);
  }

  /** Removes all of an owner's conversations. */
  public EraseOwnerResponse eraseOwner(EraseOwnerRequest request) {
    return connection.call(MemoryStoreGrpc.getEraseOwnerMethod(), request);
  }

  /** Returns the server's version and features, and what this client's credential may do. */
  public GetServerInfoResponse getServerInfo(GetServerInfoRequest request) {
    return connection.call(MemoryStoreGrpc.getGetServerInfoMethod(), request);
  }

  /**
   * Returns the generated stub, with this client's connection and token. It sends requests as they
   * are, with no timeout, retries or check of the server's features. Pass its {@code getChannel()}
   * to create a future or async stub.
   */
  public MemoryStoreGrpc.MemoryStoreBlockingStub stub() {
    return MemoryStoreGrpc.newBlockingStub(connection.channel());
  }

  /** Closes the connection. Calls in progress fail. */
  @Override
  public void close() {
    connection.close();
  }

  /** The server's own default is a small budget, which suits a stub with gRPC's receive limit. */
  private static WindowOptions withByteBudget(WindowOptions options) {
    return options.hasMaxBytes()
        ? options
        : options.toBuilder().setMaxBytes(MOST_WINDOW_BYTES).build();
  }

  private static void warn(String method, List<Note> notes) {
    for (var note : notes) {
      LOGGER.log(Logger.Level.WARNING, method + ": " + note.getCode() + ": " + note.getText());
    }
  }
}
