import com.google.protobuf.ByteString;
import com.google.protobuf.Timestamp;
import io.memorystore.Messages;
import io.memorystore.v1.ChatMessage;
import io.memorystore.v1.Media;
import io.memorystore.v1.Native;
import io.memorystore.v1.Part;
import io.memorystore.v1.Reasoning;
import io.memorystore.v1.Role;
import io.memorystore.v1.ToolCall;
import io.memorystore.v1.ToolResult;
import java.util.List;
import java.util.stream.IntStream;

/** The messages that every language builds: the system message, then the log. */
final class Samples {
  private static final String TEXT =
      "%cnul \0 emoji 👩🏽‍🚀 accents é e%c scripts 漢字 שלום breaks \r\n%c"
          .formatted(0xfeff, 0x301, 0x2028);
  private static final String JSON =
      "{\"odd\":  9007199254740993, \"max\": 18446744073709551615, \"nul\": \"\\u0000\"}";

  private Samples() {}

  static List<ChatMessage> all() {
    var messages =
        List.of(
            Messages.system(TEXT).toBuilder(),
            Messages.developer("").toBuilder(),
            Messages.user(TEXT).toBuilder()
                .setId(TEXT)
                .setName(TEXT)
                .putMetadata(TEXT, TEXT)
                .putMetadata("empty", "")
                .setTokenCount(Integer.MAX_VALUE),
            attachments(),
            call(),
            result(),
            message(Role.ROLE_ASSISTANT)
                .setTokenCount(0)
                .setNative(Native.newBuilder().setFormat("interop").setJson(JSON)));
    var time = Timestamp.newBuilder().setSeconds(253_402_300_799L).setNanos(999_999_999);
    return IntStream.range(0, messages.size())
        .mapToObj(index -> messages.get(index).setSequence(index).setCreateTime(time).build())
        .toList();
  }

  private static ChatMessage.Builder attachments() {
    var photo = new byte[5_000_000];
    for (int index = 0; index < photo.length; index++) {
      photo[index] = (byte) (index % 257);
    }
    return message(Role.ROLE_USER)
        .addParts(part(media("image/png").setName(TEXT).setData(ByteString.copyFrom(photo))))
        .addParts(part(media("audio/wav").setUri("https://example.com/a.wav")))
        .addParts(part(media("application/pdf").setFileId("file-1")));
  }

  private static ChatMessage.Builder call() {
    var thought = Reasoning.newBuilder().setText(TEXT).setSignature("c2ln");
    var call = ToolCall.newBuilder().setId("call-1").setName("look_up").setArguments(JSON);
    return message(Role.ROLE_ASSISTANT)
        .addParts(Part.newBuilder().setReasoning(thought.setProvider("anthropic")))
        .addParts(Part.newBuilder().setToolCall(call.setSignature("Y2FsbA==")));
  }

  private static ChatMessage.Builder result() {
    var result =
        ToolResult.newBuilder()
            .setCallId("call-1")
            .setName("look_up")
            .setIsError(true)
            .addParts(Part.newBuilder().setText(TEXT))
            .addParts(part(media("image/png").setData(ByteString.EMPTY)));
    return message(Role.ROLE_TOOL).addParts(Part.newBuilder().setToolResult(result));
  }

  private static ChatMessage.Builder message(Role role) {
    return ChatMessage.newBuilder().setRole(role);
  }

  private static Media.Builder media(String mimeType) {
    return Media.newBuilder().setMimeType(mimeType);
  }

  private static Part.Builder part(Media.Builder media) {
    return Part.newBuilder().setMedia(media);
  }
}
