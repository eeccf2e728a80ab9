package io.memorystore.tests;

import static io.memorystore.tests.Support.run;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** A CA, a server's and a client's certificate, and an API key, as files in one directory. */
record Credentials(Path directory, String token) {
  static Credentials create(Path directory) throws IOException, InterruptedException {
    certify(directory, "ca", "");
    var leaf = " -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    certify(directory, "server", leaf + " -addext subjectAltName=IP:127.0.0.1");
    certify(directory, "client", leaf);
    var addKey = "memorystore keys add --keys-file keys --tenant test".split(" ");
    return new Credentials(directory, run(directory, Map.of(), addKey).strip());
  }

  private static void certify(Path directory, String name, String options)
      throws IOException, InterruptedException {
    var command =
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=%1$s -keyout %1$s.key -out %1$s.pem";
    run(directory, Map.of(), (command.formatted(name) + options).split(" "));
  }

  Path file(String name) {
    return directory.resolve(name);
  }

  /** Starts a server that demands TLS and the key. */
  TestServer serve(boolean mutual) {
    var flags =
        new ArrayList<>(
            List.of(
                "--db=:memory:",
                "--keys-file=" + file("keys"),
                "--tls-cert=" + file("server.pem"),
                "--tls-key=" + file("server.key")));
    if (mutual) {
      flags.add("--tls-client-ca=" + file("ca.pem"));
    }
    return new TestServer(flags.toArray(String[]::new));
  }
}
