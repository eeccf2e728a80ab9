package io.memorystore.springai;

import io.memorystore.MemoryStoreClient;
import io.memorystore.MemoryStoreException;
import io.memorystore.Messages;
import io.memorystore.v1.AppendMessagesRequest;
import io.memorystore.v1.ChatMessage;
import io.memorystore.v1.GetWindowRequest;
import io.memorystore.v1.NoteCode;
import io.memorystore.v1.WindowOptions;
import java.util.ArrayList;
import java.util.List;
import org.springframework.ai.chat.memory.ChatMemory;
import org.springframework.ai.chat.messages.Message;
import org.springframework.util.Assert;

/**
 * Chat memory that appends to the server's log and reads the server's window. It never writes a
 * window back, so other agents can share the conversation. It is thread-safe, and each {@code with}
 * method returns a cheap copy.
 */
public final class MemoryStoreChatMemory implements ChatMemory {
  private static final String SUMMARY_HEADING = "Summary of the conversation so far:\n\n";

  private final OwnerScope scope;
  private final WindowOptions windowOptions;
  private final Runs runs;

  /** Creates a memory that names no owner, and whose window is the conversation's capacity. */
  public MemoryStoreChatMemory(MemoryStoreClient client) {
    this(new OwnerScope(client, ""), WindowOptions.getDefaultInstance(), new Runs());
  }

  private MemoryStoreChatMemory(OwnerScope scope, WindowOptions windowOptions, Runs runs) {
    this.scope = scope;
    this.windowOptions = windowOptions;
    this.runs = runs;
  }

  /** Returns a memory that writes as this owner, and refuses another owner's conversations. */
  public MemoryStoreChatMemory withOwner(String owner) {
    return new MemoryStoreChatMemory(scope.withOwner(owner), windowOptions, runs);
  }

  /** Returns a memory whose windows have these budgets. */
  public MemoryStoreChatMemory withWindowOptions(WindowOptions windowOptions) {
    Assert.notNull(windowOptions, "windowOptions cannot be null");
    return new MemoryStoreChatMemory(scope, windowOptions, runs);
  }

  /**
   * Appends atomically. A leading system message replaces the conversation's system message.
   *
   * @throws MemoryStoreException with the reason {@code CONVERSATION_NOT_FOUND}, if the messages
   *     hold the reply of a run during which the conversation was erased
   */
  @Override
  public void add(String conversationId, List<Message> messages) {
    var batch = MessageWriter.write(messages);
    var request =
        AppendMessagesRequest.newBuilder()
            .setConversationId(conversationId)
            .setOwner(scope.owner())
            .setMustExist(runs.mustExist(conversationId, batch))
            .addAllMessages(batch);
    try {
      var response = scope.client().appendMessages(request.build());
      runs.wrote(conversationId, batch, response.getConversation());
    } catch (MemoryStoreException e) {
      throw e.reason().equals("CONVERSATION_NOT_FOUND") ? runs.refuse(conversationId) : e;
    }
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
    runs.read(conversationId, response.getConversation());

    var window = response.getWindow();
    for (var note : window.getNotesList()) {
      // Spring has no place for a window's notes, and this one calls for a larger budget.
      if (note.getCode() == NoteCode.NOTE_CODE_MEDIA_LEFT_OUT) {
        Warnings.warn("%s: %s", note.getCode(), note.getText());
      }
    }
    var messages = new ArrayList<ChatMessage>();
    if (window.hasSystemMessage()) {
      messages.add(window.getSystemMessage());
    }
    if (window.hasSummary()) {
      messages.add(Messages.user(SUMMARY_HEADING + window.getSummary().getText()));
    }
    messages.addAll(window.getMessagesList());
    var running = runs.runningCalls(conversationId);
    messages.addAll(ForeignMessages.placeholderResults(window.getMessagesList(), running));
    return MessageReader.read(messages);
  }

  /** Deletes the conversation. */
  @Override
  public void clear(String conversationId) {
    scope.delete(conversationId);
    runs.forget(conversationId);
  }
}
