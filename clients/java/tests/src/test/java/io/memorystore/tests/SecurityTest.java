package io.memorystore.tests;

import static io.memorystore.Messages.user;
import static io.memorystore.tests.Support.failureOf;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.grpc.Status;
import io.memorystore.MemoryStoreClient;
import io.memorystore.MemoryStoreClientBuilder;
import io.memorystore.MemoryStoreException;
import io.memorystore.v1.GetWindowRequest;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SecurityTest {
  private static Credentials credentials;

  @BeforeAll
  static void createCredentials(@TempDir Path directory) throws Exception {
    credentials = Credentials.create(directory);
  }

  private static MemoryStoreClientBuilder trusting(TestServer server) {
    return server.client().caFile(credentials.file("ca.pem")).token(credentials.token());
  }

  private static void assertWorks(MemoryStoreClientBuilder builder) {
    try (var store = builder.build()) {
      assertThat(store.append("c", user("hi")).getSequencesList()).hasSize(1);
      assertThat(
              store
                  .stub()
                  .getWindow(GetWindowRequest.newBuilder().setConversationId("c").build())
                  .getWindow()
                  .getMessagesList())
          .hasSize(1);
    }
  }

  private static MemoryStoreException refusal(MemoryStoreClientBuilder builder) {
    try (var store = builder.timeout(Duration.ofSeconds(3)).build()) {
      return failureOf(() -> store.window("c"));
    }
  }

  @Test
  void tlsWithToken() {
    try (var server = credentials.serve(false)) {
      assertWorks(trusting(server));

      var refused = refusal(trusting(server).token("wrong-secret"));
      assertThat(refused.code()).isEqualTo(Status.Code.UNAUTHENTICATED);
      assertThat(refused.reason()).isEqualTo("INVALID_CREDENTIAL");
      assertThat(refused)
          .hasMessageContaining(server.address())
          .hasMessageNotContaining("wrong-secret");

      assertThat(refusal(server.client().tls(true)))
          .hasMessageContainingAll(server.address(), "certification path");
    }
  }

  @Test
  void mutualTls() {
    try (var server = credentials.serve(true)) {
      assertWorks(
          trusting(server)
              .clientCertFile(credentials.file("client.pem"))
              .clientKeyFile(credentials.file("client.key")));
      assertThat(refusal(trusting(server)).code()).isEqualTo(Status.Code.UNAVAILABLE);
    }
  }

  @Test
  void badSettingsFailAtOnce() {
    assertThatThrownBy(MemoryStoreClient.builder().token("secret\n")::build)
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageNotContaining("secret");
    assertThatThrownBy(MemoryStoreClient.builder().caFile(credentials.file("absent.pem"))::build)
        .hasMessageContaining("absent.pem");
    assertThatThrownBy(
            MemoryStoreClient.builder().clientCertFile(credentials.file("client.pem"))::build)
        .hasMessageContaining("its key");
    assertThatThrownBy(
            MemoryStoreClient.builder().tls(false).caFile(credentials.file("ca.pem"))::build)
        .hasMessageContaining("turned off");
    assertThatThrownBy(() -> MemoryStoreClient.builder().timeout(Duration.ZERO))
        .hasMessageContaining("positive");
  }
}
