package io.memorystore.springai;

import io.memorystore.MemoryStoreClient;
import io.memorystore.Messages;
import io.memorystore.v1.AppendMessagesRequest;
import io.memorystore.v1.ChatMessage;
import io.memorystore.v1.GetWindowRequest;
import io.memorystore.v1.WindowOptions;
import java.util.ArrayList;
import java.util.List;
import org.springframework.ai.chat.memory.ChatMemory;
import org.springframework.ai.chat.messages.Message;
import org.springframework.util.Assert;

/**
 * Chat memory that appends to the server's log and reads the server's window. It never writes a
 * window back, so other agents can share the conversation. It is immutable: each {@code with}
 * method returns a cheap copy.
 */
public final class MemoryStoreChatMemory implements ChatMemory {
  private static final String SUMMARY_HEADING = "A summary of the earlier conversation:\n\n";

  private final OwnerScope scope;
  private final WindowOptions windowOptions;

  /** Creates a memory that names no owner, and whose window is the conversation's capacity. */
  public MemoryStoreChatMemory(MemoryStoreClient client) {
    this(new OwnerScope(client, ""), WindowOptions.getDefaultInstance());
  }

  private MemoryStoreChatMemory(OwnerScope scope, WindowOptions windowOptions) {
    this.scope = scope;
    this.windowOptions = windowOptions;
  }

  /** Returns a memory that writes as this owner, and refuses another owner's conversations. */
  public MemoryStoreChatMemory withOwner(String owner) {
    return new MemoryStoreChatMemory(scope.withOwner(owner), windowOptions);
  }

  /** Returns a memory whose windows have these budgets. */
  public MemoryStoreChatMemory withWindowOptions(WindowOptions windowOptions) {
    Assert.notNull(windowOptions, "windowOptions cannot be null");
    return new MemoryStoreChatMemory(scope, windowOptions);
  }

  /** Appends atomically. A leading system message replaces the conversation's system message. */
  @Override
  public void add(String conversationId, List<Message> messages) {
    var request =
        AppendMessagesRequest.newBuilder()
            .setConversationId(conversationId)
            .setOwner(scope.owner())
            .addAllMessages(MessageWriter.write(messages));
    scope.client().appendMessages(request.build());
  }

  /** Returns the system message, the summary as a user message, then the newest turns that fit. */
  @Override
  public List<Message> get(String conversationId) {
    var request =
        GetWindowRequest.newBuilder()
            .setConversationId(conversationId)
            .setWindowOptions(windowOptions);
    var response = scope.client().getWindow(request.build());
    scope.check(response.getConversation());

    var window = response.getWindow();
    var messages = new ArrayList<ChatMessage>();
    if (window.hasSystemMessage()) {
      messages.add(window.getSystemMessage());
    }
    if (window.hasSummary()) {
      messages.add(Messages.user(SUMMARY_HEADING + window.getSummary().getText()));
    }
    messages.addAll(window.getMessagesList());
    messages.addAll(ForeignMessages.placeholderResults(window.getMessagesList()));
    return MessageReader.read(messages);
  }

  /** Deletes the conversation. */
  @Override
  public void clear(String conversationId) {
    scope.delete(conversationId);
  }
}
