package io.memorystore;

import java.util.Base64;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;

/**
 * Writes the objects of the providers' SDKs as the JSON that their APIs use, also inside maps and
 * collections. The client depends on none of the SDKs, so it calls them by reflection.
 */
final class SdkJson {
  private static final String AWS = "software.amazon.awssdk.core.";

  private SdkJson() {}

  static String write(Object value) {
    if (value == null || value instanceof Boolean || value instanceof Number) {
      return String.valueOf(value);
    }
    if (value instanceof CharSequence text) {
      return quote(text.toString());
    }
    if (value instanceof byte[] bytes) {
      return quote(Base64.getEncoder().encodeToString(bytes));
    }
    if (value instanceof Optional<?> optional) {
      return write(optional.orElse(null));
    }
    if (value instanceof Collection<?> items) {
      return items.stream().map(SdkJson::write).collect(Collectors.joining(",", "[", "]"));
    }
    if (value instanceof Map<?, ?> map) {
      return map.entrySet().stream()
          .map(entry -> quote(String.valueOf(entry.getKey())) + ":" + write(entry.getValue()))
          .collect(Collectors.joining(",", "{", "}"));
    }
    try {
      return writeSdkObject(value);
    } catch (ReflectiveOperationException e) {
      throw new IllegalArgumentException("cannot write a " + value.getClass().getName(), e);
    }
  }

  private static String writeSdkObject(Object value) throws ReflectiveOperationException {
    var name = value.getClass().getName();
    if (name.startsWith("com.openai.") || name.startsWith("com.anthropic.")) {
      var mappers = "com." + name.split("\\.")[1] + ".core.ObjectMappers";
      var mapper = load(value, mappers).getMethod("jsonMapper").invoke(null);
      return (String)
          mapper.getClass().getMethod("writeValueAsString", Object.class).invoke(mapper, value);
    }
    if (name.startsWith("com.google.genai.")) {
      return (String) call(value, "com.google.genai.JsonSerializable", "toJson");
    }
    if (name.startsWith("software.amazon.awssdk.")) {
      return write(unwrapAws(value));
    }
    throw new IllegalArgumentException(
        "a " + name + " belongs to no SDK that the client knows; pass its JSON as a String");
  }

  /** The AWS SDK has no public JSON writer, so its objects are taken apart one level at a time. */
  private static Object unwrapAws(Object value) throws ReflectiveOperationException {
    if (load(value, AWS + "SdkBytes").isInstance(value)) {
      return call(value, AWS + "SdkBytes", "asByteArray");
    }
    var document = AWS + "document.Document";
    if (load(value, document).isInstance(value)) {
      for (var kind : new String[] {"Map", "List", "Number"}) {
        if ((Boolean) call(value, document, "is" + kind)) {
          return call(value, document, "as" + kind);
        }
      }
      return call(value, document, "unwrap");
    }
    var members = new LinkedHashMap<Object, Object>();
    var getter = load(value, AWS + "SdkField").getMethod("getValueOrDefault", Object.class);
    for (var field : (Collection<?>) call(value, AWS + "SdkPojo", "sdkFields")) {
      var member = getter.invoke(field, value);
      // The SDK fills a list or a map that was never set with an empty one of a special class.
      if (member != null && !member.getClass().getSimpleName().contains("SdkAutoConstruct")) {
        members.put(call(field, AWS + "SdkField", "locationName"), member);
      }
    }
    return members;
  }

  private static Object call(Object target, String type, String method)
      throws ReflectiveOperationException {
    return load(target, type).getMethod(method).invoke(target);
  }

  private static Class<?> load(Object neighbour, String type) throws ClassNotFoundException {
    return Class.forName(type, true, neighbour.getClass().getClassLoader());
  }

  private static String quote(String text) {
    var quoted = new StringBuilder("\"");
    for (char c : text.toCharArray()) {
      if (c < ' ') {
        quoted.append("\\u%04x".formatted((int) c));
      } else {
        quoted.append(c == '"' || c == '\\' ? "\\" : "").append(c);
      }
    }
    return quoted.append('"').toString();
  }
}
