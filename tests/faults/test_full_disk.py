"""On a full disk, removals succeed, and writes then use the room that they have freed."""

import sys
from contextlib import ExitStack

import grpc
import pytest

from tests.conformance.harness import Served
from tests.faults.disks import filled, mounted
from tests.faults.probes import MIB, heavy, is_intact, reason_of
from tests.support.api import texts, user

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def write_until_full(api):
    for size in 200_000, 2000:
        for _ in range(1000):
            try:
                api.chat(heavy(size), owner="bob")
            except grpc.RpcError as error:
                reason = reason_of(error)
                break
        assert reason == "STORAGE_FULL"


@pytest.mark.parametrize(
    ("removal", "megabytes", "journal_mode", "has_ballast"),
    [
        ("delete", 8, "wal", False),
        ("delete", 32, "wal", True),
        ("erase", 32, "wal", False),
        ("erase", 32, "delete", True),
        ("sweep", 32, "wal", True),
        ("restart, then erase", 32, "wal", True),
    ],
)
def test_a_removal_makes_room(tmp_path, removal, megabytes, journal_mode, has_ballast):
    with ExitStack() as stack:
        disk = stack.enter_context(mounted(tmp_path / "disk", megabytes))
        api = stack.enter_context(Served(db=str(disk / "store.db"), journal_mode=journal_mode))
        kept = api.chat(user("kept"))
        old = api.chat(*[user("old")] * 300, owner="ada", settings={"ttl": {"seconds": 60}})
        for _ in range(megabytes // 8):
            old.append(heavy(MIB))
        assert api.found("kept") == ["kept"]
        if has_ballast:
            stack.enter_context(filled(disk))
        write_until_full(api)

        if removal.startswith("restart"):
            api.stop()
            (disk / "other").mkdir()
            stack.enter_context(filled(disk / "other"))
            api.restart()
        if removal == "delete":
            old.delete(request_id="r")
        elif removal == "sweep":
            api.clock.advance(61)
            api.server.sweep()
        else:
            assert api.EraseOwner(owner="ada").conversation_count == 1
        for _ in range(megabytes // 4):
            kept.append(heavy(200_000, "new"))
        assert texts(kept.log())[0] == "kept"

        # The disk can fill up again, and still takes the next removal.
        write_until_full(api)
        api.EraseOwner(owner="bob")
        kept.append(user("at last"))
        assert is_intact(disk / "store.db")
