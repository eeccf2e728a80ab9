package io.memorystore.tests;

import static io.memorystore.Messages.user;
import static io.memorystore.tests.Support.failureOf;
import static io.memorystore.tests.Support.log;
import static io.memorystore.tests.Support.texts;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.google.protobuf.Any;
import com.google.rpc.RetryInfo;
import io.grpc.Context;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import io.memorystore.v1.AppendMessagesRequest;
import io.memorystore.v1.AppendMessagesResponse;
import io.memorystore.v1.Conversation;
import io.memorystore.v1.ExportOwnerRequest;
import io.memorystore.v1.ExportOwnerResponse;
import io.memorystore.v1.GetConversationRequest;
import io.memorystore.v1.WatchConversationRequest;
import io.memorystore.v1.WatchConversationResponse;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

/** Refusals that say when to retry: from a real server's quotas, and from scripted servers. */
class RefusalTest {
  private static final Duration HOUR = Duration.ofHours(1);
  private static final WatchConversationRequest WATCH =
      WatchConversationRequest.newBuilder().setConversationId("c").build();
  private static final ExportOwnerRequest EXPORT =
      ExportOwnerRequest.newBuilder().setOwner("ada").build();

  private static Exception refusal(Status.Code code, Duration delay) {
    var info = RetryInfo.newBuilder();
    info.getRetryDelayBuilder().setSeconds(delay.getSeconds()).setNanos(delay.getNano());
    var status = com.google.rpc.Status.newBuilder().setCode(code.value());
    return StatusProto.toStatusException(status.addDetails(Any.pack(info.build())).build());
  }

  private static Exception overloaded(Duration delay) {
    return refusal(Status.Code.RESOURCE_EXHAUSTED, delay);
  }

  private static WatchConversationResponse eventAt(String etag) {
    var conversation = Conversation.newBuilder().setEtag(etag);
    return WatchConversationResponse.newBuilder().setConversation(conversation).build();
  }

  private static void soon(Runnable action) {
    CompletableFuture.delayedExecutor(200, TimeUnit.MILLISECONDS).execute(action);
  }

  @Test
  void callsAndStreamsBeyondQuotasWaitTheirTurn() {
    try (var server =
            new TestServer(
                "--db=:memory:", "--tenant-calls-per-second=10", "--tenant-max-streams=1");
        var store = server.client().build()) {
      var holder = store.watchConversation(WATCH);
      holder.iterator().next();

      var read = GetConversationRequest.newBuilder().setConversationId("c").build();
      assertThatThrownBy(
              () -> {
                for (int i = 0; i < 1000; i++) {
                  store.stub().getConversation(read);
                }
              })
          .hasMessageContaining("RESOURCE_EXHAUSTED");
      var write = AppendMessagesRequest.newBuilder().setConversationId("c").setOwner("ada");
      store.appendMessages(write.addMessages(user("hi")).setKeepSystemMessages(true).build());
      assertThat(texts(log(store, "c"))).containsExactly("hi");

      var refused = store.withTimeout(Duration.ofSeconds(1)).exportOwner(EXPORT);
      var failure = failureOf(() -> refused.iterator().next());
      assertThat(failure.reason()).isEqualTo("OVERLOADED");
      assertThat(failure.retryAfter()).isPresent();
      holder.close();
      assertThat(store.exportOwner(EXPORT).stream()).hasSize(1);
    }
  }

  @Test
  void refusedWriteWaitsAndKeepsItsRequestId() throws IOException {
    var delay = Duration.ofMillis(100);
    var done = AppendMessagesResponse.getDefaultInstance();
    try (var script = new Script(overloaded(delay), overloaded(Duration.ZERO), done)) {
      script.client.append("c", user("hi"));
      var first = (AppendMessagesRequest) script.requests.get(0);
      assertThat(first.getRequestId()).isNotEmpty();
      assertThat(script.requests).containsExactly(first, first, first);
      assertThat(script.waitBefore(1)).isGreaterThanOrEqualTo(delay);
    }
  }

