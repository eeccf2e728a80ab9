"""What an erasure or a purge costs, and what other callers feel meanwhile."""

import os
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from memorystore import Client
from tests.load import ghz, report, seed, targets
from tests.load.core import stored

CALLS_A_SECOND = 500
_CALLS_A_RUN = 5000
_LONGEST_SECONDS = 3600
_STORE_SIZES = 30_000, 360_000


def bench(run):
    report.goals("Erasing on a quiet server")
    small, large = (_bytes_to_erase_few(run, size) for size in _STORE_SIZES)
    sizes = (
        f"{large / 1e6:.1f} MB in {_STORE_SIZES[1]:,} / {small / 1e6:.1f} MB in {_STORE_SIZES[0]:,}"
    )
    report.at_most(f"bytes written to erase 500 messages, {sizes}", large / small, 1.5)
    with _server_on_a_copy(run, run.messages) as (_, client, _):
        started = time.monotonic()
        client.erase_owner(seed.OWNER)
        seconds = time.monotonic() - started
    report.at_most(f"seconds to erase {run.messages:,} messages", seconds, run.messages * 52 / 1e6)
    _beside_load(run, "Erasing", lambda client, _db, _age: client.erase_owner(seed.OWNER))


def bench_purge(run):
    def purge(_client, db, age):
        command = [targets.COMMAND, "purge", "--db", db, "--idle", f"{age:.0f}s"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=_LONGEST_SECONDS)

    _beside_load(run, "Purging", purge)


def _bytes_to_erase_few(run, messages):
    with _server_on_a_copy(run, messages) as (server, client, _):
        for number in range(5):
            client.append_messages(f"few-{number}", seed.messages_of(number), owner="few")
        server.settle()
        client.erase_owner("nobody")  # This empties the WAL, which the erasure should not pay for.
        before = server.written_bytes()
        client.erase_owner("few")
        return server.written_bytes() - before


@contextmanager
def _server_on_a_copy(run, messages):
    with tempfile.TemporaryDirectory(dir=run.data) as directory:
        copy = shutil.copy(stored(run, messages), directory)
        os.sync()
        with (
            targets.memorystore(copy) as server,
            Client(server.address, timeout=_LONGEST_SECONDS) as client,
        ):
            yield server, client, copy


def _beside_load(run, verb, remove):
    """`remove` gets a client, the file, and an age that only the filled conversations have."""
    with (
        _server_on_a_copy(run, run.messages) as (server, client, db),
        ThreadPoolExecutor(1) as pool,
    ):
        serving_since = time.monotonic()
        others = ghz.Case(server, "turn", 16, {"conversation_id": "other-{{randomInt 0 1000}}"})
        usual, during = ghz.Result(), ghz.Result()
        _load(others, ghz.Result())
        for _ in range(run.length["rounds"]):
            _load(others, usual)
        started = time.monotonic()
        removal = pool.submit(remove, client, db, started - serving_since + 1)
        while not removal.done():
            _load(others, during)
        seconds = time.monotonic() - started
        removal.result()
        if left := list(client.list_conversations(owner=seed.OWNER)):
            raise SystemExit(f"{len(left)} conversations are left")

    report.goals(f"{verb} {run.messages:,} messages beside {CALLS_A_SECOND} turns a second")
    what = f"p99 in its {seconds:.0f} s ({during.ms(99):.1f} ms) / usual ({usual.ms(99):.1f} ms)"
    report.at_most(what, during.ms(99) / usual.ms(99), 3)
    print(f"\nThe slowest call took {max(during.latencies) / 1e6:,.0f} ms.")


def _load(case, result):
    result.latencies += ghz.run(case, _CALLS_A_RUN, rps=CALLS_A_SECOND)[1]
