"""Several server processes on one database, and a server whose database crashes and restarts."""

import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import grpc
import pytest

from tests.support.api import Api, sequences, texts, user
from tests.support.databases.processes import Daemon, accepts_connections, free_ports

COMMAND = Path(sys.executable).with_name("memorystore")


@pytest.fixture
def start_replica(store_settings, tmp_path):
    with ExitStack() as stack:

        def start():
            [port] = free_ports(1)
            command = [COMMAND, "serve", "--listen", f"127.0.0.1:{port}"]
            command += ["--db", store_settings["db"], "--table-name", store_settings["table_name"]]
            server = Daemon([*command, "--connection-timeout", "10s"], tmp_path / f"{port}.log")
            server.start()
            stack.callback(server.stop, signal.SIGTERM)
            server.wait_until(lambda: accepts_connections(port))
            return stack.enter_context(closing(Api(f"127.0.0.1:{port}")))

        yield start


def assert_once_and_in_order(messages, written):
    """Check that each writer's messages are all there, once each and in the order of writing.

    `written[n]` is how many messages writer n sent. Their texts are "n:0", "n:1" and so on.
    """
    assert sequences(messages) == list(range(1, sum(written) + 1))
    for writer, total in enumerate(written):
        own = [text for text in texts(messages) if text.startswith(f"{writer}:")]
        assert own == [f"{writer}:{number}" for number in range(total)]


def test_watchers_on_two_replicas_see_the_appends_of_both_once_and_in_order(start_replica):
    chats = [start_replica().chat(id="shared") for _ in range(2)]
    streams = [chat.send("WatchConversation") for chat in chats]
    assert all(next(stream).caught_up for stream in streams)

    def write(writer):
        for number in range(20):
            text = f"{writer}:{number}"
            first = chats[writer % 2].append(user(text), request_id=text)
            # A load balancer may send a retry to the other replica, which must recognise it.
            again = chats[1 - writer % 2].append(user(text), request_id=text)
            assert again.sequences == first.sequences

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(6)))
    log = chats[0].log()
    assert_once_and_in_order(log, [20] * 6)
    for stream in streams:
        copy = []
        while len(copy) < len(log):
            event = next(stream)
            copy = [*([] if event.is_snapshot else copy), *event.messages]
        stream.cancel()
        assert copy == log


@pytest.mark.timeout(300)
def test_retries_across_a_crash_of_the_database_store_every_message_once(database, start_replica):
    if not database.can_restart:
        pytest.skip("only a database server that the tests started can be stopped")
    api = start_replica()
    # Two writers share each conversation.
    chats = [api.chat(id=f"chat {number}") for number in range(4)]
    acknowledged, failures = Counter(), Counter()
    finishing, giving_up = threading.Event(), threading.Event()

    def write(writer):
        for number in count():
            text = f"{writer % 2}:{number}"
            while not giving_up.is_set():
                try:
                    chats[writer // 2].append(user(text), request_id=text, owner="ann")
                    acknowledged[writer] += 1
                    break
                except grpc.RpcError as error:
                    failures[error.code()] += 1
                    time.sleep(0.1)
            if finishing.is_set() or giving_up.is_set():
                return

    def wait_until(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, failures
            time.sleep(0.05)

    def wait_for_progress():
        start = acknowledged.copy()
        wait_until(lambda: all(acknowledged[writer] >= start[writer] + 5 for writer in range(8)))

    with ThreadPoolExecutor(8) as pool:
        writers = [pool.submit(write, writer) for writer in range(8)]
        try:
            wait_for_progress()
            database.stop()
            wait_until(lambda: failures.total() >= 8)
            database.start()
            wait_for_progress()
            finishing.set()
            wait_until(lambda: all(writer.done() for writer in writers))
        finally:
            giving_up.set()
            database.start()
    assert set(failures) == {grpc.StatusCode.UNAVAILABLE}
    for number, chat in enumerate(chats):
        written = [acknowledged[2 * number], acknowledged[2 * number + 1]]
        assert_once_and_in_order(chat.log(), written)
    assert sorted(api.listed(owner="ann")) == [chat.id for chat in chats]
