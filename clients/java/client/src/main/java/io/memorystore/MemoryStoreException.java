package io.memorystore;

import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Message;
import com.google.rpc.ErrorInfo;
import com.google.rpc.RetryInfo;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.protobuf.StatusProto;
import java.time.Duration;
import java.util.Optional;

/** A call that failed. The message names the server's address and the cause. */
public final class MemoryStoreException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final Status.Code code;
  private final String reason;
  private final Duration retryAfter;

  /** Creates an exception, for an adapter or a test double. */
  public MemoryStoreException(Status.Code code, String reason, String message) {
    this(code, reason, message, null);
  }

  private MemoryStoreException(
      Status.Code code, String reason, String message, Duration retryAfter) {
    super(message);
    this.code = code;
    this.reason = reason;
    this.retryAfter = retryAfter;
  }

  /** Returns the gRPC status code. */
  public Status.Code code() {
    return code;
  }

  /** Returns the server's reason, such as {@code ETAG_MISMATCH}; empty if it gave none. */
  public String reason() {
    return reason;
  }

  /** Returns how long an overloaded server asked the client to wait; empty if it did not. */
  public Optional<Duration> retryAfter() {
    return Optional.ofNullable(retryAfter);
  }

  static MemoryStoreException of(String address, StatusRuntimeException failure) {
    return of(address, failure, retryDelayOf(failure).orElse(null));
  }

  static MemoryStoreException of(
      String address, StatusRuntimeException failure, Duration retryAfter) {
    var status = failure.getStatus();
    var reason = detailOf(failure, ErrorInfo.class).map(ErrorInfo::getReason).orElse("");
    var message = new StringBuilder("MemoryStore at " + address + ": " + status.getCode());
    if (!reason.isEmpty()) {
      message.append(" (").append(reason).append(")");
    }
    if (status.getDescription() != null) {
      message.append(": ").append(status.getDescription().lines().findFirst().orElse(""));
    }
    if (status.getCause() != null) {
      message.append(": ").append(rootOf(status.getCause()));
    }
    var exception =
        new MemoryStoreException(status.getCode(), reason, message.toString(), retryAfter);
    exception.initCause(failure);
    return exception;
  }

  /** Returns the exception for a request that the client itself refuses to send. */
  static MemoryStoreException refusal(String address, Status.Code code, String reason, String why) {
    var message = "MemoryStore at %s: %s (%s): %s".formatted(address, code, reason, why);
    return new MemoryStoreException(code, reason, message);
  }

  private static Throwable rootOf(Throwable cause) {
    return cause.getCause() == null ? cause : rootOf(cause.getCause());
  }

  private static Optional<Duration> retryDelayOf(StatusRuntimeException failure) {
    if (failure.getStatus().getCode() != Status.Code.RESOURCE_EXHAUSTED) {
      return Optional.empty();
    }
    return detailOf(failure, RetryInfo.class)
        .map(RetryInfo::getRetryDelay)
        .map(delay -> Duration.ofSeconds(delay.getSeconds(), delay.getNanos()))
        .map(delay -> delay.isNegative() ? Duration.ZERO : delay);
  }

  private static <T extends Message> Optional<T> detailOf(
      StatusRuntimeException failure, Class<T> type) {
    try {
      for (var detail : StatusProto.fromThrowable(failure).getDetailsList()) {
        if (detail.is(type)) {
          return Optional.of(detail.unpack(type));
        }
      }
    } catch (InvalidProtocolBufferException e) {
      failure.addSuppressed(e);
    }
    return Optional.empty();
  }
}
