package io.memorystore;

import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import java.util.List;
import java.util.Optional;

/**
 * Handles text that holds half a surrogate pair, as it does after a cut through an emoji. UTF-8
 * cannot spell such text, and protobuf would send a question mark in place of the half.
 */
final class Surrogates {
  private static final int REPLACEMENT_CHARACTER = 0xFFFD;

  private Surrogates() {}

  /** Returns the text with U+FFFD for each half pair. Text without one is returned as it is. */
  static String mend(String text) {
    if (isWhole(text)) {
      return text;
    }
    var mended = new StringBuilder(text.length());
    text.codePoints().forEach(c -> mended.appendCodePoint(isHalf(c) ? REPLACEMENT_CHARACTER : c));
    return mended.toString();
  }

  /** Returns the message with all its texts mended, at any depth. */
  @SuppressWarnings("unchecked") // A message's builder builds its own type.
  static <M extends Message> M mend(M message) {
    Message.Builder copy = null;
    for (var field : message.getAllFields().entrySet()) {
      var mended = mendValue(field.getValue());
      if (!mended.equals(field.getValue())) {
        copy = (copy == null ? message.toBuilder() : copy).setField(field.getKey(), mended);
      }
    }
    return copy == null ? message : (M) copy.build();
  }

  /**
   * Returns the name of a request's conversation id or owner that holds half a pair. These cannot
   * be mended, because two different names would then reach the same data.
   */
  static Optional<String> brokenName(Message request) {
    return request.getDescriptorForType().getFields().stream()
        .filter(field -> field.getName().endsWith("_id") || field.getName().endsWith("owner"))
        .filter(field -> request.getField(field) instanceof String text && !isWhole(text))
        .map(FieldDescriptor::getName)
        .findFirst();
  }

  private static Object mendValue(Object value) {
    if (value instanceof String text) {
      return mend(text);
    }
    if (value instanceof Message message) {
      return mend(message);
    }
    if (value instanceof List<?> items) {
      return items.stream().map(Surrogates::mendValue).toList();
    }
    return value;
  }

  private static boolean isWhole(String text) {
    for (int index = 0; index < text.length(); ) {
      int codePoint = text.codePointAt(index);
      if (isHalf(codePoint)) {
        return false;
      }
      index += Character.charCount(codePoint);
    }
    return true;
  }

  private static boolean isHalf(int codePoint) {
    return codePoint >= Character.MIN_SURROGATE && codePoint <= Character.MAX_SURROGATE;
  }
}
