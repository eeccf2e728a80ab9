"""A TCP relay on loopback, which counts what clients send in any protocol."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


@contextmanager
def relay(host, port, on_sent):
    """Yield a host and port that lead to a server. `on_sent` gets the size of each piece sent."""

    class Connection(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((host, port)) as server:
                replies = threading.Thread(target=_copy, args=(server, self.request), daemon=True)
                replies.start()
                _copy(self.request, server, on_sent)
                replies.join()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Connection) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield listener.server_address
        finally:
            listener.shutdown()


def _copy(source, destination, on_sent=lambda size: None):
    with suppress(OSError):
        destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while piece := source.recv(1 << 20):
            on_sent(len(piece))
            destination.sendall(piece)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_WR)
