package io.memorystore;

import com.google.protobuf.Message;
import io.grpc.CallOptions;
import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ClientCalls;
import io.memorystore.v1.GetServerInfoRequest;
import io.memorystore.v1.MemoryStoreGrpc;
import java.io.IOException;
import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import java.util.function.Supplier;

/** A channel with the rules for deadlines, retries and request ids. */
record Connection(ManagedChannel channel, String address, Duration timeout, Features features) {
  private static final long FIRST_PAUSE_MILLIS = 50;
  private static final long LONGEST_PAUSE_MILLIS = 1000;

  static Duration requirePositive(Duration timeout) {
    if (timeout.isNegative() || timeout.isZero()) {
      throw new IllegalArgumentException("the timeout must be positive");
    }
    return timeout;
  }

  Connection withTimeout(Duration timeout) {
    return new Connection(channel, address, requirePositive(timeout), features);
  }

  Deadline deadline() {
    return Deadline.after(TimeUnit.NANOSECONDS.convert(timeout), TimeUnit.NANOSECONDS);
  }

  /** Makes a call. If the server must first be asked for a feature, both share one deadline. */
  <Q extends Message, R> R call(MethodDescriptor<Q, R> method, Q request) {
    var deadline = deadline();
    var sendable = sendable(request);
    var question = GetServerInfoRequest.getDefaultInstance();
    features.require(
        sendable, () -> send(MemoryStoreGrpc.getGetServerInfoMethod(), question, deadline));
    return send(method, sendable, deadline);
  }

  /** Makes a call with a request id, adding a random one if it has none, so retries are safe. */
  <Q extends Message, R> R write(MethodDescriptor<Q, R> method, Q request) {
    var requestId = request.getDescriptorForType().findFieldByName("request_id");
    if (request.hasField(requestId)) {
      return call(method, request);
    }
    @SuppressWarnings("unchecked") // A message's builder builds its own type.
    var identified =
        (Q) request.toBuilder().setField(requestId, UUID.randomUUID().toString()).build();
    return call(method, identified);
  }

  <Q extends Message, R> StreamCall<R> open(MethodDescriptor<Q, R> method, Q request) {
    return StreamCall.start(channel.newCall(method, CallOptions.DEFAULT), sendable(request));
  }

  /** Repeats an attempt with jittered backoff until the deadline, or for ever if that is null. */
  <R> R retry(Deadline deadline, Predicate<Status> isRetried, Supplier<R> attempt) {
    StatusRuntimeException previous = null;
    for (long limit = FIRST_PAUSE_MILLIS; ; limit = Math.min(2 * limit, LONGEST_PAUSE_MILLIS)) {
      try {
        return attempt.get();
      } catch (StatusRuntimeException thrown) {
        var failure = isCancelledByServer(thrown.getStatus()) ? serverStopping() : thrown;
        if (previous != null && failure.getStatus().getCode() == Status.Code.DEADLINE_EXCEEDED) {
          // The time ran out during an outage, whose cause is more useful than the timeout.
          throw MemoryStoreException.of(address, previous);
        }
        long pause = ThreadLocalRandom.current().nextLong(limit / 2, limit);
        boolean isLate = deadline != null && deadline.timeRemaining(TimeUnit.MILLISECONDS) <= pause;
        if (isLate || channel.isShutdown() || !isRetried.test(failure.getStatus())) {
          throw MemoryStoreException.of(address, failure);
        }
        previous = failure;
        // The channel's own reconnect backoff grows to two minutes and cannot be configured, so it
        // is reset to find a restarted server quickly.
        channel.resetConnectBackoff();
        sleep(pause);
      }
    }
  }

  /** A connection that breaks during a call can also surface as UNKNOWN, caused by I/O. */
  static boolean isOutage(Status status) {
    return status.getCode() == Status.Code.UNAVAILABLE
        || status.getCode() == Status.Code.UNKNOWN && status.getCause() instanceof IOException;
  }

  static StatusRuntimeException interrupted(InterruptedException cause) {
    Thread.currentThread().interrupt();
    return Status.CANCELLED.withDescription("interrupted").withCause(cause).asRuntimeException();
  }

  private <Q, R> R send(MethodDescriptor<Q, R> method, Q request, Deadline deadline) {
    var options = CallOptions.DEFAULT.withDeadline(deadline);
    return retry(
        deadline,
        Connection::isOutage,
        () -> ClientCalls.blockingUnaryCall(channel, method, options, request));
  }

  private <Q extends Message> Q sendable(Q request) {
    var broken = Surrogates.brokenName(request);
    if (broken.isPresent()) {
      throw MemoryStoreException.refusal(
          address,
          Status.Code.INVALID_ARGUMENT,
          "INVALID_FIELD",
          broken.get() + " holds half a surrogate pair");
    }
    return Surrogates.mend(request);
  }

  /** A server or proxy that stops cancels its streams, and the calls that reach it just then. */
  private boolean isCancelledByServer(Status status) {
    return status.getCode() == Status.Code.CANCELLED
        && !Thread.currentThread().isInterrupted()
        && !Context.current().isCancelled()
        && !channel.isShutdown();
  }

  private static StatusRuntimeException serverStopping() {
    return Status.UNAVAILABLE.withDescription("the server cancelled the call").asRuntimeException();
  }

  private void sleep(long millis) {
    try {
      Thread.sleep(millis);
    } catch (InterruptedException e) {
      throw MemoryStoreException.of(address, interrupted(e));
    }
  }
}
