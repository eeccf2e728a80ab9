package io.memorystore.tests;

import static io.memorystore.Messages.assistant;
import static io.memorystore.Messages.fromNative;
import static io.memorystore.Messages.system;
import static io.memorystore.Messages.toolCall;
import static io.memorystore.Messages.toolResult;
import static io.memorystore.Messages.user;
import static io.memorystore.tests.Support.failureOf;
import static io.memorystore.tests.Support.json;
import static io.memorystore.tests.Support.log;
import static io.memorystore.tests.Support.texts;
import static io.memorystore.tests.Support.warningsOf;
import static org.assertj.core.api.Assertions.assertThat;

import io.memorystore.MemoryStoreClient;
import io.memorystore.springai.MemoryStoreChatMemory;
import io.memorystore.springai.MemoryStoreChatMemoryRepository;
import io.memorystore.v1.ChatMessage;
import io.memorystore.v1.Part;
import io.memorystore.v1.Role;
import io.memorystore.v1.SaveSummaryRequest;
import io.memorystore.v1.WindowOptions;
import java.net.URI;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.AssistantMessage.ToolCall;
import org.springframework.ai.chat.messages.Message;
import org.springframework.ai.chat.messages.SystemMessage;
import org.springframework.ai.chat.messages.ToolResponseMessage;
import org.springframework.ai.chat.messages.ToolResponseMessage.ToolResponse;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.ai.content.Media;
import org.springframework.util.MimeType;
import org.springframework.util.MimeTypeUtils;

class ChatMemoryTest {
  private final MemoryStoreClient store = TestServer.sharedClient();
  private final MemoryStoreChatMemory memory = new MemoryStoreChatMemory(store);
  private final MemoryStoreChatMemoryRepository repository =
      new MemoryStoreChatMemoryRepository(store);

  private static Media.Builder png() {
    return Media.builder().mimeType(MimeTypeUtils.IMAGE_PNG);
  }

  private static List<Message> everyKindOfMessage() {
    var metadata =
        new HashMap<String, Object>(
            Map.of(
                "text",
                "\0😀",
                "int",
                1,
                "long",
                1L,
                "huge",
                Long.MAX_VALUE,
                "float",
                0.1f,
                "double",
                0.1,
                "at",
                Instant.ofEpochSecond(1, 1),
                "a/b",
                Map.of("~", List.of(true, 2L))));
    metadata.put("nothing", null);
    var media =
        List.of(
            png().data(new byte[] {0, -1}).id("m1").name("pixel").build(),
            png().data(URI.create("https://example.com/a.png")).build(),
            png().data("AP8=").build());
    var calls =
        List.of(
            new ToolCall("c1", "function", "f", "{not json"),
            new ToolCall("c2", "custom", "g", ""));
    var results = List.of(new ToolResponse("c1", "f", "1"), new ToolResponse("c2", "g", ""));
    return List.of(
        SystemMessage.builder().text("Be brief.").metadata(Map.of("version", 2)).build(),
        UserMessage.builder().text("Look").media(media).metadata(metadata).build(),
        AssistantMessage.builder()
            .toolCalls(calls)
            .properties(Map.of("thoughtSignatures", List.of(new byte[] {1, 2})))
            .build(),
        ToolResponseMessage.builder().responses(results).metadata(Map.of("ms", 3)).build(),
        new SystemMessage("Answer in Norwegian."),
        AssistantMessage.builder().content("").media(media).build());
  }

  @Test
  void everythingSurvives() {
    var messages = everyKindOfMessage();
    memory.add("added", messages);
    repository.saveAll("saved", messages);

    for (var read : List.of(memory.get("added"), repository.findByConversationId("saved"))) {
      assertThat(read)
          .usingRecursiveComparison()
          .withEqualsForType(Object::equals, MimeType.class)
          .isEqualTo(messages);
    }
    var log = log(store, "added");
    assertThat(log)
        .map(ChatMessage::getRole)
        .containsExactly(
            Role.ROLE_USER,
            Role.ROLE_ASSISTANT,
            Role.ROLE_TOOL,
            Role.ROLE_DEVELOPER,
            Role.ROLE_ASSISTANT);
    assertThat(log.get(0).getParts(3).getMedia().getData().toByteArray()).containsExactly(0, -1);
  }

