package io.memorystore.v1;

import static io.grpc.MethodDescriptor.generateFullMethodName;

/**
 * <pre>
 * A conversation store that agents in any language share.
 * Every write is atomic and is answered only once it is durable; a refused write changes nothing.
 * A write repeated with its `request_id` within an hour changes nothing and returns the first
 * call's sequences and counts, also after a restart or a deletion. A credential is sent as
 * `authorization: Bearer ...` and decides the tenant.
 * Each error carries a `google.rpc.ErrorInfo` with the domain `memorystore` and one of these reasons:
 *     INVALID_ARGUMENT      INVALID_FIELD, LIMIT_EXCEEDED, REQUEST_ID_REUSED
 *     ABORTED               ETAG_MISMATCH
 *     FAILED_PRECONDITION   OWNER_MISMATCH, OWNER_REQUIRED
 *     NOT_FOUND             CONVERSATION_NOT_FOUND, MESSAGE_NOT_FOUND
 *     ALREADY_EXISTS        CONVERSATION_EXISTS
 *     UNAUTHENTICATED       INVALID_CREDENTIAL
 *     PERMISSION_DENIED     NOT_ALLOWED
 *     RESOURCE_EXHAUSTED    STORAGE_FULL, OVERLOADED
 *     UNAVAILABLE           STORAGE_UNAVAILABLE (outcome unknown: repeat with the same `request_id`)
 * </pre>
 */
@io.grpc.stub.annotations.GrpcGenerated
public final class MemoryStoreGrpc {

  private MemoryStoreGrpc() {}

  public static final java.lang.String SERVICE_NAME = "memorystore.v1.MemoryStore";

