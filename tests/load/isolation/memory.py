"""The most memory that the server and its helper processes take, whatever callers do."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from memorystore import user
from tests.faults.probes import MIB, reason_of
from tests.load import report
from tests.load.isolation.loads import Sender, empty_server, encoded, image

_BUDGET_MB = 512 * MIB / 1e6
# Longer than the server waits for a stalled reader to make room.
_STALL_SECONDS = 8


def stalled_watchers(count):
    def load(address, sender):
        sender.fill("watched", 9)
        watches = [
            sender.stream("WatchConversation", conversation_id="watched") for _ in range(count)
        ]
        ended_before = None
        while (ended := sum(watch.done() for watch in watches)) != ended_before:
            ended_before = ended
            time.sleep(_STALL_SECONDS)
        return Counter(reason_of(watch) if watch.done() else "open" for watch in watches)

    return load


def forks(address, sender):
    sender.fill("source", 10)
    requests = [
        encoded("ForkConversation", source_conversation_id="source", conversation_id=f"fork-{n}")
        for n in range(40)
    ]
    return sender.at_once("ForkConversation", requests)


def writes(connections):
    def load(address, _sender):
        request = encoded("AppendMessages", conversation_id="large", messages=[image(12_500_000)])
        with ExitStack() as stack, ThreadPoolExecutor(connections) as pool:
            senders = [stack.enter_context(Sender(address)) for _ in range(connections)]
            each = [request] * (120 // connections)
            outcomes = pool.map(lambda sender: sender.at_once("AppendMessages", each), senders)
            return sum(outcomes, Counter())

    return load


def windows(address, sender):
    sender.fill("pictures", 24)
    options = {"format": "anthropic", "max_bytes": 64 * MIB, "max_messages": 100}
    request = encoded("GetWindow", conversation_id="pictures", window_options=options)
    return sender.at_once("GetWindow", [request] * 12)


def small_calls(count):
    def load(address, sender):
        requests = [
            encoded("AppendMessages", conversation_id=f"small-{n}", messages=[user("Hello")])
            for n in range(count)
        ]
        return sender.at_once("AppendMessages", requests)

    return load


CASES = {
    "80 watchers stop reading 9 MiB": stalled_watchers(80),
    "2,000 watchers stop reading 9 MiB": stalled_watchers(2000),
    "40 forks of 10 MiB": forks,
    "120 writes of 12 MiB on one connection": writes(1),
    "120 writes of 12 MiB on 30 connections": writes(30),
    "12 rendered windows of 24 MiB of images": windows,
    "1,900 small calls": small_calls(1900),
    "4,000 small calls": small_calls(4000),
}


def bench(run):
    report.heading("Memory, with the default budget", ["At once", "Outcomes", "Peak MB", ""])
    for name, load in CASES.items():
        if run.only.lower() in name.lower():
            with empty_server(run) as server, Sender(server.address) as sender:
                outcomes = load(server.address, sender)
                peak = server.peak_bytes() / 1e6
            counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
            report.row(name, counts, f"{peak:.0f}", report.verdict(peak <= _BUDGET_MB))