  @Test
  void storesLargeMediaOnce() {
    var bytes = new byte[5 << 20];
    new Random(1).nextBytes(bytes);
    memory.add("large", UserMessage.builder().text("").media(png().data(bytes).build()).build());

    var read = (UserMessage) memory.get("large").get(0);
    assertThat(read.getMedia().get(0).getDataAsByteArray()).isEqualTo(bytes);
    assertThat(log(store, "large").get(0).getSerializedSize()).isLessThan(bytes.length + 1000);
  }

  @Test
  void oldPhotoCostsNoTurn() {
    var bytes = new byte[5 << 20];
    new Random(2).nextBytes(bytes);
    var photo = UserMessage.builder().text("Code 4711").media(png().data(bytes).build()).build();
    memory.add("photo", List.of(photo, new AssistantMessage("Seen"), new UserMessage("Which?")));

    var whole = memory.get("photo");
    assertThat(whole).map(Message::getText).containsExactly("Code 4711", "Seen", "Which?");
    assertThat(((UserMessage) whole.get(0)).getMedia().get(0).getData()).isEqualTo(bytes);

    var budget = WindowOptions.newBuilder().setMaxBytes(1 << 20).build();
    var small = memory.withWindowOptions(budget).get("photo");
    assertThat(small).hasSize(3);
    assertThat(small.get(0).getText()).startsWith("Code 4711").contains("image left out");
    assertThat(((UserMessage) small.get(0)).getMedia()).isEmpty();

    assertThat(warningsOf(() -> memory.get("photo"))).isEmpty();
    assertThat(warningsOf(() -> memory.withWindowOptions(budget).get("photo")))
        .singleElement()
        .asString()
        .startsWith("NOTE_CODE_MEDIA_LEFT_OUT: ");
  }

  @Test
  void keepsSeveralSystemMessages() {
    var messages =
        List.<Message>of(
            new SystemMessage("Never quote prices."),
            new SystemMessage("Today is Monday."),
            new UserMessage("Hi"));
    memory.add("systems-added", messages);
    repository.saveAll("systems-saved", messages);

    assertThat(memory.get("systems-added")).isEqualTo(messages);
    assertThat(repository.findByConversationId("systems-saved")).isEqualTo(messages);
  }

  @Test
  void joinsSplitTextsWithNothingBetween() {
    var blocks =
        "[{'type':'text','text':'It opens at '},{'type':'text','text':'9'},"
            + "{'type':'text','text':' daily.'}]";
    var reply = fromNative("anthropic", json("{'role':'assistant','content':" + blocks + "}"));
    store.append("split", user("When?"), reply);

    assertThat(memory.get("split").get(1).getText()).isEqualTo("It opens at 9 daily.");
  }

  @Test
  void warnsOfMediaThatSpringCannotHold() {
    var file = Part.newBuilder();
    file.getMediaBuilder().setMimeType("application/pdf").setFileId("file-1");
    var result = toolResult("a", "f", "1").toBuilder();
    result.getPartsBuilder(0).getToolResultBuilder().addParts(file);
    var question = user("Read").toBuilder().addParts(file).build();
    store.append("unheld", question, toolCall("a", "f", "{}"), result.build());

    assertThat(warningsOf(() -> memory.get("unheld")))
        .singleElement()
        .asString()
        .startsWith("media left out of the history: 2.");
  }

  @Test
  void mendsHalfPairs() {
    var cut = "cut " + (char) 0xd83d;
    var mended = "cut " + (char) 0xfffd;
    memory.add(
        "cut",
        List.of(
            UserMessage.builder().text(cut).metadata(Map.of(cut, cut)).build(),
            calls(new ToolCall("a", "function", "f", cut)),
            results(new ToolResponse("a", "f", cut))));

    assertThat(memory.get("cut"))
        .containsExactly(
            UserMessage.builder().text(mended).metadata(Map.of(mended, mended)).build(),
            calls(new ToolCall("a", "function", "f", mended)),
            results(new ToolResponse("a", "f", mended)));
  }

