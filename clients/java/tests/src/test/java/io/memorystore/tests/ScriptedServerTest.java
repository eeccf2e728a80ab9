package io.memorystore.tests;

import static io.memorystore.tests.Support.failureOf;
import static org.assertj.core.api.Assertions.assertThat;

import io.grpc.Context;
import io.grpc.Server;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import io.memorystore.MemoryStoreClient;
import io.memorystore.v1.AppendMessagesRequest;
import io.memorystore.v1.AppendMessagesResponse;
import io.memorystore.v1.ExportOwnerRequest;
import io.memorystore.v1.ExportOwnerResponse;
import io.memorystore.v1.GetServerInfoRequest;
import io.memorystore.v1.GetServerInfoResponse;
import io.memorystore.v1.MemoryStoreGrpc;
import io.memorystore.v1.SearchHit;
import io.memorystore.v1.SearchMessagesRequest;
import io.memorystore.v1.SearchMessagesResponse;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Responses that the contract allows, but a server on SQLite does not give on demand. */
class ScriptedServerTest {
  private final List<String> requestIds = new CopyOnWriteArrayList<>();
  private final List<Boolean> infoCallHadDeadline = new CopyOnWriteArrayList<>();
  private Server server;
  private MemoryStoreClient store;

  private final class Script extends MemoryStoreGrpc.MemoryStoreImplBase {
    @Override
    public void appendMessages(
        AppendMessagesRequest request, StreamObserver<AppendMessagesResponse> responses) {
      requestIds.add(request.getRequestId());
      if (requestIds.size() == 1) {
        responses.onError(Status.CANCELLED.asException());
        return;
      }
      responses.onNext(AppendMessagesResponse.getDefaultInstance());
      responses.onCompleted();
    }

    @Override
    public void getServerInfo(
        GetServerInfoRequest request, StreamObserver<GetServerInfoResponse> responses) {
      infoCallHadDeadline.add(Context.current().getDeadline() != null);
      if (infoCallHadDeadline.size() == 1) {
        responses.onError(Status.UNAVAILABLE.asException());
        return;
      }
      var info = GetServerInfoResponse.newBuilder().addFeatures("keep_system_messages");
      responses.onNext(info.build());
      responses.onCompleted();
    }

    @Override
    public void searchMessages(
        SearchMessagesRequest request, StreamObserver<SearchMessagesResponse> responses) {
      var page = SearchMessagesResponse.newBuilder();
      if (request.getPageToken().length() < 2) {
        page.setNextPageToken(request.getPageToken() + "x");
      } else {
        page.addHitsBuilder().setSnippet("found");
      }
      responses.onNext(page.build());
      responses.onCompleted();
    }

    @Override
    public void exportOwner(
        ExportOwnerRequest request, StreamObserver<ExportOwnerResponse> responses) {
      responses.onNext(ExportOwnerResponse.getDefaultInstance());
      responses.onError(Status.UNAVAILABLE.asException());
    }
  }

  @BeforeEach
  void start() throws IOException {
    var loopback = new InetSocketAddress("127.0.0.1", 0);
    server = NettyServerBuilder.forAddress(loopback).addService(new Script()).build().start();
    store = MemoryStoreClient.builder().address("127.0.0.1:" + server.getPort()).build();
  }

  @AfterEach
  void stop() {
    store.close();
    server.shutdownNow();
  }

  @Test
  void callCancelledByTheServerIsRetriedWithItsRequestId() {
    store.appendMessages(AppendMessagesRequest.getDefaultInstance());
    assertThat(requestIds).hasSize(2).containsOnly(requestIds.get(0)).doesNotContain("");
  }

  @Test
  void featureCheckIsRetriedAndThenRememberedByEveryCopy() {
    store.appendMessages(AppendMessagesRequest.getDefaultInstance());
    assertThat(infoCallHadDeadline).isEmpty();

    var keeping = AppendMessagesRequest.newBuilder().setKeepSystemMessages(true).build();
    store.withTimeout(Duration.ofMinutes(1)).appendMessages(keeping);
    store.appendMessages(keeping);
    assertThat(infoCallHadDeadline).containsExactly(true, true);
  }

  @Test
  void featureThatTheServerDoesNotNameIsRefused() {
    var request = AppendMessagesRequest.newBuilder().setKeepSystemMessages(true);
    request.getWindowOptionsBuilder().setProvider("mistral");

    assertThat(failureOf(() -> store.appendMessages(request.build())))
        .hasMessageContaining("lacks the feature window_provider;");
    assertThat(requestIds).isEmpty();
  }

  @Test
  void pagingGoesOnThroughEmptyPages() {
    var hits = store.searchMessages(SearchMessagesRequest.getDefaultInstance());
    assertThat(hits).map(SearchHit::getSnippet).containsExactly("found");
  }

  @Test
  void brokenExportThrowsInsteadOfStartingOver() {
    var events = store.exportOwner(ExportOwnerRequest.getDefaultInstance()).iterator();
    events.next();
    assertThat(failureOf(events::next).code()).isEqualTo(Status.Code.UNAVAILABLE);
  }
}
