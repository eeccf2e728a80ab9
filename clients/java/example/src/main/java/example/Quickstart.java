package example;

import io.memorystore.MemoryStoreClient;
import io.memorystore.Messages;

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
        System.out.println(message.getRole() + " " + Messages.text(message));
      }
    }
  }
}
