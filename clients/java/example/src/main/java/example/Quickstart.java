package example;

import io.memorystore.MemoryStoreClient;
import io.memorystore.Messages;
import io.memorystore.v1.Part;

/** Stores a turn with a tool call, then prints the window. */
public final class Quickstart {
  /** Talks to the server at MEMORYSTORE_ADDRESS. */
  public static void main(String[] args) {
    try (var store = MemoryStoreClient.create()) {
      store.append(
          "quickstart",
          Messages.user("What is the weather in Oslo?"),
          Messages.toolCall("call-1", "weather", "{\"city\":\"Oslo\"}"),
          Messages.toolResult("call-1", "weather", "12 C"),
          Messages.assistant("It is 12 C in Oslo."));

      for (var message : store.window("quickstart").getMessagesList()) {
        for (var part : message.getPartsList()) {
          System.out.println(message.getRole() + " " + describe(part));
        }
      }
    }
  }

  private static String describe(Part part) {
    return switch (part.getKindCase()) {
      case TOOL_CALL -> part.getToolCall().getName() + " " + part.getToolCall().getArguments();
      case TOOL_RESULT -> describe(part.getToolResult().getParts(0));
      default -> part.getText();
    };
  }
}
