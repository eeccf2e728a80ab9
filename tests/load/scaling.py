"""Costs that must not grow: with a log's length, the store's size, watchers or credentials."""

import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import grpc
import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from memorystore.v1.memory_store_pb2 import WatchConversationRequest
from memorystore.v1.memory_store_pb2_grpc import MemoryStoreStub
from tests.load import report, seed, targets
from tests.load.core import spread, stored
from tests.load.ghz import Case, compare


def bench(run):
    report.goals("Time per call, as a ratio")
    with targets.memorystore(seed.sqlite_file(run.data, "shapes", seed.shapes())) as server:
        windows(run, server)
    with (
        targets.memorystore(stored(run, run.messages // 10)) as small,
        targets.memorystore(stored(run, run.messages)) as large,
    ):
        what = f"search for a rare word in {run.messages:,} messages / in a tenth"
        report.at_most(what, ratio(run, Case(large, "search"), Case(small, "search")), 3)
        data = spread("append", run.messages)
        watched = Case(large, "append", data=data, during=lambda: _watchers(large, 1000))
        cost = ratio(run, watched, Case(large, "append", data=data))
        report.at_most("append beside 1,000 idle watchers / alone", cost, 1.1)
    _credentials(run)


def ratio(run, case, reference):
    results = compare({"case": case, "reference": reference}, **run.length)
    return results["reference"].rate / results["case"].rate


def windows(run, server, prefix=""):
    ids = ["short", "long", "short-turn", "long-turn"]
    cases = {id: Case(server, "window", data={"conversation_id": f"bench-{id}"}) for id in ids}
    rate = {id: result.rate for id, result in compare(cases, **run.length).items()}
    for what, case, reference in [
        ("window of 100,000 messages / of 100", "long", "short"),
        ("window of a turn of 10,000 steps / of one of 100 messages", "long-turn", "short-turn"),
        ("window of a turn of 10,000 steps / of 100 plain messages", "long-turn", "short"),
    ]:
        report.at_most(prefix + what, rate[reference] / rate[case], 1.2)


@contextmanager
def _watchers(server, count):
    with grpc.insecure_channel(server.address) as channel:
        watch = MemoryStoreStub(channel).WatchConversation
        watches = [
            watch(WatchConversationRequest(conversation_id=f"idle-{n}")) for n in range(count)
        ]
        for events in watches:
            next(events)
        yield


def _credentials(run):
    keys, pem = run.data / "keys", run.data / "jwt.pem"
    keys.unlink(missing_ok=True)
    command = [Path(sys.executable).with_name("memorystore"), "keys", "add", "--keys-file", keys]
    key = subprocess.check_output([*command, "--tenant", "default"], text=True).strip()
    private = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem.write_bytes(
        private.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
    )
    claims = {"sub": seed.OWNER, "iss": "bench", "aud": "bench", "exp": time.time() + 3600}
    flags = [
        "--keys-file",
        keys,
        "--jwt-public-key",
        pem,
        "--jwt-issuer=bench",
        "--jwt-audience=bench",
    ]
    db, data = stored(run, run.messages // 10), spread("window", run.messages // 10)
    with targets.memorystore(db) as open_to_all, targets.memorystore(db, *flags) as guarded:
        for what, token in ("a key", key), ("a token", jwt.encode(claims, private, "RS256")):
            guarded.token = token
            cost = ratio(
                run, Case(guarded, "window", data=data), Case(open_to_all, "window", data=data)
            )
            report.at_most(f"window with {what} / with none", cost, 1.1)


def bench_size(run):
    """Ten times the messages. Filling that store takes long, so this runs only on request."""
    sizes = {"usual": run.messages, "tenfold": run.messages * 10}
    with (
        targets.memorystore(stored(run, sizes["usual"])) as usual,
        targets.memorystore(stored(run, sizes["tenfold"])) as tenfold,
    ):
        report.goals(f"{sizes['tenfold']:,} messages against {sizes['usual']:,}")
        peak = 0
        for scenario in "append", "window", "mix":
            cases = {
                name: Case(server, scenario, data=spread(scenario, sizes[name]))
                for name, server in {"usual": usual, "tenfold": tenfold}.items()
            }
            results = compare(cases, **run.length)
            peak = max(peak, results["tenfold"].peak_bytes)
            cost = results["usual"].rate / results["tenfold"].rate
            report.at_most(f"{scenario}: time per call", cost, 1.2)
        report.at_most("process memory, MB", peak / 1e6, 200)
        report.at_most("largest WAL, MB", tenfold.peak_wal_bytes / 1e6, 100)