  @Test
  void delayBeyondTheDeadlineFailsAtOnce() throws IOException {
    try (var script = new Script(overloaded(HOUR), overloaded(HOUR), overloaded(HOUR))) {
      for (var failure :
          List.of(
              failureOf(() -> script.client.append("c")),
              failureOf(() -> script.client.watchConversation(WATCH).iterator().next()),
              failureOf(() -> script.client.exportOwner(EXPORT).iterator().next()))) {
        assertThat(failure.code()).isEqualTo(Status.Code.RESOURCE_EXHAUSTED);
        assertThat(failure.retryAfter()).contains(HOUR);
      }
    }
  }

  @Test
  void refusalWithoutDelayAndDamagedDataAreNotRetried() throws IOException {
    var damaged = refusal(Status.Code.DATA_LOSS, Duration.ZERO);
    try (var script = new Script(Status.RESOURCE_EXHAUSTED.asException(), damaged)) {
      for (var code : List.of(Status.Code.RESOURCE_EXHAUSTED, Status.Code.DATA_LOSS)) {
        var failure = failureOf(() -> script.client.append("c"));
        assertThat(failure.code()).isEqualTo(code);
        assertThat(failure.retryAfter()).isEmpty();
      }
    }
  }

  @Test
  void refusalDoesNotHideAnUnknownOutcome() throws IOException {
    var lost = Status.UNAVAILABLE.asException();
    try (var script = new Script(lost, overloaded(Duration.ZERO), overloaded(HOUR))) {
      var failure = failureOf(() -> script.client.append("c"));
      assertThat(failure.code()).isEqualTo(Status.Code.UNAVAILABLE);
      assertThat(failure.retryAfter()).contains(HOUR);
    }
    var late = Status.DEADLINE_EXCEEDED.asException();
    try (var script = new Script(overloaded(Duration.ZERO), late)) {
      assertThat(failureOf(() -> script.client.append("c")).code())
          .isEqualTo(Status.Code.DEADLINE_EXCEEDED);
    }
  }

  @Test
  void watchResumesAfterDelayLongerThanItsTimeout() throws IOException {
    var delay = Duration.ofMillis(600);
    var warmUp = Status.INTERNAL.asException();
    try (var script = new Script(warmUp, eventAt("one"), overloaded(delay), eventAt("two"))) {
      failureOf(() -> script.client.append("c"));
      try (var watch = script.client.withTimeout(Duration.ofMillis(500)).watchConversation(WATCH)) {
        assertThat(watch.stream().limit(2)).containsExactly(eventAt("one"), eventAt("two"));
      }
      assertThat(script.requests.get(2)).isEqualTo(WATCH.toBuilder().setAfterEtag("one").build());
      assertThat(script.waitBefore(2)).isGreaterThanOrEqualTo(delay);
    }
  }

  @Test
  void exportIsRetriedOnlyUntilItsFirstEvent() throws IOException {
    var refusal = overloaded(Duration.ZERO);
    try (var script = new Script(refusal, ExportOwnerResponse.getDefaultInstance(), refusal)) {
      var events = script.client.exportOwner(EXPORT).iterator();
      events.next();
      assertThat(failureOf(events::next).retryAfter()).contains(Duration.ZERO);
    }
  }

  @Test
  void callerInterruptsTheWait() throws IOException {
    var refusal = overloaded(HOUR);
    try (var script = new Script(eventAt("one"), refusal, refusal, refusal, refusal);
        var context = Context.current().withCancellation()) {
      var patient = script.client.withTimeout(Duration.ofDays(1));
      var watch = patient.watchConversation(WATCH);
      var events = watch.iterator();
      events.next();
      soon(watch::close);
      assertThat(events.hasNext()).isFalse();

      soon(Thread.currentThread()::interrupt);
      assertThat(failureOf(() -> patient.append("c")).code()).isEqualTo(Status.Code.CANCELLED);
      assertThat(Thread.interrupted()).isTrue();

      soon(() -> context.cancel(null));
      assertThat(failureOf(() -> context.run(() -> patient.append("c"))).code())
          .isEqualTo(Status.Code.CANCELLED);

      soon(patient::close);
      assertThat(failureOf(() -> patient.append("c")).code()).isEqualTo(Status.Code.UNAVAILABLE);
    }
  }
}
