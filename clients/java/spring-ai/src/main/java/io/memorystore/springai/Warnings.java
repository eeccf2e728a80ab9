package io.memorystore.springai;

import java.lang.System.Logger;

/** Where the adapter says that it had to leave something out. No warning holds message text. */
final class Warnings {
  private static final Logger LOGGER = System.getLogger("io.memorystore.springai");

  private Warnings() {}

  static void warn(String format, Object... arguments) {
    LOGGER.log(Logger.Level.WARNING, format.formatted(arguments));
  }
}
