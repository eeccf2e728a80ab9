package io.memorystore.tests;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** A TCP proxy that can swallow the server's responses and then cut the connection. */
final class LossyProxy implements AutoCloseable {
  private final ServerSocket listener = new ServerSocket(0, 8, InetAddress.getLoopbackAddress());
  private final List<Socket> sockets = new CopyOnWriteArrayList<>();
  private volatile Socket muted;

  LossyProxy(int serverPort) throws IOException {
    new Thread(() -> accept(serverPort)).start();
  }

  String address() {
    return "127.0.0.1:" + listener.getLocalPort();
  }

  /** From now on the first connection's client hears nothing. */
  void mute() {
    muted = sockets.get(0);
  }

  void cut() throws IOException {
    for (var socket : sockets) {
      socket.close();
    }
  }

  @Override
  public void close() throws IOException {
    listener.close();
    cut();
  }

  private void accept(int serverPort) {
    try {
      while (true) {
        var client = listener.accept();
        var server = new Socket(InetAddress.getLoopbackAddress(), serverPort);
        sockets.addAll(List.of(client, server));
        new Thread(() -> copy(client, server)).start();
        new Thread(() -> copy(server, client)).start();
      }
    } catch (IOException expected) {
      // The proxy was closed.
    }
  }

  private void copy(Socket from, Socket to) {
    var buffer = new byte[8192];
    try {
      for (int count; (count = from.getInputStream().read(buffer)) >= 0; ) {
        if (to != muted) {
          to.getOutputStream().write(buffer, 0, count);
        }
      }
    } catch (IOException expected) {
      // The connection was cut.
    }
  }
}
