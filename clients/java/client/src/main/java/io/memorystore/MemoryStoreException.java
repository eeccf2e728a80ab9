package io.memorystore;

import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.protobuf.StatusProto;

/** A call that failed. The message names the server's address and the cause. */
public final class MemoryStoreException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final Status.Code code;
  private final String reason;

  /** Creates an exception, for an adapter or a test double. */
  public MemoryStoreException(Status.Code code, String reason, String message) {
    super(message);
    this.code = code;
    this.reason = reason;
  }

  /** Returns the gRPC status code. */
  public Status.Code code() {
    return code;
  }

  /** Returns the server's reason, such as {@code ETAG_MISMATCH}; empty if it gave none. */
  public String reason() {
    return reason;
  }

  static MemoryStoreException of(String address, StatusRuntimeException failure) {
    var status = failure.getStatus();
    var reason = reasonOf(failure);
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
    var exception = new MemoryStoreException(status.getCode(), reason, message.toString());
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

  private static String reasonOf(StatusRuntimeException failure) {
    try {
      for (var detail : StatusProto.fromThrowable(failure).getDetailsList()) {
        if (detail.is(ErrorInfo.class)) {
          return detail.unpack(ErrorInfo.class).getReason();
        }
      }
    } catch (InvalidProtocolBufferException e) {
      failure.addSuppressed(e);
    }
    return "";
  }
}
