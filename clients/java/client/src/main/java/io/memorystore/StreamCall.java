package io.memorystore;

import io.grpc.ClientCall;
import io.grpc.Deadline;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** One server-streaming call, pulled an event at a time, with a deadline for each wait. */
final class StreamCall<T> extends ClientCall.Listener<T> {
  /** What gRPC's thread passes to the reader: either an event or the call's final status. */
  private record Signal<T>(T event, StatusRuntimeException end) {}

  private final BlockingQueue<Signal<T>> signals = new LinkedBlockingQueue<>();
  private final ClientCall<?, T> call;

  private StreamCall(ClientCall<?, T> call) {
    this.call = call;
  }

  static <Q, T> StreamCall<T> start(ClientCall<Q, T> call, Q request) {
    var stream = new StreamCall<>(call);
    call.start(stream, new Metadata());
    call.sendMessage(request);
    call.halfClose();
    return stream;
  }

  /**
   * Waits for an event until the deadline, or for ever if that is null. Returns an empty result if
   * the stream has ended without an error.
   */
  Optional<T> next(Deadline deadline) {
    call.request(1);
    Signal<T> signal;
    try {
      signal =
          deadline == null
              ? signals.take()
              : signals.poll(deadline.timeRemaining(TimeUnit.NANOSECONDS), TimeUnit.NANOSECONDS);
    } catch (InterruptedException e) {
      throw Connection.interrupted(e);
    }
    if (signal == null) {
      throw Status.DEADLINE_EXCEEDED
          .withDescription("the server sent nothing")
          .asRuntimeException();
    }
    if (signal.end() != null && !signal.end().getStatus().isOk()) {
      throw signal.end();
    }
    return Optional.ofNullable(signal.event());
  }

  void cancel() {
    call.cancel("the stream was closed", null);
  }

  @Override
  public void onMessage(T event) {
    signals.add(new Signal<>(event, null));
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    signals.add(new Signal<>(null, status.asRuntimeException(trailers)));
  }
}
