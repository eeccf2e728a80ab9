package io.memorystore;

import io.memorystore.v1.ChatMessage;
import io.memorystore.v1.Native;
import io.memorystore.v1.Part;
import io.memorystore.v1.Role;
import io.memorystore.v1.ToolCall;
import io.memorystore.v1.ToolResult;
import java.util.stream.Collectors;

/**
 * Helpers that build and read common messages. Use {@code toBuilder()} to set other fields. Half a
 * surrogate pair in any text becomes U+FFFD.
 */
public final class Messages {
  private Messages() {}

  /** Returns a system message, which replaces the conversation's present one. */
  public static ChatMessage system(String text) {
    return message(Role.ROLE_SYSTEM, Part.newBuilder().setText(text));
  }

  /** Returns an instruction that, unlike the system message, is stored in order in the log. */
  public static ChatMessage developer(String text) {
    return message(Role.ROLE_DEVELOPER, Part.newBuilder().setText(text));
  }

  /** Returns what the person said. */
  public static ChatMessage user(String text) {
    return message(Role.ROLE_USER, Part.newBuilder().setText(text));
  }

  /** Returns what the model said. */
  public static ChatMessage assistant(String text) {
    return message(Role.ROLE_ASSISTANT, Part.newBuilder().setText(text));
  }

  /** Returns the model's request to run a tool. */
  public static ChatMessage toolCall(String id, String name, String arguments) {
    var call = ToolCall.newBuilder().setId(id).setName(name).setArguments(arguments);
    return message(Role.ROLE_ASSISTANT, Part.newBuilder().setToolCall(call));
  }

  /** Returns what a tool answered. */
  public static ChatMessage toolResult(String callId, String name, String text) {
    var result =
        ToolResult.newBuilder()
            .setCallId(callId)
            .setName(name)
            .addParts(Part.newBuilder().setText(text));
    return message(Role.ROLE_TOOL, Part.newBuilder().setToolResult(result));
  }

  /** Returns a provider's own message, from which the server fills in role and parts. */
  public static ChatMessage fromNative(String format, String json) {
    return ChatMessage.newBuilder()
        .setNative(Native.newBuilder().setFormat(format).setJson(Surrogates.mend(json)))
        .build();
  }

  /**
   * Returns a provider's own message, from an object of the SDK of OpenAI, Anthropic, Google GenAI
   * or AWS, or from a map that may hold such objects.
   *
   * @throws IllegalArgumentException if it holds an object of another kind
   */
  public static ChatMessage fromNative(String format, Object message) {
    return fromNative(format, message instanceof String json ? json : SdkJson.write(message));
  }

  /** Returns a message's text parts, joined. */
  public static String text(ChatMessage message) {
    return message.getPartsList().stream().map(Part::getText).collect(Collectors.joining());
  }

  private static ChatMessage message(Role role, Part.Builder part) {
    return Surrogates.mend(ChatMessage.newBuilder().setRole(role).addParts(part).build());
  }
}
