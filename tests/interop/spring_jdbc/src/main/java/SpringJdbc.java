import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import com.google.gson.reflect.TypeToken;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import javax.sql.DataSource;
import org.springframework.ai.chat.memory.ChatMemoryRepository;
import org.springframework.ai.chat.memory.repository.jdbc.JdbcChatMemoryRepository;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.AssistantMessage.ToolCall;
import org.springframework.ai.chat.messages.Message;
import org.springframework.ai.chat.messages.MessageType;
import org.springframework.ai.chat.messages.SystemMessage;
import org.springframework.ai.chat.messages.ToolResponseMessage;
import org.springframework.ai.chat.messages.ToolResponseMessage.ToolResponse;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.core.io.ClassPathResource;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.jdbc.datasource.init.ResourceDatabasePopulator;

/** Spring AI's JDBC repository as a command: {@code write JDBC_URL} or {@code read JDBC_URL}. */
public final class SpringJdbc {
  private static final Gson GSON = new Gson();

  /** A message as JSON. The lists are optional, and only written. */
  record Entry(MessageType type, String content, List<ToolCall> calls, List<ToolResponse> results) {
    static Entry of(Message message) {
      return new Entry(message.getMessageType(), message.getText(), null, null);
    }

    Message toMessage() {
      return switch (type) {
        case SYSTEM -> new SystemMessage(content);
        case USER -> new UserMessage(content);
        case ASSISTANT ->
            AssistantMessage.builder()
                .content(content)
                .toolCalls(calls == null ? List.of() : calls)
                .build();
        case TOOL ->
            ToolResponseMessage.builder().responses(results == null ? List.of() : results).build();
      };
    }
  }

  public static void main(String[] args) throws IOException {
    switch (args.length == 2 ? args[0] : "") {
      case "write" -> write(args[1]);
      case "read" -> read(args[1]);
      default -> throw new IllegalArgumentException("usage: write|read JDBC_URL");
    }
  }

  private static void write(String url) throws IOException {
    var database = new DriverManagerDataSource(url);
    var schema = "schema-" + url.split(":")[1] + ".sql";
    new ResourceDatabasePopulator(new ClassPathResource(schema, JdbcChatMemoryRepository.class))
        .execute(database);

    var repository = repository(database);
    var json = new String(System.in.readAllBytes(), UTF_8);
    GSON.fromJson(json, new TypeToken<Map<String, List<Entry>>>() {})
        .forEach((id, log) -> repository.saveAll(id, log.stream().map(Entry::toMessage).toList()));
  }

  private static void read(String url) throws IOException {
    var repository = repository(new DriverManagerDataSource(url));
    var conversations = new TreeMap<String, List<Entry>>();
    for (var id : repository.findConversationIds()) {
      conversations.put(id, repository.findByConversationId(id).stream().map(Entry::of).toList());
    }
    System.out.write(GSON.toJson(conversations).getBytes(UTF_8));
    System.out.flush();
  }

  private static ChatMemoryRepository repository(DataSource database) {
    return JdbcChatMemoryRepository.builder().dataSource(database).build();
  }
}
