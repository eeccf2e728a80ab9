package io.memorystore.tests;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

/** A provider's API on loopback, which gives prepared responses and records the requests. */
final class MockApi implements AutoCloseable {
  final List<JsonNode> requests = new CopyOnWriteArrayList<>();
  private final Queue<String> responses = new ConcurrentLinkedQueue<>();
  private final HttpServer server;

  MockApi() throws IOException {
    server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    server.createContext("/", this::answer);
    server.start();
  }

  /** Prepares the next responses, and returns the URL. */
  String willAnswer(String... bodies) {
    responses.addAll(List.of(bodies));
    return "http://127.0.0.1:" + server.getAddress().getPort();
  }

  JsonNode lastRequest() {
    return requests.get(requests.size() - 1);
  }

  @Override
  public void close() {
    server.stop(0);
  }

  private void answer(HttpExchange exchange) throws IOException {
    try (exchange) {
      requests.add(JsonMapper.shared().readTree(exchange.getRequestBody().readAllBytes()));
      var body = responses.remove();
      var type = body.startsWith("{") ? "application/json" : "text/event-stream";
      var bytes = body.getBytes(StandardCharsets.UTF_8);
      exchange.getResponseHeaders().set("Content-Type", type);
      exchange.sendResponseHeaders(200, bytes.length);
      exchange.getResponseBody().write(bytes);
    }
  }
}
