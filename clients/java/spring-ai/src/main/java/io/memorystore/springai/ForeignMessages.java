package io.memorystore.springai;

import io.memorystore.Messages;
import io.memorystore.v1.ChatMessage;
import io.memorystore.v1.Part;
import io.memorystore.v1.Role;
import io.memorystore.v1.ToolCall;
import io.memorystore.v1.ToolResult;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Gives other frameworks' messages the shape that Spring's models expect: one message for a
 * response's calls, one for their results, and an id and a name on each. Messages that Spring wrote
 * are left unchanged.
 */
final class ForeignMessages {
  private static final String NO_RESULT = "No result yet: this call may still be running.";

  private final List<ChatMessage.Builder> shaped = new ArrayList<>();
  private final Map<String, String> toolNameById = new HashMap<>();
  private final Map<String, Deque<String>> madeUpIdsByToolName = new HashMap<>();

  private ForeignMessages() {}

  static boolean isForeign(ChatMessage message) {
    return !MessageWriter.FORMAT.equals(message.getNative().getFormat());
  }

  static List<ChatMessage> reshape(List<ChatMessage> messages) {
    var history = new ForeignMessages();
    messages.forEach(history::add);
    return history.shaped.stream().map(ChatMessage.Builder::build).toList();
  }

  /**
   * Returns a placeholder result for each tool call of another framework that has no result yet.
   *
   * <p>Spring puts its next message after the window, and providers reject a message that follows
   * an unanswered call. Spring's own calls get no placeholder, because its tool loop reads the
   * window just before it adds their real results.
   */
  static List<ChatMessage> placeholderResults(List<ChatMessage> window) {
    var open = new ArrayList<ToolCall>();
    for (var message : window) {
      for (var part : message.getPartsList()) {
        if (part.hasToolCall() && isForeign(message)) {
          open.add(part.getToolCall());
        } else if (part.hasToolResult()) {
          open.stream()
              .filter(call -> answers(part.getToolResult(), call))
              .findFirst()
              .ifPresent(open::remove);
        }
      }
    }
    return open.stream()
        .map(call -> Messages.toolResult(call.getId(), call.getName(), NO_RESULT))
        .toList();
  }

  private static boolean answers(ToolResult result, ToolCall call) {
    return call.getId().isEmpty() || result.getCallId().isEmpty()
        ? call.getName().equals(result.getName())
        : call.getId().equals(result.getCallId());
  }

  private void add(ChatMessage message) {
    if (!isForeign(message)) {
      message.getPartsList().stream()
          .filter(Part::hasToolCall)
          .map(Part::getToolCall)
          .forEach(call -> toolNameById.put(call.getId(), call.getName()));
      shaped.add(message.toBuilder());
      return;
    }
    var results = new ArrayList<Part>();
    var content = new ArrayList<Part>();
    for (var part : message.getPartsList()) {
      if (part.hasToolResult()) {
        results.add(Part.newBuilder().setToolResult(complete(part.getToolResult())).build());
      } else if (part.hasToolCall()) {
        var place = message.getSequence() + "_" + content.size();
        content.add(Part.newBuilder().setToolCall(complete(part.getToolCall(), place)).build());
      } else if (part.hasText() || part.getMedia().hasData() || part.getMedia().hasUri()) {
        content.add(part);
      }
    }
    append(message, Role.ROLE_TOOL, results);
    append(
        message, message.getRole() == Role.ROLE_TOOL ? Role.ROLE_USER : message.getRole(), content);
  }

  private void append(ChatMessage message, Role role, List<Part> parts) {
    if (parts.isEmpty()) {
      return;
    }
    if (!continuesLast(role)) {
      shaped.add(ChatMessage.newBuilder().setRole(role));
    }
    shaped.get(shaped.size() - 1).addAllParts(parts).putAllMetadata(message.getMetadataMap());
  }

  private boolean continuesLast(Role role) {
    if (shaped.isEmpty()) {
      return false;
    }
    var last = shaped.get(shaped.size() - 1);
    return last.getRole() == role
        && (role == Role.ROLE_TOOL || last.getPartsList().stream().anyMatch(Part::hasToolCall));
  }

  private ToolCall.Builder complete(ToolCall call, String place) {
    var id = call.getId();
    if (id.isEmpty()) {
      id = "call_" + place;
      madeUpIds(call.getName()).add(id);
    }
    toolNameById.put(id, call.getName());
    return call.toBuilder().setId(id);
  }

  private ToolResult.Builder complete(ToolResult result) {
    var completed = result.toBuilder();
    if (result.getCallId().isEmpty() && !madeUpIds(result.getName()).isEmpty()) {
      completed.setCallId(madeUpIds(result.getName()).remove());
    }
    if (result.getName().isEmpty()) {
      completed.setName(toolNameById.getOrDefault(result.getCallId(), ""));
    }
    return completed;
  }

  private Deque<String> madeUpIds(String toolName) {
    return madeUpIdsByToolName.computeIfAbsent(toolName, name -> new ArrayDeque<>());
  }
}
