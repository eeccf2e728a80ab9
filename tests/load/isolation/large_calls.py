"""How long a bystander's small calls take beside one large call.

Each case prepares its data, and returns the action to measure.
"""

import itertools
import os
import shutil
import tempfile
import time
from contextlib import contextmanager

import grpc

from memorystore import assistant, user
from memorystore.v1.message_pb2 import ROLE_DEVELOPER
from tests.faults.probes import MIB, reason_of
from tests.load import report, seed, targets
from tests.load.core import stored
from tests.load.isolation.bystander import bystander
from tests.load.isolation.loads import Sender, csv, image, many_parts, native_text

_MOST_TIMES_MEDIAN, _MOST_MS = 20, 250
_ids = (f"large-{number}" for number in itertools.count())


def appending(*messages):
    def prepare(sender):
        return sender.prepared("AppendMessages", conversation_id=next(_ids), messages=messages)

    return prepare


def refused_append(sender):
    append = appending(many_parts(2_400_000))(sender)

    def action():
        try:
            append()
        except grpc.RpcError as error:
            if reason_of(error) == "LIMIT_EXCEEDED":
                return
        raise SystemExit("an append of 2.4 million parts was not refused for its size")

    return action


def rendering(messages):
    def prepare(sender):
        id = next(_ids)
        for message in messages():
            sender.append(id, message)
        sender.index()
        options = {"format": "anthropic", "max_bytes": 64 * MIB, "max_messages": 100}
        return sender.prepared("GetWindow", conversation_id=id, window_options=options)

    return prepare


def indexing(sender):
    append = appending(csv(3 * MIB))(sender)
    return lambda: (append(), sender.index())


def erasing_csv(size):
    def prepare(sender):
        sender.append(owner := next(_ids), csv(size), owner=owner)
        sender.index()
        return sender.prepared("EraseOwner", owner=owner)

    return prepare


def forking(sender):
    sender.fill(source := next(_ids), 40)
    return sender.prepared(
        "ForkConversation", source_conversation_id=source, conversation_id=next(_ids)
    )


def exporting(sender):
    sender.fill(owner := next(_ids), 40, owner=owner)
    return lambda: sum(map(len, sender.stream("ExportOwner", owner=owner)))


def removing_newest(sender):
    id = next(_ids)
    for _ in range(5):
        sender.append(id, *[user("U"), assistant("A")] * 5000)
    sender.index()
    return sender.prepared("RemoveMessages", conversation_id=id, newest=49_000)


def searching(sender):
    words = seed.turns()[0].parts[0].text.split()
    word = max(words, key=words.count)
    return sender.prepared("SearchMessages", query=word, roles=[ROLE_DEVELOPER])


def appending_to_watchers(sender):
    id = next(_ids)
    watches = [sender.stream("WatchConversation", conversation_id=id) for _ in range(2000)]
    for watch in watches:
        next(watch)

    def action():
        sender.append(id, user("Hello, everybody."))
        for watch in watches:
            next(watch)

    return action


CASES = {
    "Append a 12 MB image": lambda sender: appending(image(12_000_000))(sender),
    "Append 6 MiB of native JSON": lambda sender: appending(native_text(6 * MIB))(sender),
    "Append 10,000 messages": lambda sender: appending(*seed.turns(), *seed.turns())(sender),
    "Append 240,000 parts": lambda sender: appending(many_parts(240_000))(sender),
    "Append 2.4 million parts (refused)": refused_append,
    "Append beside 2,000 watchers": appending_to_watchers,
    "Render a window of 24 MiB of images": rendering(lambda: [image(3 * MIB)] * 8),
    "Render a message of 240,000 parts": rendering(lambda: [many_parts(240_000)]),
    "Append and index a 3 MiB table": indexing,
    "Erase an indexed 1 MiB table": erasing_csv(MIB),
    "Erase an indexed 3 MiB table": erasing_csv(3 * MIB),
    "Fork 40 MiB": forking,
    "Export 40 MiB": exporting,
    "Remove the newest 49,000 messages": removing_newest,
    "Search for a common word in a role that is not there": searching,
}


def bench(run):
    columns = ["The call", "Takes, s", "Read p99", "Write p99", "Slowest, ms", "Peak MB", ""]
    report.heading(f"Beside one large call, in a store of {run.messages:,} messages", columns)
    with _server(run) as server, bystander(server.address) as other:
        idle = other.idle()
        for name, prepare in CASES.items():
            if run.only.lower() not in name.lower():
                continue
            with Sender(server.address) as sender:
                action = prepare(sender)
                server.peak_bytes()
                started = time.monotonic()
                during = other.during(action)
                seconds, peak = time.monotonic() - started, server.peak_bytes()
                sender.index()
            ratios = [during[kind].p99 / idle[kind].median for kind in ("read", "write")]
            slowest = max(each.slowest for each in during.values())
            is_met = max(ratios) <= _MOST_TIMES_MEDIAN and slowest <= _MOST_MS
            figures = [f"{seconds:.2f}", *(f"{ratio:.0f}×" for ratio in ratios), f"{slowest:.0f}"]
            report.row(name, *figures, f"{peak / 1e6:.0f}", report.verdict(is_met))
    medians = " and ".join(f"{each.median:.1f} ms for a {kind}" for kind, each in idle.items())
    print(f"\nEach p99 is a multiple of the idle median, which is {medians}.")


@contextmanager
def _server(run):
    with tempfile.TemporaryDirectory(dir=run.data) as directory:
        copy = shutil.copy(stored(run, run.messages), directory)
        os.sync()  # Or the first cases would share the disk with the writing of this copy.
        with targets.memorystore(copy) as server:
            yield server
