package io.memorystore;

import com.google.protobuf.Message;
import io.grpc.Status;
import io.memorystore.v1.AppendMessagesRequest;
import io.memorystore.v1.ForkConversationRequest;
import io.memorystore.v1.GetServerInfoResponse;
import io.memorystore.v1.GetWindowRequest;
import io.memorystore.v1.ReplaceMessagesRequest;
import io.memorystore.v1.WindowOptions;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;

/**
 * The features that a server is known to have.
 *
 * <p>An older server ignores a request field that it does not know, and says nothing. So a request
 * that sets such a field is sent only once the server has named the field's feature. That a feature
 * is missing is not remembered, so that an upgrade of the server is noticed.
 */
final class Features {
  private final Set<String> known = ConcurrentHashMap.newKeySet();
  private final String address;

  Features(String address) {
    this.address = address;
  }

  /** Throws unless the server has all that the request needs. It asks the server only if unsure. */
  void require(Message request, Supplier<GetServerInfoResponse> serverInfo) {
    var missing = neededBy(request);
    if (known.containsAll(missing)) {
      return;
    }
    try {
      known.addAll(serverInfo.get().getFeaturesList());
    } catch (MemoryStoreException failure) {
      if (failure.code() != Status.Code.UNIMPLEMENTED) {
        throw failure;
      }
    }
    missing.removeAll(known);
    if (!missing.isEmpty()) {
      throw MemoryStoreException.refusal(
          address,
          Status.Code.UNIMPLEMENTED,
          "SERVER_LACKS_FEATURE",
          "the server lacks the feature " + String.join(" and ", missing) + "; upgrade the server");
    }
  }

  private static List<String> neededBy(Message request) {
    if (request instanceof AppendMessagesRequest append) {
      return neededBy(
          append.getKeepSystemMessages(),
          append.getWindowOptions(),
          append.getStateChangesCount() > 0);
    }
    if (request instanceof ReplaceMessagesRequest replace) {
      return neededBy(
          replace.getKeepSystemMessages(),
          WindowOptions.getDefaultInstance(),
          replace.getStateChangesCount() > 0);
    }
    if (request instanceof GetWindowRequest get) {
      return neededBy(false, get.getWindowOptions(), false);
    }
    if (request instanceof ForkConversationRequest fork) {
      return neededBy(false, WindowOptions.getDefaultInstance(), fork.getWithState());
    }
    return List.of();
  }

  private static List<String> neededBy(
      boolean keepsSystemMessages, WindowOptions window, boolean hasState) {
    var features = new ArrayList<String>();
    if (keepsSystemMessages) {
      features.add("keep_system_messages");
    }
    if (!window.getProvider().isEmpty()) {
      features.add("window_provider");
    }
    if (hasState) {
      features.add("state");
    }
    return features;
  }
}
