"""`kill -9` leaves the kernel's cache alone, so these watch the sync that a power loss needs."""

import threading
from contextlib import closing

import apsw
import pytest

from memorystore.v1.memory_store_pb2 import AppendMessagesRequest
from memorystore_server import running
from tests.support.api import Api, refused, texts, user


class Disk(apsw.VFS):
    """SQLite's own files, with a step of the test's before each sync."""

    def __init__(self):
        self.base = apsw.vfs_names()[0]
        super().__init__("faulty", base=self.base, makedefault=True)
        self.before_sync = lambda: None

    def xOpen(self, name, flags):
        return File(self, name, flags)


class File(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        super().__init__(disk.base, name, flags)
        self._disk = disk

    def xSync(self, flags):
        self._disk.before_sync()
        super().xSync(flags)


@pytest.fixture
def disk():
    disk = Disk()
    yield disk
    disk.unregister()


@pytest.fixture
def api(disk, db):
    with running(db=str(db)) as server, closing(Api(server.address)) as api:
        yield api


def test_a_write_is_neither_answered_nor_seen_before_its_sync(disk, api):
    chat = api.chat()
    chat.update(title="no message, so nothing is indexed in the background")
    is_syncing, may_sync = threading.Event(), threading.Event()
    disk.before_sync = lambda: (is_syncing.set(), may_sync.wait(60))
    request = AppendMessagesRequest(conversation_id=chat.id, messages=[user("hello")])
    call = api.stub.AppendMessages.future(request)
    try:
        assert is_syncing.wait(60)
        for _ in range(20):
            assert chat.log() == []
        assert not call.done()
    finally:
        may_sync.set()
    assert call.result(60).sequences == [1]


# apsw also reports, as unraisable, an error that passes through SQLite.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_write_whose_sync_fails_is_not_acknowledged_and_can_be_repeated(disk, api):
    def fail():
        raise apsw.IOError

    chat = api.chat(user("first"))
    disk.before_sync = fail
    with refused("STORAGE_UNAVAILABLE", "request_id"):
        chat.append(user("second"), request_id="r")
    disk.before_sync = lambda: None
    assert chat.append(user("second"), request_id="r").sequences == [2]
    assert texts(chat.log()) == ["first", "second"]
