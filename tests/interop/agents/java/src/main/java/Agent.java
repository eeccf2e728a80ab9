import io.memorystore.MemoryStoreClient;
import io.memorystore.Messages;
import io.memorystore.v1.ChatMessage;
import io.memorystore.v1.ListMessagesRequest;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;

/** The Java agent. The file agents/__init__.py describes its commands. */
record Agent(MemoryStoreClient store, String id) {
  public static void main(String[] arguments) {
    try (var store = MemoryStoreClient.create()) {
      var agent = new Agent(store, arguments[1]);
      switch (arguments[0]) {
        case "write" -> agent.write();
        case "check" -> agent.check();
        case "count" -> agent.count();
        case "turn" -> agent.turn();
        default -> throw new IllegalArgumentException(arguments[0]);
      }
    }
  }

  private void write() {
    store.append(id, Samples.all().toArray(ChatMessage[]::new));
  }

  private void check() {
    var found = after(0);
    found.add(0, store.window(id).getSystemMessage());
    var expected = Samples.all();
    for (int index = 0; index < Math.max(found.size(), expected.size()); index++) {
      if (index >= Math.min(found.size(), expected.size())
          || !found.get(index).equals(expected.get(index))) {
        throw new AssertionError("message " + index + " differs");
      }
    }
    if (!after(Long.MAX_VALUE).isEmpty()) {
      throw new AssertionError("a message follows the highest sequence");
    }
  }

  private void count() {
    for (int number = 0; ; number++) {
      var response = store.append(id, Messages.user("java " + number));
      System.out.println(response.getSequences(0));
      if (response.getConversation().getTitle().equals("stop")) {
        return;
      }
    }
  }

  /** Puts what was advised on a packing list, and thanks the others. */
  private void turn() {
    var messages = store.window(id).getMessagesList();
    var advice = Messages.text(messages.get(messages.size() - 1));
    var others =
        messages.stream()
            .map(ChatMessage::getName)
            .filter(name -> !name.isEmpty())
            .collect(Collectors.joining(", "));
    var reply = "On your list: %s Thanks to %s.".formatted(advice.split("pack ")[1], others);
    store.append(id, Messages.assistant(reply).toBuilder().setName("java").build());
  }

  private List<ChatMessage> after(long sequence) {
    var request = ListMessagesRequest.newBuilder().setConversationId(id).setAfterSequence(sequence);
    var messages = new ArrayList<ChatMessage>();
    store.listMessages(request.build()).forEach(messages::add);
    return messages;
  }
}
