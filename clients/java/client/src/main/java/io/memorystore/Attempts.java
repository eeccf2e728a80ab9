package io.memorystore;

import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/**
 * The retry policy of one call. Until its deadline, a call is repeated while the server is
 * unavailable, or refuses it and says when to try again.
 */
final class Attempts {
  private final Backoff backoff = new Backoff();
  private final String address;
  private final Deadline deadline;
  private StatusRuntimeException outage;

  /** Creates the policy. If the deadline is null, only the caller's gRPC context can set one. */
  Attempts(String address, Deadline deadline) {
    this.address = address;
    this.deadline = deadline;
  }

  /** Returns how long to wait before the next attempt, or throws the call's final exception. */
  Duration pauseAfter(StatusRuntimeException failure) {
    var exception = MemoryStoreException.of(address, failure);
    var timeLeft = timeLeft();
    if (exception.retryAfter().isPresent()) {
      var delay = exception.retryAfter().get();
      if (Backoff.fits(delay, timeLeft)) {
        return backoff.afterRefusal(delay, timeLeft);
      }
      if (outage != null) {
        // A refusal says that nothing changed, but an earlier attempt may have been applied.
        throw MemoryStoreException.of(address, outage, delay);
      }
    } else if (isOutage(failure.getStatus())) {
      outage = failure;
      var pause = backoff.afterOutage();
      if (pause.compareTo(timeLeft) < 0) {
        return pause;
      }
    } else if (exception.code() == Status.Code.DEADLINE_EXCEEDED && outage != null) {
      // The time ran out during an outage, whose cause is more useful than the timeout.
      throw MemoryStoreException.of(address, outage);
    }
    throw exception;
  }

  /** A connection that breaks during a call can also surface as UNKNOWN, caused by I/O. */
  static boolean isOutage(Status status) {
    return status.getCode() == Status.Code.UNAVAILABLE
        || status.getCode() == Status.Code.UNKNOWN && status.getCause() instanceof IOException;
  }

  private Duration timeLeft() {
    return Duration.ofNanos(
        Stream.of(deadline, Context.current().getDeadline())
            .filter(Objects::nonNull)
            .mapToLong(end -> end.timeRemaining(TimeUnit.NANOSECONDS))
            .min()
            .orElse(Long.MAX_VALUE));
  }
}