  // Static method descriptors that strictly reflect the proto.
  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.AppendMessagesRequest,
      io.memorystore.v1.AppendMessagesResponse> getAppendMessagesMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "AppendMessages",
      requestType = io.memorystore.v1.AppendMessagesRequest.class,
      responseType = io.memorystore.v1.AppendMessagesResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.AppendMessagesRequest,
      io.memorystore.v1.AppendMessagesResponse> getAppendMessagesMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.AppendMessagesRequest, io.memorystore.v1.AppendMessagesResponse> getAppendMessagesMethod;
    if ((getAppendMessagesMethod = MemoryStoreGrpc.getAppendMessagesMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getAppendMessagesMethod = MemoryStoreGrpc.getAppendMessagesMethod) == null) {
          MemoryStoreGrpc.getAppendMessagesMethod = getAppendMessagesMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.AppendMessagesRequest, io.memorystore.v1.AppendMessagesResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "AppendMessages"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.AppendMessagesRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.AppendMessagesResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("AppendMessages"))
              .build();
        }
      }
    }
    return getAppendMessagesMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.GetWindowRequest,
      io.memorystore.v1.GetWindowResponse> getGetWindowMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "GetWindow",
      requestType = io.memorystore.v1.GetWindowRequest.class,
      responseType = io.memorystore.v1.GetWindowResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.GetWindowRequest,
      io.memorystore.v1.GetWindowResponse> getGetWindowMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.GetWindowRequest, io.memorystore.v1.GetWindowResponse> getGetWindowMethod;
    if ((getGetWindowMethod = MemoryStoreGrpc.getGetWindowMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getGetWindowMethod = MemoryStoreGrpc.getGetWindowMethod) == null) {
          MemoryStoreGrpc.getGetWindowMethod = getGetWindowMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.GetWindowRequest, io.memorystore.v1.GetWindowResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "GetWindow"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.GetWindowRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.GetWindowResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("GetWindow"))
              .build();
        }
      }
    }
    return getGetWindowMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.ListMessagesRequest,
      io.memorystore.v1.ListMessagesResponse> getListMessagesMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ListMessages",
      requestType = io.memorystore.v1.ListMessagesRequest.class,
      responseType = io.memorystore.v1.ListMessagesResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.ListMessagesRequest,
      io.memorystore.v1.ListMessagesResponse> getListMessagesMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.ListMessagesRequest, io.memorystore.v1.ListMessagesResponse> getListMessagesMethod;
    if ((getListMessagesMethod = MemoryStoreGrpc.getListMessagesMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getListMessagesMethod = MemoryStoreGrpc.getListMessagesMethod) == null) {
          MemoryStoreGrpc.getListMessagesMethod = getListMessagesMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.ListMessagesRequest, io.memorystore.v1.ListMessagesResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ListMessages"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.ListMessagesRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.ListMessagesResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("ListMessages"))
              .build();
        }
      }
    }
    return getListMessagesMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.UpdateMessageRequest,
      io.memorystore.v1.UpdateMessageResponse> getUpdateMessageMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "UpdateMessage",
      requestType = io.memorystore.v1.UpdateMessageRequest.class,
      responseType = io.memorystore.v1.UpdateMessageResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.UpdateMessageRequest,
      io.memorystore.v1.UpdateMessageResponse> getUpdateMessageMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.UpdateMessageRequest, io.memorystore.v1.UpdateMessageResponse> getUpdateMessageMethod;
    if ((getUpdateMessageMethod = MemoryStoreGrpc.getUpdateMessageMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getUpdateMessageMethod = MemoryStoreGrpc.getUpdateMessageMethod) == null) {
          MemoryStoreGrpc.getUpdateMessageMethod = getUpdateMessageMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.UpdateMessageRequest, io.memorystore.v1.UpdateMessageResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "UpdateMessage"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.UpdateMessageRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.UpdateMessageResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("UpdateMessage"))
              .build();
        }
      }
    }
    return getUpdateMessageMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.ReplaceMessagesRequest,
      io.memorystore.v1.ReplaceMessagesResponse> getReplaceMessagesMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ReplaceMessages",
      requestType = io.memorystore.v1.ReplaceMessagesRequest.class,
      responseType = io.memorystore.v1.ReplaceMessagesResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.ReplaceMessagesRequest,
      io.memorystore.v1.ReplaceMessagesResponse> getReplaceMessagesMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.ReplaceMessagesRequest, io.memorystore.v1.ReplaceMessagesResponse> getReplaceMessagesMethod;
    if ((getReplaceMessagesMethod = MemoryStoreGrpc.getReplaceMessagesMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getReplaceMessagesMethod = MemoryStoreGrpc.getReplaceMessagesMethod) == null) {
          MemoryStoreGrpc.getReplaceMessagesMethod = getReplaceMessagesMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.ReplaceMessagesRequest, io.memorystore.v1.ReplaceMessagesResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ReplaceMessages"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.ReplaceMessagesRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.ReplaceMessagesResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("ReplaceMessages"))
              .build();
        }
      }
    }
    return getReplaceMessagesMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.RemoveMessagesRequest,
      io.memorystore.v1.RemoveMessagesResponse> getRemoveMessagesMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "RemoveMessages",
      requestType = io.memorystore.v1.RemoveMessagesRequest.class,
      responseType = io.memorystore.v1.RemoveMessagesResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.RemoveMessagesRequest,
      io.memorystore.v1.RemoveMessagesResponse> getRemoveMessagesMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.RemoveMessagesRequest, io.memorystore.v1.RemoveMessagesResponse> getRemoveMessagesMethod;
    if ((getRemoveMessagesMethod = MemoryStoreGrpc.getRemoveMessagesMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getRemoveMessagesMethod = MemoryStoreGrpc.getRemoveMessagesMethod) == null) {
          MemoryStoreGrpc.getRemoveMessagesMethod = getRemoveMessagesMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.RemoveMessagesRequest, io.memorystore.v1.RemoveMessagesResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "RemoveMessages"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.RemoveMessagesRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.RemoveMessagesResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("RemoveMessages"))
              .build();
        }
      }
    }
    return getRemoveMessagesMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.SaveSummaryRequest,
      io.memorystore.v1.SaveSummaryResponse> getSaveSummaryMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "SaveSummary",
      requestType = io.memorystore.v1.SaveSummaryRequest.class,
      responseType = io.memorystore.v1.SaveSummaryResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.SaveSummaryRequest,
      io.memorystore.v1.SaveSummaryResponse> getSaveSummaryMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.SaveSummaryRequest, io.memorystore.v1.SaveSummaryResponse> getSaveSummaryMethod;
    if ((getSaveSummaryMethod = MemoryStoreGrpc.getSaveSummaryMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getSaveSummaryMethod = MemoryStoreGrpc.getSaveSummaryMethod) == null) {
          MemoryStoreGrpc.getSaveSummaryMethod = getSaveSummaryMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.SaveSummaryRequest, io.memorystore.v1.SaveSummaryResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "SaveSummary"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.SaveSummaryRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.SaveSummaryResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("SaveSummary"))
              .build();
        }
      }
    }
    return getSaveSummaryMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.GetConversationRequest,
      io.memorystore.v1.GetConversationResponse> getGetConversationMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "GetConversation",
      requestType = io.memorystore.v1.GetConversationRequest.class,
      responseType = io.memorystore.v1.GetConversationResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.GetConversationRequest,
      io.memorystore.v1.GetConversationResponse> getGetConversationMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.GetConversationRequest, io.memorystore.v1.GetConversationResponse> getGetConversationMethod;
    if ((getGetConversationMethod = MemoryStoreGrpc.getGetConversationMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getGetConversationMethod = MemoryStoreGrpc.getGetConversationMethod) == null) {
          MemoryStoreGrpc.getGetConversationMethod = getGetConversationMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.GetConversationRequest, io.memorystore.v1.GetConversationResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "GetConversation"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.GetConversationRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.GetConversationResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("GetConversation"))
              .build();
        }
      }
    }
    return getGetConversationMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.UpdateConversationRequest,
      io.memorystore.v1.UpdateConversationResponse> getUpdateConversationMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "UpdateConversation",
      requestType = io.memorystore.v1.UpdateConversationRequest.class,
      responseType = io.memorystore.v1.UpdateConversationResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.UpdateConversationRequest,
      io.memorystore.v1.UpdateConversationResponse> getUpdateConversationMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.UpdateConversationRequest, io.memorystore.v1.UpdateConversationResponse> getUpdateConversationMethod;
    if ((getUpdateConversationMethod = MemoryStoreGrpc.getUpdateConversationMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getUpdateConversationMethod = MemoryStoreGrpc.getUpdateConversationMethod) == null) {
          MemoryStoreGrpc.getUpdateConversationMethod = getUpdateConversationMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.UpdateConversationRequest, io.memorystore.v1.UpdateConversationResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "UpdateConversation"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.UpdateConversationRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.UpdateConversationResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("UpdateConversation"))
              .build();
        }
      }
    }
    return getUpdateConversationMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.DeleteConversationRequest,
      io.memorystore.v1.DeleteConversationResponse> getDeleteConversationMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "DeleteConversation",
      requestType = io.memorystore.v1.DeleteConversationRequest.class,
      responseType = io.memorystore.v1.DeleteConversationResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.DeleteConversationRequest,
      io.memorystore.v1.DeleteConversationResponse> getDeleteConversationMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.DeleteConversationRequest, io.memorystore.v1.DeleteConversationResponse> getDeleteConversationMethod;
    if ((getDeleteConversationMethod = MemoryStoreGrpc.getDeleteConversationMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getDeleteConversationMethod = MemoryStoreGrpc.getDeleteConversationMethod) == null) {
          MemoryStoreGrpc.getDeleteConversationMethod = getDeleteConversationMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.DeleteConversationRequest, io.memorystore.v1.DeleteConversationResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "DeleteConversation"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.DeleteConversationRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.DeleteConversationResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("DeleteConversation"))
              .build();
        }
      }
    }
    return getDeleteConversationMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.ForkConversationRequest,
      io.memorystore.v1.ForkConversationResponse> getForkConversationMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ForkConversation",
      requestType = io.memorystore.v1.ForkConversationRequest.class,
      responseType = io.memorystore.v1.ForkConversationResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.ForkConversationRequest,
      io.memorystore.v1.ForkConversationResponse> getForkConversationMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.ForkConversationRequest, io.memorystore.v1.ForkConversationResponse> getForkConversationMethod;
    if ((getForkConversationMethod = MemoryStoreGrpc.getForkConversationMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getForkConversationMethod = MemoryStoreGrpc.getForkConversationMethod) == null) {
          MemoryStoreGrpc.getForkConversationMethod = getForkConversationMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.ForkConversationRequest, io.memorystore.v1.ForkConversationResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ForkConversation"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.ForkConversationRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.ForkConversationResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("ForkConversation"))
              .build();
        }
      }
    }
    return getForkConversationMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.WatchConversationRequest,
      io.memorystore.v1.WatchConversationResponse> getWatchConversationMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "WatchConversation",
      requestType = io.memorystore.v1.WatchConversationRequest.class,
      responseType = io.memorystore.v1.WatchConversationResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.WatchConversationRequest,
      io.memorystore.v1.WatchConversationResponse> getWatchConversationMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.WatchConversationRequest, io.memorystore.v1.WatchConversationResponse> getWatchConversationMethod;
    if ((getWatchConversationMethod = MemoryStoreGrpc.getWatchConversationMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getWatchConversationMethod = MemoryStoreGrpc.getWatchConversationMethod) == null) {
          MemoryStoreGrpc.getWatchConversationMethod = getWatchConversationMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.WatchConversationRequest, io.memorystore.v1.WatchConversationResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "WatchConversation"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.WatchConversationRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.WatchConversationResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("WatchConversation"))
              .build();
        }
      }
    }
    return getWatchConversationMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.ListConversationsRequest,
      io.memorystore.v1.ListConversationsResponse> getListConversationsMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ListConversations",
      requestType = io.memorystore.v1.ListConversationsRequest.class,
      responseType = io.memorystore.v1.ListConversationsResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.ListConversationsRequest,
      io.memorystore.v1.ListConversationsResponse> getListConversationsMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.ListConversationsRequest, io.memorystore.v1.ListConversationsResponse> getListConversationsMethod;
    if ((getListConversationsMethod = MemoryStoreGrpc.getListConversationsMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getListConversationsMethod = MemoryStoreGrpc.getListConversationsMethod) == null) {
          MemoryStoreGrpc.getListConversationsMethod = getListConversationsMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.ListConversationsRequest, io.memorystore.v1.ListConversationsResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ListConversations"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.ListConversationsRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.ListConversationsResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("ListConversations"))
              .build();
        }
      }
    }
    return getListConversationsMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.SearchMessagesRequest,
      io.memorystore.v1.SearchMessagesResponse> getSearchMessagesMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "SearchMessages",
      requestType = io.memorystore.v1.SearchMessagesRequest.class,
      responseType = io.memorystore.v1.SearchMessagesResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.SearchMessagesRequest,
      io.memorystore.v1.SearchMessagesResponse> getSearchMessagesMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.SearchMessagesRequest, io.memorystore.v1.SearchMessagesResponse> getSearchMessagesMethod;
    if ((getSearchMessagesMethod = MemoryStoreGrpc.getSearchMessagesMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getSearchMessagesMethod = MemoryStoreGrpc.getSearchMessagesMethod) == null) {
          MemoryStoreGrpc.getSearchMessagesMethod = getSearchMessagesMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.SearchMessagesRequest, io.memorystore.v1.SearchMessagesResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "SearchMessages"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.SearchMessagesRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.SearchMessagesResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("SearchMessages"))
              .build();
        }
      }
    }
    return getSearchMessagesMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.ExportOwnerRequest,
      io.memorystore.v1.ExportOwnerResponse> getExportOwnerMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ExportOwner",
      requestType = io.memorystore.v1.ExportOwnerRequest.class,
      responseType = io.memorystore.v1.ExportOwnerResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.ExportOwnerRequest,
      io.memorystore.v1.ExportOwnerResponse> getExportOwnerMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.ExportOwnerRequest, io.memorystore.v1.ExportOwnerResponse> getExportOwnerMethod;
    if ((getExportOwnerMethod = MemoryStoreGrpc.getExportOwnerMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getExportOwnerMethod = MemoryStoreGrpc.getExportOwnerMethod) == null) {
          MemoryStoreGrpc.getExportOwnerMethod = getExportOwnerMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.ExportOwnerRequest, io.memorystore.v1.ExportOwnerResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ExportOwner"))
              .setSafe(true)
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.ExportOwnerRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.ExportOwnerResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("ExportOwner"))
              .build();
        }
      }
    }
    return getExportOwnerMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.memorystore.v1.EraseOwnerRequest,
      io.memorystore.v1.EraseOwnerResponse> getEraseOwnerMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "EraseOwner",
      requestType = io.memorystore.v1.EraseOwnerRequest.class,
      responseType = io.memorystore.v1.EraseOwnerResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.memorystore.v1.EraseOwnerRequest,
      io.memorystore.v1.EraseOwnerResponse> getEraseOwnerMethod() {
    io.grpc.MethodDescriptor<io.memorystore.v1.EraseOwnerRequest, io.memorystore.v1.EraseOwnerResponse> getEraseOwnerMethod;
    if ((getEraseOwnerMethod = MemoryStoreGrpc.getEraseOwnerMethod) == null) {
      synchronized (MemoryStoreGrpc.class) {
        if ((getEraseOwnerMethod = MemoryStoreGrpc.getEraseOwnerMethod) == null) {
          MemoryStoreGrpc.getEraseOwnerMethod = getEraseOwnerMethod =
              io.grpc.MethodDescriptor.<io.memorystore.v1.EraseOwnerRequest, io.memorystore.v1.EraseOwnerResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "EraseOwner"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.EraseOwnerRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.memorystore.v1.EraseOwnerResponse.getDefaultInstance()))
              .setSchemaDescriptor(new MemoryStoreMethodDescriptorSupplier("EraseOwner"))
              .build();
        }
      }
    }
    return getEraseOwnerMethod;
  }

  /**
   * Creates a new async stub that supports all call types for the service
   */
  public static MemoryStoreStub newStub(io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<MemoryStoreStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<MemoryStoreStub>() {
        @java.lang.Override
        public MemoryStoreStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new MemoryStoreStub(channel, callOptions);
        }
      };
    return MemoryStoreStub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports all types of calls on the service
   */
  public static MemoryStoreBlockingV2Stub newBlockingV2Stub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<MemoryStoreBlockingV2Stub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<MemoryStoreBlockingV2Stub>() {
        @java.lang.Override
        public MemoryStoreBlockingV2Stub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new MemoryStoreBlockingV2Stub(channel, callOptions);
        }
      };
    return MemoryStoreBlockingV2Stub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports unary and streaming output calls on the service
   */
  public static MemoryStoreBlockingStub newBlockingStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<MemoryStoreBlockingStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<MemoryStoreBlockingStub>() {
        @java.lang.Override
        public MemoryStoreBlockingStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new MemoryStoreBlockingStub(channel, callOptions);
        }
      };
    return MemoryStoreBlockingStub.newStub(factory, channel);
  }

  /**
   * Creates a new ListenableFuture-style stub that supports unary calls on the service
   */
  public static MemoryStoreFutureStub newFutureStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<MemoryStoreFutureStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<MemoryStoreFutureStub>() {
        @java.lang.Override
        public MemoryStoreFutureStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new MemoryStoreFutureStub(channel, callOptions);
        }
      };
    return MemoryStoreFutureStub.newStub(factory, channel);
  }

  /**
   * <pre>
   * A conversation store that agents in any language share.
   * Every write is atomic and is answered only once it is durable; a refused write changes nothing.
   * A write repeated with its `request_id` within an hour changes nothing and returns the first
   * call's sequences and counts, also after a restart or a deletion. A credential is sent as
   * `authorization: Bearer ...` and decides the tenant.
   * Each error carries a `google.rpc.ErrorInfo` with the domain `memorystore` and one of these reasons:
   *     INVALID_ARGUMENT      INVALID_FIELD, LIMIT_EXCEEDED, REQUEST_ID_REUSED
   *     ABORTED               ETAG_MISMATCH
   *     FAILED_PRECONDITION   OWNER_MISMATCH, OWNER_REQUIRED
   *     NOT_FOUND             CONVERSATION_NOT_FOUND, MESSAGE_NOT_FOUND
   *     ALREADY_EXISTS        CONVERSATION_EXISTS
   *     UNAUTHENTICATED       INVALID_CREDENTIAL
   *     PERMISSION_DENIED     NOT_ALLOWED
   *     RESOURCE_EXHAUSTED    STORAGE_FULL, OVERLOADED
   *     UNAVAILABLE           STORAGE_UNAVAILABLE (outcome unknown: repeat with the same `request_id`)
   * </pre>
   */
  public interface AsyncService {

    /**
     * <pre>
     * Adds messages to the end of the log, creating the conversation if need be.
     * </pre>
     */
    default void appendMessages(io.memorystore.v1.AppendMessagesRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.AppendMessagesResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getAppendMessagesMethod(), responseObserver);
    }

    /**
     * <pre>
     * Returns what to send to the model. It changes nothing.
     * </pre>
     */
    default void getWindow(io.memorystore.v1.GetWindowRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.GetWindowResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getGetWindowMethod(), responseObserver);
    }

    /**
     * <pre>
     * Pages through the raw log: never trimmed, repaired or summarised.
     * </pre>
     */
    default void listMessages(io.memorystore.v1.ListMessagesRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.ListMessagesResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getListMessagesMethod(), responseObserver);
    }

    /**
     * <pre>
     * Edits or redacts one message in place, keeping its sequence and time.
     * </pre>
     */
    default void updateMessage(io.memorystore.v1.UpdateMessageRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.UpdateMessageResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getUpdateMessageMethod(), responseObserver);
    }

    /**
     * <pre>
     * Replaces the whole content, or all that follows a sequence.
     * </pre>
     */
    default void replaceMessages(io.memorystore.v1.ReplaceMessagesRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.ReplaceMessagesResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getReplaceMessagesMethod(), responseObserver);
    }

    /**
     * <pre>
     * Removes messages, or empties a slot. The conversation stays.
     * </pre>
     */
    default void removeMessages(io.memorystore.v1.RemoveMessagesRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.RemoveMessagesResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getRemoveMessagesMethod(), responseObserver);
    }

    /**
     * <pre>
     * Stores a summary that stands for the older log in windows. The log keeps its messages.
     * </pre>
     */
    default void saveSummary(io.memorystore.v1.SaveSummaryRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.SaveSummaryResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getSaveSummaryMethod(), responseObserver);
    }

    /**
     * <pre>
     * Returns a conversation's state, without messages.
     * </pre>
     */
    default void getConversation(io.memorystore.v1.GetConversationRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.GetConversationResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getGetConversationMethod(), responseObserver);
    }

    /**
     * <pre>
     * Changes owner, title, metadata or settings, creating the conversation if need be.
     * </pre>
     */
    default void updateConversation(io.memorystore.v1.UpdateConversationRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.UpdateConversationResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getUpdateConversationMethod(), responseObserver);
    }

    /**
     * <pre>
     * Deletes a conversation with all that it holds. Its id can be used again at once.
     * </pre>
     */
    default void deleteConversation(io.memorystore.v1.DeleteConversationRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.DeleteConversationResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getDeleteConversationMethod(), responseObserver);
    }

    /**
     * <pre>
     * Copies a conversation's settings, owner, slots and log to a new id, sequences included.
     * </pre>
     */
    default void forkConversation(io.memorystore.v1.ForkConversationRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.ForkConversationResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getForkConversationMethod(), responseObserver);
    }

    /**
     * <pre>
     * Keeps a follower's copy equal to the stored conversation. For each event: drop the copy if
     * `is_snapshot`, add `messages`, drop those before `first_sequence` (all, if `message_count` is
     * 0), and take both slots as given.
     * </pre>
     */
    default void watchConversation(io.memorystore.v1.WatchConversationRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.WatchConversationResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getWatchConversationMethod(), responseObserver);
    }

    /**
     * <pre>
     * Pages through conversations, newest `last_message_time` first. One that is written to during
     * paging may be missed, never repeated.
     * </pre>
     */
    default void listConversations(io.memorystore.v1.ListConversationsRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.ListConversationsResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getListConversationsMethod(), responseObserver);
    }

    /**
     * <pre>
     * Finds log messages by the words in their text, tool arguments and results, newest written
     * first. It sees every acknowledged write.
     * </pre>
     */
    default void searchMessages(io.memorystore.v1.SearchMessagesRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.SearchMessagesResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getSearchMessagesMethod(), responseObserver);
    }

    /**
     * <pre>
     * Streams every live conversation of an owner, empty ones included.
     * </pre>
     */
    default void exportOwner(io.memorystore.v1.ExportOwnerRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.ExportOwnerResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getExportOwnerMethod(), responseObserver);
    }

    /**
     * <pre>
     * Removes every conversation that an owner has, expired ones too, with all that derives from
     * them. It answers once the data is gone. If it is interrupted, repeat it.
     * </pre>
     */
    default void eraseOwner(io.memorystore.v1.EraseOwnerRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.EraseOwnerResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getEraseOwnerMethod(), responseObserver);
    }
  }

  /**
   * Base class for the server implementation of the service MemoryStore.
   * <pre>
   * A conversation store that agents in any language share.
   * Every write is atomic and is answered only once it is durable; a refused write changes nothing.
   * A write repeated with its `request_id` within an hour changes nothing and returns the first
   * call's sequences and counts, also after a restart or a deletion. A credential is sent as
   * `authorization: Bearer ...` and decides the tenant.
   * Each error carries a `google.rpc.ErrorInfo` with the domain `memorystore` and one of these reasons:
   *     INVALID_ARGUMENT      INVALID_FIELD, LIMIT_EXCEEDED, REQUEST_ID_REUSED
   *     ABORTED               ETAG_MISMATCH
   *     FAILED_PRECONDITION   OWNER_MISMATCH, OWNER_REQUIRED
   *     NOT_FOUND             CONVERSATION_NOT_FOUND, MESSAGE_NOT_FOUND
   *     ALREADY_EXISTS        CONVERSATION_EXISTS
   *     UNAUTHENTICATED       INVALID_CREDENTIAL
   *     PERMISSION_DENIED     NOT_ALLOWED
   *     RESOURCE_EXHAUSTED    STORAGE_FULL, OVERLOADED
   *     UNAVAILABLE           STORAGE_UNAVAILABLE (outcome unknown: repeat with the same `request_id`)
   * </pre>
   */
  public static abstract class MemoryStoreImplBase
      implements io.grpc.BindableService, AsyncService {

    @java.lang.Override public final io.grpc.ServerServiceDefinition bindService() {
      return MemoryStoreGrpc.bindService(this);
    }
  }

  /**
   * A stub to allow clients to do asynchronous rpc calls to service MemoryStore.
   * <pre>
   * A conversation store that agents in any language share.
   * Every write is atomic and is answered only once it is durable; a refused write changes nothing.
   * A write repeated with its `request_id` within an hour changes nothing and returns the first
   * call's sequences and counts, also after a restart or a deletion. A credential is sent as
   * `authorization: Bearer ...` and decides the tenant.
   * Each error carries a `google.rpc.ErrorInfo` with the domain `memorystore` and one of these reasons:
   *     INVALID_ARGUMENT      INVALID_FIELD, LIMIT_EXCEEDED, REQUEST_ID_REUSED
   *     ABORTED               ETAG_MISMATCH
   *     FAILED_PRECONDITION   OWNER_MISMATCH, OWNER_REQUIRED
   *     NOT_FOUND             CONVERSATION_NOT_FOUND, MESSAGE_NOT_FOUND
   *     ALREADY_EXISTS        CONVERSATION_EXISTS
   *     UNAUTHENTICATED       INVALID_CREDENTIAL
   *     PERMISSION_DENIED     NOT_ALLOWED
   *     RESOURCE_EXHAUSTED    STORAGE_FULL, OVERLOADED
   *     UNAVAILABLE           STORAGE_UNAVAILABLE (outcome unknown: repeat with the same `request_id`)
   * </pre>
   */
  public static final class MemoryStoreStub
      extends io.grpc.stub.AbstractAsyncStub<MemoryStoreStub> {
    private MemoryStoreStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected MemoryStoreStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new MemoryStoreStub(channel, callOptions);
    }

    /**
     * <pre>
     * Adds messages to the end of the log, creating the conversation if need be.
     * </pre>
     */
    public void appendMessages(io.memorystore.v1.AppendMessagesRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.AppendMessagesResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getAppendMessagesMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Returns what to send to the model. It changes nothing.
     * </pre>
     */
    public void getWindow(io.memorystore.v1.GetWindowRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.GetWindowResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getGetWindowMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Pages through the raw log: never trimmed, repaired or summarised.
     * </pre>
     */
    public void listMessages(io.memorystore.v1.ListMessagesRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.ListMessagesResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getListMessagesMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Edits or redacts one message in place, keeping its sequence and time.
     * </pre>
     */
    public void updateMessage(io.memorystore.v1.UpdateMessageRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.UpdateMessageResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getUpdateMessageMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Replaces the whole content, or all that follows a sequence.
     * </pre>
     */
    public void replaceMessages(io.memorystore.v1.ReplaceMessagesRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.ReplaceMessagesResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getReplaceMessagesMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Removes messages, or empties a slot. The conversation stays.
     * </pre>
     */
    public void removeMessages(io.memorystore.v1.RemoveMessagesRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.RemoveMessagesResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getRemoveMessagesMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Stores a summary that stands for the older log in windows. The log keeps its messages.
     * </pre>
     */
    public void saveSummary(io.memorystore.v1.SaveSummaryRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.SaveSummaryResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getSaveSummaryMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Returns a conversation's state, without messages.
     * </pre>
     */
    public void getConversation(io.memorystore.v1.GetConversationRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.GetConversationResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getGetConversationMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Changes owner, title, metadata or settings, creating the conversation if need be.
     * </pre>
     */
    public void updateConversation(io.memorystore.v1.UpdateConversationRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.UpdateConversationResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getUpdateConversationMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Deletes a conversation with all that it holds. Its id can be used again at once.
     * </pre>
     */
    public void deleteConversation(io.memorystore.v1.DeleteConversationRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.DeleteConversationResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getDeleteConversationMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Copies a conversation's settings, owner, slots and log to a new id, sequences included.
     * </pre>
     */
    public void forkConversation(io.memorystore.v1.ForkConversationRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.ForkConversationResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getForkConversationMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Keeps a follower's copy equal to the stored conversation. For each event: drop the copy if
     * `is_snapshot`, add `messages`, drop those before `first_sequence` (all, if `message_count` is
     * 0), and take both slots as given.
     * </pre>
     */
    public void watchConversation(io.memorystore.v1.WatchConversationRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.WatchConversationResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getWatchConversationMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Pages through conversations, newest `last_message_time` first. One that is written to during
     * paging may be missed, never repeated.
     * </pre>
     */
    public void listConversations(io.memorystore.v1.ListConversationsRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.ListConversationsResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getListConversationsMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Finds log messages by the words in their text, tool arguments and results, newest written
     * first. It sees every acknowledged write.
     * </pre>
     */
    public void searchMessages(io.memorystore.v1.SearchMessagesRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.SearchMessagesResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getSearchMessagesMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Streams every live conversation of an owner, empty ones included.
     * </pre>
     */
    public void exportOwner(io.memorystore.v1.ExportOwnerRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.ExportOwnerResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getExportOwnerMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Removes every conversation that an owner has, expired ones too, with all that derives from
     * them. It answers once the data is gone. If it is interrupted, repeat it.
     * </pre>
     */
    public void eraseOwner(io.memorystore.v1.EraseOwnerRequest request,
        io.grpc.stub.StreamObserver<io.memorystore.v1.EraseOwnerResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getEraseOwnerMethod(), getCallOptions()), request, responseObserver);
    }
  }

  /**
   * A stub to allow clients to do synchronous rpc calls to service MemoryStore.
   * <pre>
   * A conversation store that agents in any language share.
   * Every write is atomic and is answered only once it is durable; a refused write changes nothing.
   * A write repeated with its `request_id` within an hour changes nothing and returns the first
   * call's sequences and counts, also after a restart or a deletion. A credential is sent as
   * `authorization: Bearer ...` and decides the tenant.
   * Each error carries a `google.rpc.ErrorInfo` with the domain `memorystore` and one of these reasons:
   *     INVALID_ARGUMENT      INVALID_FIELD, LIMIT_EXCEEDED, REQUEST_ID_REUSED
   *     ABORTED               ETAG_MISMATCH
   *     FAILED_PRECONDITION   OWNER_MISMATCH, OWNER_REQUIRED
   *     NOT_FOUND             CONVERSATION_NOT_FOUND, MESSAGE_NOT_FOUND
   *     ALREADY_EXISTS        CONVERSATION_EXISTS
   *     UNAUTHENTICATED       INVALID_CREDENTIAL
   *     PERMISSION_DENIED     NOT_ALLOWED
   *     RESOURCE_EXHAUSTED    STORAGE_FULL, OVERLOADED
   *     UNAVAILABLE           STORAGE_UNAVAILABLE (outcome unknown: repeat with the same `request_id`)
   * </pre>
   */
  public static final class MemoryStoreBlockingV2Stub
      extends io.grpc.stub.AbstractBlockingStub<MemoryStoreBlockingV2Stub> {
    private MemoryStoreBlockingV2Stub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected MemoryStoreBlockingV2Stub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new MemoryStoreBlockingV2Stub(channel, callOptions);
    }

    /**
     * <pre>
     * Adds messages to the end of the log, creating the conversation if need be.
     * </pre>
     */
    public io.memorystore.v1.AppendMessagesResponse appendMessages(io.memorystore.v1.AppendMessagesRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getAppendMessagesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Returns what to send to the model. It changes nothing.
     * </pre>
     */
    public io.memorystore.v1.GetWindowResponse getWindow(io.memorystore.v1.GetWindowRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getGetWindowMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Pages through the raw log: never trimmed, repaired or summarised.
     * </pre>
     */
    public io.memorystore.v1.ListMessagesResponse listMessages(io.memorystore.v1.ListMessagesRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getListMessagesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Edits or redacts one message in place, keeping its sequence and time.
     * </pre>
     */
    public io.memorystore.v1.UpdateMessageResponse updateMessage(io.memorystore.v1.UpdateMessageRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getUpdateMessageMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Replaces the whole content, or all that follows a sequence.
     * </pre>
     */
    public io.memorystore.v1.ReplaceMessagesResponse replaceMessages(io.memorystore.v1.ReplaceMessagesRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getReplaceMessagesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Removes messages, or empties a slot. The conversation stays.
     * </pre>
     */
    public io.memorystore.v1.RemoveMessagesResponse removeMessages(io.memorystore.v1.RemoveMessagesRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getRemoveMessagesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Stores a summary that stands for the older log in windows. The log keeps its messages.
     * </pre>
     */
    public io.memorystore.v1.SaveSummaryResponse saveSummary(io.memorystore.v1.SaveSummaryRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getSaveSummaryMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Returns a conversation's state, without messages.
     * </pre>
     */
    public io.memorystore.v1.GetConversationResponse getConversation(io.memorystore.v1.GetConversationRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getGetConversationMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Changes owner, title, metadata or settings, creating the conversation if need be.
     * </pre>
     */
    public io.memorystore.v1.UpdateConversationResponse updateConversation(io.memorystore.v1.UpdateConversationRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getUpdateConversationMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Deletes a conversation with all that it holds. Its id can be used again at once.
     * </pre>
     */
    public io.memorystore.v1.DeleteConversationResponse deleteConversation(io.memorystore.v1.DeleteConversationRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getDeleteConversationMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Copies a conversation's settings, owner, slots and log to a new id, sequences included.
     * </pre>
     */
    public io.memorystore.v1.ForkConversationResponse forkConversation(io.memorystore.v1.ForkConversationRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getForkConversationMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Keeps a follower's copy equal to the stored conversation. For each event: drop the copy if
     * `is_snapshot`, add `messages`, drop those before `first_sequence` (all, if `message_count` is
     * 0), and take both slots as given.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, io.memorystore.v1.WatchConversationResponse>
        watchConversation(io.memorystore.v1.WatchConversationRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getWatchConversationMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Pages through conversations, newest `last_message_time` first. One that is written to during
     * paging may be missed, never repeated.
     * </pre>
     */
    public io.memorystore.v1.ListConversationsResponse listConversations(io.memorystore.v1.ListConversationsRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getListConversationsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Finds log messages by the words in their text, tool arguments and results, newest written
     * first. It sees every acknowledged write.
     * </pre>
     */
    public io.memorystore.v1.SearchMessagesResponse searchMessages(io.memorystore.v1.SearchMessagesRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getSearchMessagesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Streams every live conversation of an owner, empty ones included.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, io.memorystore.v1.ExportOwnerResponse>
        exportOwner(io.memorystore.v1.ExportOwnerRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getExportOwnerMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Removes every conversation that an owner has, expired ones too, with all that derives from
     * them. It answers once the data is gone. If it is interrupted, repeat it.
     * </pre>
     */
    public io.memorystore.v1.EraseOwnerResponse eraseOwner(io.memorystore.v1.EraseOwnerRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getEraseOwnerMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do limited synchronous rpc calls to service MemoryStore.
   * <pre>
   * A conversation store that agents in any language share.
   * Every write is atomic and is answered only once it is durable; a refused write changes nothing.
   * A write repeated with its `request_id` within an hour changes nothing and returns the first
   * call's sequences and counts, also after a restart or a deletion. A credential is sent as
   * `authorization: Bearer ...` and decides the tenant.
   * Each error carries a `google.rpc.ErrorInfo` with the domain `memorystore` and one of these reasons:
   *     INVALID_ARGUMENT      INVALID_FIELD, LIMIT_EXCEEDED, REQUEST_ID_REUSED
   *     ABORTED               ETAG_MISMATCH
   *     FAILED_PRECONDITION   OWNER_MISMATCH, OWNER_REQUIRED
   *     NOT_FOUND             CONVERSATION_NOT_FOUND, MESSAGE_NOT_FOUND
   *     ALREADY_EXISTS        CONVERSATION_EXISTS
   *     UNAUTHENTICATED       INVALID_CREDENTIAL
   *     PERMISSION_DENIED     NOT_ALLOWED
   *     RESOURCE_EXHAUSTED    STORAGE_FULL, OVERLOADED
   *     UNAVAILABLE           STORAGE_UNAVAILABLE (outcome unknown: repeat with the same `request_id`)
   * </pre>
   */
  public static final class MemoryStoreBlockingStub
      extends io.grpc.stub.AbstractBlockingStub<MemoryStoreBlockingStub> {
    private MemoryStoreBlockingStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected MemoryStoreBlockingStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new MemoryStoreBlockingStub(channel, callOptions);
    }

    /**
     * <pre>
     * Adds messages to the end of the log, creating the conversation if need be.
     * </pre>
     */
    public io.memorystore.v1.AppendMessagesResponse appendMessages(io.memorystore.v1.AppendMessagesRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getAppendMessagesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Returns what to send to the model. It changes nothing.
     * </pre>
     */
    public io.memorystore.v1.GetWindowResponse getWindow(io.memorystore.v1.GetWindowRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getGetWindowMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Pages through the raw log: never trimmed, repaired or summarised.
     * </pre>
     */
    public io.memorystore.v1.ListMessagesResponse listMessages(io.memorystore.v1.ListMessagesRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getListMessagesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Edits or redacts one message in place, keeping its sequence and time.
     * </pre>
     */
    public io.memorystore.v1.UpdateMessageResponse updateMessage(io.memorystore.v1.UpdateMessageRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getUpdateMessageMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Replaces the whole content, or all that follows a sequence.
     * </pre>
     */
    public io.memorystore.v1.ReplaceMessagesResponse replaceMessages(io.memorystore.v1.ReplaceMessagesRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getReplaceMessagesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Removes messages, or empties a slot. The conversation stays.
     * </pre>
     */
    public io.memorystore.v1.RemoveMessagesResponse removeMessages(io.memorystore.v1.RemoveMessagesRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getRemoveMessagesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Stores a summary that stands for the older log in windows. The log keeps its messages.
     * </pre>
     */
    public io.memorystore.v1.SaveSummaryResponse saveSummary(io.memorystore.v1.SaveSummaryRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getSaveSummaryMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Returns a conversation's state, without messages.
     * </pre>
     */
    public io.memorystore.v1.GetConversationResponse getConversation(io.memorystore.v1.GetConversationRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getGetConversationMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Changes owner, title, metadata or settings, creating the conversation if need be.
     * </pre>
     */
    public io.memorystore.v1.UpdateConversationResponse updateConversation(io.memorystore.v1.UpdateConversationRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getUpdateConversationMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Deletes a conversation with all that it holds. Its id can be used again at once.
     * </pre>
     */
    public io.memorystore.v1.DeleteConversationResponse deleteConversation(io.memorystore.v1.DeleteConversationRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getDeleteConversationMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Copies a conversation's settings, owner, slots and log to a new id, sequences included.
     * </pre>
     */
    public io.memorystore.v1.ForkConversationResponse forkConversation(io.memorystore.v1.ForkConversationRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getForkConversationMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Keeps a follower's copy equal to the stored conversation. For each event: drop the copy if
     * `is_snapshot`, add `messages`, drop those before `first_sequence` (all, if `message_count` is
     * 0), and take both slots as given.
     * </pre>
     */
    public java.util.Iterator<io.memorystore.v1.WatchConversationResponse> watchConversation(
        io.memorystore.v1.WatchConversationRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getWatchConversationMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Pages through conversations, newest `last_message_time` first. One that is written to during
     * paging may be missed, never repeated.
     * </pre>
     */
    public io.memorystore.v1.ListConversationsResponse listConversations(io.memorystore.v1.ListConversationsRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getListConversationsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Finds log messages by the words in their text, tool arguments and results, newest written
     * first. It sees every acknowledged write.
     * </pre>
     */
    public io.memorystore.v1.SearchMessagesResponse searchMessages(io.memorystore.v1.SearchMessagesRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getSearchMessagesMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Streams every live conversation of an owner, empty ones included.
     * </pre>
     */
    public java.util.Iterator<io.memorystore.v1.ExportOwnerResponse> exportOwner(
        io.memorystore.v1.ExportOwnerRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getExportOwnerMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Removes every conversation that an owner has, expired ones too, with all that derives from
     * them. It answers once the data is gone. If it is interrupted, repeat it.
     * </pre>
     */
    public io.memorystore.v1.EraseOwnerResponse eraseOwner(io.memorystore.v1.EraseOwnerRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getEraseOwnerMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do ListenableFuture-style rpc calls to service MemoryStore.
   * <pre>
   * A conversation store that agents in any language share.
   * Every write is atomic and is answered only once it is durable; a refused write changes nothing.
   * A write repeated with its `request_id` within an hour changes nothing and returns the first
   * call's sequences and counts, also after a restart or a deletion. A credential is sent as
   * `authorization: Bearer ...` and decides the tenant.
   * Each error carries a `google.rpc.ErrorInfo` with the domain `memorystore` and one of these reasons:
   *     INVALID_ARGUMENT      INVALID_FIELD, LIMIT_EXCEEDED, REQUEST_ID_REUSED
   *     ABORTED               ETAG_MISMATCH
   *     FAILED_PRECONDITION   OWNER_MISMATCH, OWNER_REQUIRED
   *     NOT_FOUND             CONVERSATION_NOT_FOUND, MESSAGE_NOT_FOUND
   *     ALREADY_EXISTS        CONVERSATION_EXISTS
   *     UNAUTHENTICATED       INVALID_CREDENTIAL
   *     PERMISSION_DENIED     NOT_ALLOWED
   *     RESOURCE_EXHAUSTED    STORAGE_FULL, OVERLOADED
   *     UNAVAILABLE           STORAGE_UNAVAILABLE (outcome unknown: repeat with the same `request_id`)
   * </pre>
   */
  public static final class MemoryStoreFutureStub
      extends io.grpc.stub.AbstractFutureStub<MemoryStoreFutureStub> {
    private MemoryStoreFutureStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected MemoryStoreFutureStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new MemoryStoreFutureStub(channel, callOptions);
    }

    /**
     * <pre>
     * Adds messages to the end of the log, creating the conversation if need be.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.AppendMessagesResponse> appendMessages(
        io.memorystore.v1.AppendMessagesRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getAppendMessagesMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Returns what to send to the model. It changes nothing.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.GetWindowResponse> getWindow(
        io.memorystore.v1.GetWindowRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getGetWindowMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Pages through the raw log: never trimmed, repaired or summarised.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.ListMessagesResponse> listMessages(
        io.memorystore.v1.ListMessagesRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getListMessagesMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Edits or redacts one message in place, keeping its sequence and time.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.UpdateMessageResponse> updateMessage(
        io.memorystore.v1.UpdateMessageRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getUpdateMessageMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Replaces the whole content, or all that follows a sequence.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.ReplaceMessagesResponse> replaceMessages(
        io.memorystore.v1.ReplaceMessagesRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getReplaceMessagesMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Removes messages, or empties a slot. The conversation stays.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.RemoveMessagesResponse> removeMessages(
        io.memorystore.v1.RemoveMessagesRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getRemoveMessagesMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Stores a summary that stands for the older log in windows. The log keeps its messages.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.SaveSummaryResponse> saveSummary(
        io.memorystore.v1.SaveSummaryRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getSaveSummaryMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Returns a conversation's state, without messages.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.GetConversationResponse> getConversation(
        io.memorystore.v1.GetConversationRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getGetConversationMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Changes owner, title, metadata or settings, creating the conversation if need be.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.UpdateConversationResponse> updateConversation(
        io.memorystore.v1.UpdateConversationRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getUpdateConversationMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Deletes a conversation with all that it holds. Its id can be used again at once.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.DeleteConversationResponse> deleteConversation(
        io.memorystore.v1.DeleteConversationRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getDeleteConversationMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Copies a conversation's settings, owner, slots and log to a new id, sequences included.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.ForkConversationResponse> forkConversation(
        io.memorystore.v1.ForkConversationRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getForkConversationMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Pages through conversations, newest `last_message_time` first. One that is written to during
     * paging may be missed, never repeated.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.ListConversationsResponse> listConversations(
        io.memorystore.v1.ListConversationsRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getListConversationsMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Finds log messages by the words in their text, tool arguments and results, newest written
     * first. It sees every acknowledged write.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.SearchMessagesResponse> searchMessages(
        io.memorystore.v1.SearchMessagesRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getSearchMessagesMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Removes every conversation that an owner has, expired ones too, with all that derives from
     * them. It answers once the data is gone. If it is interrupted, repeat it.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.memorystore.v1.EraseOwnerResponse> eraseOwner(
        io.memorystore.v1.EraseOwnerRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getEraseOwnerMethod(), getCallOptions()), request);
    }
  }

  private static final int METHODID_APPEND_MESSAGES = 0;
  private static final int METHODID_GET_WINDOW = 1;
  private static final int METHODID_LIST_MESSAGES = 2;
  private static final int METHODID_UPDATE_MESSAGE = 3;
  private static final int METHODID_REPLACE_MESSAGES = 4;
  private static final int METHODID_REMOVE_MESSAGES = 5;
  private static final int METHODID_SAVE_SUMMARY = 6;
  private static final int METHODID_GET_CONVERSATION = 7;
  private static final int METHODID_UPDATE_CONVERSATION = 8;
  private static final int METHODID_DELETE_CONVERSATION = 9;
  private static final int METHODID_FORK_CONVERSATION = 10;
  private static final int METHODID_WATCH_CONVERSATION = 11;
  private static final int METHODID_LIST_CONVERSATIONS = 12;
  private static final int METHODID_SEARCH_MESSAGES = 13;
  private static final int METHODID_EXPORT_OWNER = 14;
  private static final int METHODID_ERASE_OWNER = 15;

  private static final class MethodHandlers<Req, Resp> implements
      io.grpc.stub.ServerCalls.UnaryMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ServerStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ClientStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.BidiStreamingMethod<Req, Resp> {
    private final AsyncService serviceImpl;
    private final int methodId;

    MethodHandlers(AsyncService serviceImpl, int methodId) {
      this.serviceImpl = serviceImpl;
      this.methodId = methodId;
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public void invoke(Req request, io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        case METHODID_APPEND_MESSAGES:
          serviceImpl.appendMessages((io.memorystore.v1.AppendMessagesRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.AppendMessagesResponse>) responseObserver);
          break;
        case METHODID_GET_WINDOW:
          serviceImpl.getWindow((io.memorystore.v1.GetWindowRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.GetWindowResponse>) responseObserver);
          break;
        case METHODID_LIST_MESSAGES:
          serviceImpl.listMessages((io.memorystore.v1.ListMessagesRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.ListMessagesResponse>) responseObserver);
          break;
        case METHODID_UPDATE_MESSAGE:
          serviceImpl.updateMessage((io.memorystore.v1.UpdateMessageRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.UpdateMessageResponse>) responseObserver);
          break;
        case METHODID_REPLACE_MESSAGES:
          serviceImpl.replaceMessages((io.memorystore.v1.ReplaceMessagesRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.ReplaceMessagesResponse>) responseObserver);
          break;
        case METHODID_REMOVE_MESSAGES:
          serviceImpl.removeMessages((io.memorystore.v1.RemoveMessagesRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.RemoveMessagesResponse>) responseObserver);
          break;
        case METHODID_SAVE_SUMMARY:
          serviceImpl.saveSummary((io.memorystore.v1.SaveSummaryRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.SaveSummaryResponse>) responseObserver);
          break;
        case METHODID_GET_CONVERSATION:
          serviceImpl.getConversation((io.memorystore.v1.GetConversationRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.GetConversationResponse>) responseObserver);
          break;
        case METHODID_UPDATE_CONVERSATION:
          serviceImpl.updateConversation((io.memorystore.v1.UpdateConversationRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.UpdateConversationResponse>) responseObserver);
          break;
        case METHODID_DELETE_CONVERSATION:
          serviceImpl.deleteConversation((io.memorystore.v1.DeleteConversationRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.DeleteConversationResponse>) responseObserver);
          break;
        case METHODID_FORK_CONVERSATION:
          serviceImpl.forkConversation((io.memorystore.v1.ForkConversationRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.ForkConversationResponse>) responseObserver);
          break;
        case METHODID_WATCH_CONVERSATION:
          serviceImpl.watchConversation((io.memorystore.v1.WatchConversationRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.WatchConversationResponse>) responseObserver);
          break;
        case METHODID_LIST_CONVERSATIONS:
          serviceImpl.listConversations((io.memorystore.v1.ListConversationsRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.ListConversationsResponse>) responseObserver);
          break;
        case METHODID_SEARCH_MESSAGES:
          serviceImpl.searchMessages((io.memorystore.v1.SearchMessagesRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.SearchMessagesResponse>) responseObserver);
          break;
        case METHODID_EXPORT_OWNER:
          serviceImpl.exportOwner((io.memorystore.v1.ExportOwnerRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.ExportOwnerResponse>) responseObserver);
          break;
        case METHODID_ERASE_OWNER:
          serviceImpl.eraseOwner((io.memorystore.v1.EraseOwnerRequest) request,
              (io.grpc.stub.StreamObserver<io.memorystore.v1.EraseOwnerResponse>) responseObserver);
          break;
        default:
          throw new AssertionError();
      }
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public io.grpc.stub.StreamObserver<Req> invoke(
        io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        default:
          throw new AssertionError();
      }
    }
  }

  public static final io.grpc.ServerServiceDefinition bindService(AsyncService service) {
    return io.grpc.ServerServiceDefinition.builder(getServiceDescriptor())
        .addMethod(
          getAppendMessagesMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.AppendMessagesRequest,
              io.memorystore.v1.AppendMessagesResponse>(
                service, METHODID_APPEND_MESSAGES)))
        .addMethod(
          getGetWindowMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.GetWindowRequest,
              io.memorystore.v1.GetWindowResponse>(
                service, METHODID_GET_WINDOW)))
        .addMethod(
          getListMessagesMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.ListMessagesRequest,
              io.memorystore.v1.ListMessagesResponse>(
                service, METHODID_LIST_MESSAGES)))
        .addMethod(
          getUpdateMessageMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.UpdateMessageRequest,
              io.memorystore.v1.UpdateMessageResponse>(
                service, METHODID_UPDATE_MESSAGE)))
        .addMethod(
          getReplaceMessagesMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.ReplaceMessagesRequest,
              io.memorystore.v1.ReplaceMessagesResponse>(
                service, METHODID_REPLACE_MESSAGES)))
        .addMethod(
          getRemoveMessagesMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.RemoveMessagesRequest,
              io.memorystore.v1.RemoveMessagesResponse>(
                service, METHODID_REMOVE_MESSAGES)))
        .addMethod(
          getSaveSummaryMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.SaveSummaryRequest,
              io.memorystore.v1.SaveSummaryResponse>(
                service, METHODID_SAVE_SUMMARY)))
        .addMethod(
          getGetConversationMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.GetConversationRequest,
              io.memorystore.v1.GetConversationResponse>(
                service, METHODID_GET_CONVERSATION)))
        .addMethod(
          getUpdateConversationMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.UpdateConversationRequest,
              io.memorystore.v1.UpdateConversationResponse>(
                service, METHODID_UPDATE_CONVERSATION)))
        .addMethod(
          getDeleteConversationMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.DeleteConversationRequest,
              io.memorystore.v1.DeleteConversationResponse>(
                service, METHODID_DELETE_CONVERSATION)))
        .addMethod(
          getForkConversationMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.ForkConversationRequest,
              io.memorystore.v1.ForkConversationResponse>(
                service, METHODID_FORK_CONVERSATION)))
        .addMethod(
          getWatchConversationMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              io.memorystore.v1.WatchConversationRequest,
              io.memorystore.v1.WatchConversationResponse>(
                service, METHODID_WATCH_CONVERSATION)))
        .addMethod(
          getListConversationsMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.ListConversationsRequest,
              io.memorystore.v1.ListConversationsResponse>(
                service, METHODID_LIST_CONVERSATIONS)))
        .addMethod(
          getSearchMessagesMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.SearchMessagesRequest,
              io.memorystore.v1.SearchMessagesResponse>(
                service, METHODID_SEARCH_MESSAGES)))
        .addMethod(
          getExportOwnerMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              io.memorystore.v1.ExportOwnerRequest,
              io.memorystore.v1.ExportOwnerResponse>(
                service, METHODID_EXPORT_OWNER)))
        .addMethod(
          getEraseOwnerMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.memorystore.v1.EraseOwnerRequest,
              io.memorystore.v1.EraseOwnerResponse>(
                service, METHODID_ERASE_OWNER)))
        .build();
  }

  private static abstract class MemoryStoreBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoFileDescriptorSupplier, io.grpc.protobuf.ProtoServiceDescriptorSupplier {
    MemoryStoreBaseDescriptorSupplier() {}

    @java.lang.Override
    public com.google.protobuf.Descriptors.FileDescriptor getFileDescriptor() {
      return io.memorystore.v1.MemoryStoreProto.getDescriptor();
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.ServiceDescriptor getServiceDescriptor() {
      return getFileDescriptor().findServiceByName("MemoryStore");
    }
  }

  private static final class MemoryStoreFileDescriptorSupplier
      extends MemoryStoreBaseDescriptorSupplier {
    MemoryStoreFileDescriptorSupplier() {}
  }

  private static final class MemoryStoreMethodDescriptorSupplier
      extends MemoryStoreBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoMethodDescriptorSupplier {
    private final java.lang.String methodName;

    MemoryStoreMethodDescriptorSupplier(java.lang.String methodName) {
      this.methodName = methodName;
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.MethodDescriptor getMethodDescriptor() {
      return getServiceDescriptor().findMethodByName(methodName);
    }
  }

  private static volatile io.grpc.ServiceDescriptor serviceDescriptor;

  public static io.grpc.ServiceDescriptor getServiceDescriptor() {
    io.grpc.ServiceDescriptor result = serviceDescriptor;
    if (result == null) {
      synchronized (MemoryStoreGrpc.class) {
        result = serviceDescriptor;
        if (result == null) {
          serviceDescriptor = result = io.grpc.ServiceDescriptor.newBuilder(SERVICE_NAME)
              .setSchemaDescriptor(new MemoryStoreFileDescriptorSupplier())
              .addMethod(getAppendMessagesMethod())
              .addMethod(getGetWindowMethod())
              .addMethod(getListMessagesMethod())
              .addMethod(getUpdateMessageMethod())
              .addMethod(getReplaceMessagesMethod())
              .addMethod(getRemoveMessagesMethod())
              .addMethod(getSaveSummaryMethod())
              .addMethod(getGetConversationMethod())
              .addMethod(getUpdateConversationMethod())
              .addMethod(getDeleteConversationMethod())
              .addMethod(getForkConversationMethod())
              .addMethod(getWatchConversationMethod())
              .addMethod(getListConversationsMethod())
              .addMethod(getSearchMessagesMethod())
              .addMethod(getExportOwnerMethod())
              .addMethod(getEraseOwnerMethod())
              .build();
        }
      }
    }
    return result;
  }
}