  @Test
  void readsResponsesItemsAsOneStep() {
    var items =
        Stream.of(
            "{'role':'user','content':'Weather?'}",
            "{'type':'reasoning','id':'rs_1','summary':[],'encrypted_content':'x'}",
            "{'type':'function_call','call_id':'a','name':'f','arguments':'{}'}",
            "{'type':'function_call','call_id':'b','name':'g','arguments':'{}'}",
            "{'type':'function_call_output','call_id':'a','output':'1'}",
            "{'type':'function_call_output','call_id':'b','output':'2'}");
    store.append(
        "responses",
        items
            .map(item -> fromNative("openai.responses", item.replace('\'', '"')))
            .toArray(ChatMessage[]::new));

    assertThat(memory.get("responses"))
        .containsExactly(
            new UserMessage("Weather?"),
            calls(
                new ToolCall("a", "function", "f", "{}"), new ToolCall("b", "function", "g", "{}")),
            results(new ToolResponse("a", "f", "1"), new ToolResponse("b", "g", "2")));
  }

  @Test
  void pairsCallsWithoutIdsAndSplitsMixedMessages() {
    var mixed =
        toolResult("", "f", "1").toBuilder()
            .setRole(Role.ROLE_USER)
            .addParts(Part.newBuilder().setText("Go on"))
            .build();
    store.append("mixed", user("Hi"), toolCall("", "f", "{}"), mixed);

    for (var read : List.of(memory.get("mixed"), repository.findByConversationId("mixed"))) {
      assertThat(read)
          .containsExactly(
              new UserMessage("Hi"),
              calls(new ToolCall("call_2_0", "function", "f", "{}")),
              results(new ToolResponse("call_2_0", "f", "1")),
              new UserMessage("Go on"));
    }
  }

  @Test
  void answersAnotherAgentsOpenCall() {
    store.append(
        "open",
        user("Hi"),
        toolCall("a", "f", "{}"),
        toolCall("b", "g", "{}"),
        toolResult("a", "f", "1"));

    assertThat(memory.get("open"))
        .endsWith(
            results(
                new ToolResponse("a", "f", "1"),
                new ToolResponse("b", "g", "No result yet: this call may still be running.")));
  }

  @Test
  void windowHoldsTheSummary() {
    var etag =
        store
            .append("summary", system("Hi"), user("a"), assistant("b"), user("c"))
            .getConversation()
            .getEtag();
    store.saveSummary(
        SaveSummaryRequest.newBuilder()
            .setConversationId("summary")
            .setText("ab")
            .setThroughSequence(2)
            .setBaseEtag(etag)
            .build());

    assertThat(memory.get("summary"))
        .map(Message::getText)
        .containsExactly("Hi", "Summary of the conversation so far:\n\nab", "c");
  }

  @Test
  void repositoryReplacesListsAndDeletes() {
    var grace = repository.withOwner("grace");
    var many = IntStream.range(0, 1500).<Message>mapToObj(n -> new UserMessage("m" + n)).toList();
    grace.saveAll("grace-1", many);
    assertThat(grace.findByConversationId("grace-1")).isEqualTo(many);

    grace.saveAll("grace-1", List.of(new UserMessage("only")));
    assertThat(grace.findByConversationId("grace-1")).containsExactly(new UserMessage("only"));
    assertThat(grace.findConversationIds()).containsExactly("grace-1");

    grace.deleteByConversationId("grace-1");
    assertThat(grace.findByConversationId("grace-1")).isEmpty();
    assertThat(grace.findConversationIds()).isEmpty();
  }

  @Test
  void refusesAnotherOwnersConversation() {
    var id = "alices";
    memory.withOwner("alice").add(id, new UserMessage("mine"));
    var bob = memory.withOwner("bob");
    var bobs = repository.withOwner("bob");

    for (var call :
        List.<ThrowingCallable>of(
            () -> bob.add(id, new UserMessage("x")),
            () -> bob.get(id),
            () -> bob.clear(id),
            () -> bobs.saveAll(id, List.of()),
            () -> bobs.findByConversationId(id),
            () -> bobs.deleteByConversationId(id))) {
      assertThat(failureOf(call).reason()).isEqualTo("OWNER_MISMATCH");
      assertThat(failureOf(call)).hasMessageContaining("OWNER_MISMATCH");
    }
    assertThat(texts(log(store, id))).containsExactly("mine");

    memory.withOwner("alice").clear(id);
    assertThat(memory.get(id)).isEmpty();
  }

  private static Message calls(ToolCall... calls) {
    return AssistantMessage.builder().toolCalls(List.of(calls)).build();
  }

  private static Message results(ToolResponse... results) {
    return ToolResponseMessage.builder().responses(List.of(results)).build();
  }
}
