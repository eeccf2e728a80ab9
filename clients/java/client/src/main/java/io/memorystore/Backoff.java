package io.memorystore;

import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;

/** Pauses that grow exponentially, with jitter so that clients retry out of step. */
final class Backoff {
  private static final Duration FIRST_PAUSE = Duration.ofMillis(50);
  private static final Duration LONGEST_PAUSE = Duration.ofSeconds(1);

  /**
   * An attempt that is cut off by the deadline has an unknown outcome, which is worse than a
   * refusal. So a refused call is repeated only if this much would be left after the delay.
   */
  private static final Duration LEAST_TIME_TO_RETRY = Duration.ofMillis(100);

  private Duration ceiling = FIRST_PAUSE;

  /** Returns whether a call has the time to wait for the server's delay and to try again. */
  static boolean fits(Duration delay, Duration timeLeft) {
    return delay.plus(LEAST_TIME_TO_RETRY).compareTo(timeLeft) <= 0;
  }

  Duration afterOutage() {
    var pause = ceiling.minus(upToHalfOf(ceiling));
    ceiling = min(ceiling.multipliedBy(2), LONGEST_PAUSE);
    return pause;
  }

  /** Returns the server's delay and some more, but at most half of the time that it leaves. */
  Duration afterRefusal(Duration delay, Duration timeLeft) {
    var extra = afterOutage().plus(upToHalfOf(delay));
    return delay.plus(min(extra, timeLeft.minus(delay).dividedBy(2)));
  }

  private static Duration upToHalfOf(Duration whole) {
    return Duration.ofNanos(ThreadLocalRandom.current().nextLong(whole.toNanos() / 2 + 1));
  }

  private static Duration min(Duration one, Duration other) {
    return one.compareTo(other) <= 0 ? one : other;
  }
}
