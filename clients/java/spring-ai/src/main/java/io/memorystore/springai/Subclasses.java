package io.memorystore.springai;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.objenesis.Objenesis;
import org.springframework.objenesis.SpringObjenesis;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.SerializationFeature;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.jsontype.BasicPolymorphicTypeValidator;
import tools.jackson.databind.node.ObjectNode;

/**
 * Stores and restores subclasses of {@link AssistantMessage}, under the keys {@code class} and
 * {@code fields}.
 *
 * <p>A model's module recognises its own subclass, and sends back what it finds in its fields.
 * Several of these classes are private to their package, and their constructors have nothing in
 * common. So a message is restored as Java's serialization would do it: field by field, with no
 * constructor. Stored data chooses only the subclass. Each field's declaration decides its type.
 */
final class Subclasses {
  private static final Objenesis OBJENESIS = new SpringObjenesis();

  /** A validator with no rules refuses every class name that it finds in the JSON. */
  private static final JsonMapper JSON =
      JsonMapper.builder()
          .polymorphicTypeValidator(BasicPolymorphicTypeValidator.builder().build())
          .enable(SerializationFeature.FAIL_ON_EMPTY_BEANS)
          .build();

  private Subclasses() {}

  /** Returns the values of the fields that a message has beyond those of the base class. */
  static Map<String, Object> fieldsOf(AssistantMessage message) {
    var values = new HashMap<String, Object>();
    for (var field : fields(message.getClass(), AssistantMessage.class)) {
      values.put(field.getName(), ReflectionUtils.getField(field, message));
    }
    return values;
  }

  static void write(AssistantMessage message, Map<String, Object> fields, ObjectNode extras) {
    var type = message.getClass();
    if (type == AssistantMessage.class) {
      return;
    }
    // The compiler's fields, such as this$0, point at the application's objects and not at data.
    if (fields(type, AssistantMessage.class).stream().anyMatch(Field::isSynthetic)) {
      Warnings.warn("%s is stored without its own fields: it is an inner class", type.getName());
      return;
    }
    try {
      extras.set("fields", JSON.valueToTree(fields));
      extras.put("class", type.getName());
    } catch (RuntimeException e) {
      Warnings.warn("%s is stored without its own fields: one has no JSON form", type.getName());
    }
  }

  /**
   * Returns the message as an instance of the named subclass. Each field takes its value from
   * {@code given} if it is there, and else from {@code stored}.
   *
   * <p>An application that lacks the class has no model that would read its fields, so it gets the
   * message as it is.
   */
  static AssistantMessage restore(
      AssistantMessage message, String className, JsonNode stored, Map<String, Object> given) {
    var type = load(className);
    if (type == null) {
      return message;
    }
    try {
      var restored = OBJENESIS.newInstance(type.asSubclass(AssistantMessage.class));
      for (var field : fields(AssistantMessage.class, Object.class)) {
        field.set(restored, field.get(message));
      }
      for (var field : fields(type, AssistantMessage.class)) {
        var name = field.getName();
        field.set(
            restored,
            given.containsKey(name)
                ? given.get(name)
                : JSON.treeToValue(
                    stored.required(name), JSON.constructType(field.getGenericType())));
      }
      return restored;
    } catch (IllegalAccessException | RuntimeException | LinkageError e) {
      Warnings.warn(
          "a stored %s is read as a plain AssistantMessage, because of a %s",
          type.getName(), e.getClass().getSimpleName());
      return message;
    }
  }

  /** Returns a class without running any of its code, or null if the application lacks it. */
  static Class<?> load(String className) {
    var loaders =
        new ClassLoader[] {ClassUtils.getDefaultClassLoader(), Subclasses.class.getClassLoader()};
    for (var loader : loaders) {
      if (ClassUtils.isPresent(className, loader)) {
        return ClassUtils.resolveClassName(className, loader);
      }
    }
    return null;
  }

  /** Returns the fields that hold an object's state, from a class up to but not an ancestor. */
  private static List<Field> fields(Class<?> type, Class<?> ancestor) {
    var fields = new ArrayList<Field>();
    for (var each = type; each != ancestor; each = each.getSuperclass()) {
      for (var field : each.getDeclaredFields()) {
        var isState = (field.getModifiers() & (Modifier.STATIC | Modifier.TRANSIENT)) == 0;
        if (isState && field.trySetAccessible()) {
          fields.add(field);
        }
      }
    }
    return fields;
  }
}
