"""What other callers feel while a whole store's worth of messages is erased or purged."""

import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from memorystore import Client
from tests.load import ghz, report, seed, targets
from tests.load.core import stored

CALLS_A_SECOND = 500
_CALLS_A_RUN = 5000
_LONGEST_SECONDS = 3600


def bench(run):
    _beside_load(run, "Erasing", lambda client, _db, _age: client.erase_owner(seed.OWNER))


def bench_purge(run):
    def purge(_client, db, age):
        command = [targets.COMMAND, "purge", "--db", db, "--idle", f"{age:.0f}s"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=_LONGEST_SECONDS)

    _beside_load(run, "Purging", purge)


def _beside_load(run, verb, remove):
    """`remove` gets a client, the file, and an age that only the filled conversations have."""
    with tempfile.TemporaryDirectory(dir=run.data) as directory:
        copy = shutil.copy(stored(run, run.messages), directory)
        copied = time.monotonic()
        with (
            targets.memorystore(copy) as server,
            Client(server.address, timeout=_LONGEST_SECONDS) as client,
            ThreadPoolExecutor(1) as pool,
        ):
            others = ghz.Case(server, "turn", 16, {"conversation_id": "other-{{randomInt 0 1000}}"})
            usual, during = ghz.Result(), ghz.Result()
            _load(others, ghz.Result())
            for _ in range(run.length["rounds"]):
                _load(others, usual)
            started = time.monotonic()
            removal = pool.submit(remove, client, copy, started - copied)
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
