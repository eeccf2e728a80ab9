"""Large inputs, and a caller who sends them at little cost to itself."""

import json
import random
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import grpc

from memorystore import Part, native, user
from memorystore.v1 import memory_store_pb2 as pb
from tests.faults.probes import MIB, reason_of
from tests.load import targets

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),
    # Or this side would buffer much of what a stalled reader means to leave unread.
    ("grpc.http2.bdp_probe", 0),
]


@contextmanager
def empty_server(run, *flags):
    with (
        tempfile.TemporaryDirectory(dir=run.data) as directory,
        targets.memorystore(Path(directory, "store.db"), *flags) as server,
    ):
        yield server


def csv(size, seed=0):
    """Return a table in which nearly every value is a word of its own."""
    chance = random.Random(seed)
    lines = (",".join(str(chance.randrange(10**7)) for _ in range(8)) for _ in range(size // 63))
    return user("\n".join(lines))


def image(size):
    data = random.Random(size).randbytes(size)
    return user("Look.", Part(media={"mime_type": "image/png", "data": data}))


def native_text(size):
    return native("openai.chat", json.dumps({"role": "user", "content": "word " * (size // 5)}))


def many_parts(count):
    message = user("x")
    message.MergeFromString(user("x").SerializeToString() * (count - 1))
    return message


class Sender:
    """Calls RPCs on one connection. It encodes a request once, and never parses a response."""

    def __init__(self, address, token=None):
        self._address = address
        self._channel = grpc.insecure_channel(address, _OPTIONS)
        self._metadata = [("authorization", f"Bearer {token}")] if token else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._channel.close()

    def prepared(self, rpc, **fields):
        """Return a function that makes the call and waits for its response."""
        method, data = self._channel.unary_unary(_path(rpc)), encoded(rpc, **fields)
        return lambda: method(data, metadata=self._metadata, timeout=600)

    def call(self, rpc, **fields):
        return self.prepared(rpc, **fields)()

    def append(self, id, *messages, **fields):
        self.call("AppendMessages", conversation_id=id, messages=messages, **fields)

    def fill(self, id, megabytes, **fields):
        for _ in range(megabytes):
            self.append(id, image(MIB), **fields)

    def index(self):
        """Wait until the search index has caught up."""
        self.call("SearchMessages", query="anything")

    def stream(self, rpc, **fields):
        method = self._channel.unary_stream(_path(rpc))
        return method(encoded(rpc, **fields), metadata=self._metadata)

    def at_once(self, rpc, requests):
        """Send encoded requests together, and count the outcomes."""
        method = self._channel.unary_unary(_path(rpc))
        calls = [method.future(each, metadata=self._metadata, timeout=600) for each in requests]
        return Counter(reason_of(call) if call.exception() else "OK" for call in calls)


def encoded(rpc, **fields):
    return getattr(pb, f"{rpc}Request")(**fields).SerializeToString()


def _path(rpc):
    return f"/memorystore.v1.MemoryStore/{rpc}"
