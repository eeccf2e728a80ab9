package io.memorystore.tests;

import static io.memorystore.Messages.fromNative;
import static io.memorystore.Messages.toolCall;
import static io.memorystore.Messages.toolResult;
import static io.memorystore.Messages.user;
import static io.memorystore.tests.Support.json;
import static io.memorystore.tests.Support.log;
import static io.memorystore.tests.Support.texts;
import static org.assertj.core.api.Assertions.assertThat;

import io.memorystore.MemoryStoreClient;
import io.memorystore.springai.MemoryStoreChatMemory;
import io.memorystore.springai.MemoryStoreChatMemoryRepository;
import io.memorystore.v1.ChatMessage;
import io.memorystore.v1.Part;
import io.memorystore.v1.Reasoning;
import io.memorystore.v1.ReasoningFilter;
import io.memorystore.v1.Role;
import io.memorystore.v1.WindowOptions;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.ai.chat.client.ChatClient;
import org.springframework.ai.chat.client.advisor.MessageChatMemoryAdvisor;
import org.springframework.ai.chat.client.advisor.ToolCallingAdvisor;
import org.springframework.ai.chat.memory.ChatMemory;
import org.springframework.ai.chat.memory.MessageWindowChatMemory;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.ai.chat.prompt.Prompt;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

/** Reasoning on its way from a real model module, through the store, into the next request. */
class ReasoningTest {
  private static final String THINKING = "{'type':'thinking','thinking':'Hm.','signature':'c2ln'}";
  private static final String REDACTED = "{'type':'redacted_thinking','data':'cmVk'}";

  private final MemoryStoreClient store = TestServer.sharedClient();
  private final MemoryStoreChatMemory memory = new MemoryStoreChatMemory(store);
  private final String id = UUID.randomUUID().toString();
  private MockApi api;

  @BeforeEach
  void start() throws IOException {
    api = new MockApi();
  }

  @AfterEach
  void stop() {
    api.close();
  }

  @ParameterizedTest
  @EnumSource
  void modelSendsWhatItWouldWithSpringsOwnMemory(Provider provider) {
    converse(provider, memory);
    var parts = log(store, id).stream().flatMap(each -> each.getPartsList().stream()).toList();
    assertThat(parts).map(part -> part.getReasoning().getText()).containsOnlyOnce("Hm.");
    assertThat(parts).map(Part::getText).doesNotContain("Hm.");
    var sent = api.lastRequest();

    switch (provider) {
      case ANTHROPIC -> assertStartsWith(sent.at("/messages/1/content"), THINKING, REDACTED);
      case GOOGLE -> assertText(sent, "/contents/1/parts/0/thoughtSignature", "c2ln");
      case OPENAI -> {
        assertText(sent, "/messages/1/reasoning_content", "Hm.");
        assertText(sent, "/messages/1/tool_calls/0/extra_content/google/thought_signature", "c2ln");
      }
      default -> assertThat(memory.get(id).get(1).getMetadata()).containsValue("Hm.");
    }
    if (provider == Provider.GOOGLE || provider == Provider.OPENAI) {
      assertThat(parts).map(part -> part.getToolCall().getSignature()).contains("c2ln");
    }

    memory.clear(id);
    var repository = new MemoryStoreChatMemoryRepository(store);
    converse(provider, MessageWindowChatMemory.builder().chatMemoryRepository(repository).build());
    assertThat(api.lastRequest()).isEqualTo(sent);

    // With Spring's own memory, Anthropic's module also sends the thinking as the model's words.
    if (provider != Provider.ANTHROPIC) {
      converse(provider, MessageWindowChatMemory.builder().build());
      assertThat(api.lastRequest()).isEqualTo(sent);
    }
  }

  @Test
  void streamedThinkingIsSentBack() {
    var stream = new StringBuilder();
    for (var event :
        List.of(
            "{'type':'message_start','message':" + Provider.ANTHROPIC.answer + "}",
            "{'type':'content_block_start','index':0,'content_block':"
                + "{'type':'thinking','thinking':'','signature':''}}",
            "{'type':'content_block_delta','index':0,'delta':"
                + "{'type':'thinking_delta','thinking':'Hm.'}}",
            "{'type':'content_block_delta','index':0,'delta':"
                + "{'type':'signature_delta','signature':'c2ln'}}",
            "{'type':'content_block_stop','index':0}",
            "{'type':'message_delta','delta':{'stop_reason':'end_turn'},"
                + "'usage':{'output_tokens':1}}",
            "{'type':'message_stop'}")) {
      var type = JsonMapper.shared().readTree(json(event)).get("type").asString();
      stream.append("event: %s\ndata: %s\n\n".formatted(type, json(event)));
    }
    var chat = chat(Provider.ANTHROPIC, memory, stream.toString(), Provider.ANTHROPIC.answer);
    chat.prompt("Think").stream().chatResponse().blockLast();
    chat.prompt("Go on").call().content();

    assertStartsWith(api.lastRequest().at("/messages/1/content"), THINKING);
  }

  @Test
  void streamedGeminiThoughtsAreNotTheAnswer() {
    var marks = Map.<String, Object>of("thoughts", "Hm.", "isThought", false);
    var joined = AssistantMessage.builder().content("Hm.12 C").properties(marks).build();
    memory.add(id, joined);

    assertThat(texts(log(store, id))).containsExactly("12 C");
    assertThat(memory.get(id)).containsExactly(joined);
  }

