package io.memorystore.springai;

import java.time.Instant;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import tools.jackson.core.JacksonException;
import tools.jackson.core.JsonPointer;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.node.ObjectNode;

/**
 * Writes a Spring message's metadata as plain JSON, under the key {@code metadata}, and reads it.
 *
 * <p>JSON loses some Java types that matter: Gemini's model, for example, casts its thought
 * signatures to {@code byte[]}. So the key {@code metadataTypes} maps the JSON pointer of each such
 * value to a type name, as in {@code {"/thoughtSignatures/0": "bytes"}}. The names come from a
 * fixed list, so stored data cannot make the reader load a class of its choice.
 */
final class MetadataJson {
  private static final Map<String, Class<?>> TYPES =
      Map.of(
          "bytes",
          byte[].class,
          "long",
          Long.class,
          "float",
          Float.class,
          "instant",
          Instant.class);

  private MetadataJson() {}

  static void write(Map<String, Object> metadata, ObjectNode extras) {
    if (!metadata.isEmpty()) {
      extras.set("metadata", encode(metadata, JsonPointer.empty(), extras));
    }
  }

  static Map<String, Object> read(JsonNode extras) {
    return decodeMap(extras.path("metadata"), JsonPointer.empty(), extras.path("metadataTypes"));
  }

  private static JsonNode encode(Object value, JsonPointer at, ObjectNode extras) {
    if (value instanceof Map<?, ?> map) {
      var object = extras.objectNode();
      for (var entry : map.entrySet()) {
        var key = String.valueOf(entry.getKey());
        object.set(key, encode(entry.getValue(), at.appendProperty(key), extras));
      }
      return object;
    }
    if (value instanceof Collection<?> items) {
      var array = extras.arrayNode();
      items.forEach(item -> array.add(encode(item, at.appendIndex(array.size()), extras)));
      return array;
    }
    for (var type : TYPES.entrySet()) {
      if (type.getValue().isInstance(value)) {
        extras.withObjectProperty("metadataTypes").put(at.toString(), type.getKey());
      }
    }
    try {
      return JsonMapper.shared().valueToTree(value);
    } catch (JacksonException e) {
      // Models put their SDKs' objects here, and one with no JSON form must not fail the turn.
      return extras.stringNode(value.toString());
    }
  }

  private static Object decode(JsonNode node, JsonPointer at, JsonNode types) {
    if (node.isObject()) {
      return decodeMap(node, at, types);
    }
    if (node.isArray()) {
      var items = new ArrayList<>();
      node.forEach(item -> items.add(decode(item, at.appendIndex(items.size()), types)));
      return items;
    }
    Class<?> type = TYPES.getOrDefault(types.path(at.toString()).asString(""), Object.class);
    return JsonMapper.shared().treeToValue(node, type);
  }

  private static Map<String, Object> decodeMap(JsonNode node, JsonPointer at, JsonNode types) {
    var map = new HashMap<String, Object>();
    for (var entry : node.properties()) {
      map.put(entry.getKey(), decode(entry.getValue(), at.appendProperty(entry.getKey()), types));
    }
    return map;
  }
}
