package io.memorystore.tests;

import static io.memorystore.Messages.fromNative;
import static io.memorystore.Messages.toolCall;
import static io.memorystore.Messages.toolResult;
import static io.memorystore.Messages.user;
import static io.memorystore.tests.Support.failureOf;
import static io.memorystore.tests.Support.json;
import static io.memorystore.tests.Support.log;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.anthropic.core.ObjectMappers;
import com.google.genai.types.Content;
import com.openai.models.chat.completions.ChatCompletionUserMessageParam;
import io.memorystore.MemoryStoreClient;
import io.memorystore.Messages;
import io.memorystore.v1.ChatMessage;
import io.memorystore.v1.EraseOwnerRequest;
import io.memorystore.v1.Part;
import io.memorystore.v1.WatchConversationRequest;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.Function;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import software.amazon.awssdk.core.SdkBytes;
import software.amazon.awssdk.core.document.Document;
import software.amazon.awssdk.services.bedrockruntime.model.ContentBlock;

/** What people pass to the message helpers: text that was cut, and their SDKs' objects. */
class MessagesTest {
  private static final String CUT = (char) 0xde00 + "😀 cut " + (char) 0xd83d;
  private static final String MENDED = (char) 0xfffd + "😀 cut " + (char) 0xfffd;

  private final MemoryStoreClient store = TestServer.sharedClient();

  @Test
  void helpersMendHalfPairs() {
    List<Function<String, ChatMessage>> helpers =
        List.of(
            Messages::system,
            Messages::developer,
            Messages::user,
            Messages::assistant,
            text -> toolCall(text, text, text),
            text -> toolResult(text, text, text),
            text -> fromNative("mine", "{\"a\":\"" + text + "\"}"),
            text -> fromNative("mine", Map.of("a", text)));
    for (var helper : helpers) {
      assertThat(helper.apply(CUT)).isEqualTo(helper.apply(MENDED));
    }
    assertThat(Messages.text(user(CUT))).isEqualTo(MENDED);
  }

  @Test
  void clientMendsWhatWasSetOnBuilders() {
    store.append("built", user("Hi").toBuilder().setName(CUT).putMetadata("a", CUT).build());

    var stored = log(store, "built").get(0);
    assertThat(stored.getName()).isEqualTo(MENDED);
    assertThat(stored.getMetadataMap()).isEqualTo(Map.of("a", MENDED));
  }

  @Test
  void namesWithHalfPairsAreRefused() {
    var watch = WatchConversationRequest.newBuilder().setConversationId(CUT).build();
    for (var call :
        List.<ThrowingCallable>of(
            () -> store.append(CUT, user("Hi")),
            () -> store.window(CUT),
            () -> store.watchConversation(watch).iterator().next(),
            () -> store.eraseOwner(EraseOwnerRequest.newBuilder().setOwner(CUT).build()))) {
      assertThat(failureOf(call).reason()).isEqualTo("INVALID_FIELD");
    }
  }

  @Test
  void takesAnthropicsResponseOrItsContent() throws Exception {
    var response =
        ObjectMappers.jsonMapper()
            .readValue(Provider.ANTHROPIC.toolCall, com.anthropic.models.messages.Message.class);
    var content = Map.of("role", "assistant", "content", response.content());

    for (var given : List.of(response, content)) {
      var parts = partsOf(fromNative("anthropic", given));
      assertThat(parts.get(0).getReasoning().getSignature()).isEqualTo("c2ln");
      assertThat(parts.get(2).getToolCall().getArguments()).isEqualTo(json("{'city':'Oslo'}"));
    }
  }

  @Test
  void takesOpenAisAndGooglesObjectsAndPlainMaps() {
    var text = "\"Hi\"\n\\";
    var openAis = ChatCompletionUserMessageParam.builder().content(text).build();
    for (var message :
        List.of(
            fromNative("openai.chat", openAis),
            fromNative("gemini", Content.fromParts(com.google.genai.types.Part.fromText(text))),
            fromNative("openai.chat", Map.of("role", "user", "content", text)))) {
      assertThat(partsOf(message)).isEqualTo(user(text).getPartsList());
    }
  }

  @Test
  void takesAwsObjects() {
    var input =
        Document.mapBuilder()
            .putNumber("n", 1.5)
            .putList("l", list -> list.addBoolean(true).addNull().addString("a\n"))
            .build();
    var message =
        software.amazon.awssdk.services.bedrockruntime.model.Message.builder()
            .role("assistant")
            .content(
                ContentBlock.fromReasoningContent(
                    block -> block.redactedContent(SdkBytes.fromUtf8String("red"))),
                ContentBlock.fromToolUse(call -> call.toolUseId("a").name("f").input(input)))
            .build();

    assertThat(fromNative("bedrock.converse", message).getNative().getJson())
        .isEqualTo(
            json(
                "{'role':'assistant','content':[{'reasoningContent':{'redactedContent':'cmVk'}},"
                    + "{'toolUse':{'toolUseId':'a','name':'f','input':"
                    + "{'n':1.5,'l':[true,null,'a\\u%04x']}}}]}".formatted((int) '\n')));
  }

  @Test
  void refusesObjectsOfNoKnownSdk() {
    assertThatThrownBy(() -> fromNative("anthropic", Map.of("content", new Object())))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContaining("java.lang.Object");
  }

  private List<Part> partsOf(ChatMessage message) {
    var id = UUID.randomUUID().toString();
    store.append(id, message);
    return log(store, id).get(0).getPartsList();
  }
}