  @Test
  void otherAgentsGetSpringsSignedThinking() {
    converse(Provider.ANTHROPIC, memory);
    var window = store.window(id, WindowOptions.newBuilder().setFormat("anthropic").build());

    var rendered = JsonMapper.shared().readTree(window.getRenderedJson());
    assertStartsWith(rendered.at("/messages/1/content"), THINKING);
  }

  @Test
  void anotherAgentsAnthropicThinkingIsSentInItsOwnKindOfBlock() {
    var withheld = "{'type':'thinking','thinking':'','signature':'aGlk'}";
    var blocks = String.join(",", THINKING, REDACTED, withheld);
    var call = "{'type':'tool_use','id':'c1','name':'temperature','input':{}}";
    var reply = "{'role':'assistant','content':[" + blocks + "," + call + "]}";

    var sent = requestAfter(Provider.ANTHROPIC, fromNative("anthropic", json(reply)));
    assertStartsWith(sent.at("/messages/1/content"), THINKING, REDACTED, withheld);
  }

  @Test
  void reasoningStoredApartJoinsItsResponseUnlessItsKindIsUnknown() {
    var thinking = ChatMessage.newBuilder().setRole(Role.ROLE_ASSISTANT);
    var signed = Reasoning.newBuilder().setProvider("anthropic").setSignature("c2ln");
    thinking.addPartsBuilder().setReasoning(signed);
    thinking.addPartsBuilder().setReasoning(signed.setText("Hm."));

    var sent =
        requestAfter(Provider.ANTHROPIC, thinking.build(), toolCall("c1", "temperature", "{}"));
    assertStartsWith(sent.at("/messages/1/content"), THINKING);
    assertText(sent, "/messages/1/content/1/type", "tool_use");
  }

  @Test
  void anotherAgentsGeminiSignatureIsSent() {
    var reply =
        "{'role':'model','parts':[{'functionCall':{'id':'c1','name':'temperature','args':{}},"
            + "'thoughtSignature':'c2ln'}]}";

    var sent = requestAfter(Provider.GOOGLE, fromNative("gemini", json(reply)));
    assertText(sent, "/contents/1/parts/0/thoughtSignature", "c2ln");
  }

  @Test
  void thinkingThatTheFirstReleaseStoredIsSent() {
    var extras =
        "{'metadata':{'anthropicThinkingContents':["
            + "{'thinking':'Hm.','signature':'c2ln','redactedData':null},"
            + "{'thinking':null,'signature':null,'redactedData':'cmVk'}]}}";
    var reply = toolCall("c1", "temperature", "{}").toBuilder();
    reply.getNativeBuilder().setFormat("spring.ai").setJson(json(extras));

    var sent = requestAfter(Provider.ANTHROPIC, reply.build());
    assertStartsWith(sent.at("/messages/1/content"), THINKING, REDACTED);
  }

  @Test
  void filterRemovesThinkingAndLeavesTheToolLoopWhole() {
    var none = WindowOptions.newBuilder().setReasoning(ReasoningFilter.REASONING_FILTER_NONE);
    converse(Provider.ANTHROPIC, memory.withWindowOptions(none.build()));

    for (var request : api.requests.subList(1, 3)) {
      assertThat(request.toString()).doesNotContain("Hm.", "cmVk", "No result yet");
      assertThat(request.findValues("tool_use_id")).hasSize(1);
    }
  }

  private ChatClient chat(Provider provider, ChatMemory memory, String... responses) {
    var advisor =
        MessageChatMemoryAdvisor.builder(memory).order(ToolCallingAdvisor.DEFAULT_ORDER + 1);
    return ChatClient.builder(provider.model(api.willAnswer(responses)))
        .defaultAdvisors(
            spec -> spec.advisors(advisor.build()).param(ChatMemory.CONVERSATION_ID, id))
        .defaultTools(new ChatClientTest.Weather())
        .build();
  }

  /** Has a turn with a tool call, then a turn whose request can only come from the memory. */
  private void converse(Provider provider, ChatMemory memory) {
    var chat = chat(provider, memory, provider.toolCall, provider.answer);
    chat.prompt("Weather?").call().content();
    var history = new ArrayList<>(memory.get(id));
    history.add(new UserMessage("Thanks"));
    provider.model(api.willAnswer(provider.answer)).call(new Prompt(history));
  }

  /** Returns the request with which Spring continues a response that calls the tool as c1. */
  private JsonNode requestAfter(Provider provider, ChatMessage... response) {
    store.append(id, user("Weather?"));
    store.append(id, response);
    store.append(id, toolResult("c1", "temperature", "12"));
    chat(provider, memory, provider.answer).prompt("Go on").call().content();
    return api.lastRequest();
  }

  private static void assertText(JsonNode request, String pointer, String expected) {
    assertThat(request.at(pointer).asString("")).as("%s", request).isEqualTo(expected);
  }

  private static void assertStartsWith(JsonNode blocks, String... expected) {
    var nodes = Stream.of(expected).map(block -> JsonMapper.shared().readTree(json(block)));
    assertThat(blocks.values()).startsWith(nodes.toArray(JsonNode[]::new));
  }
}
