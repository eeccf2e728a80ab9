import asyncio
from types import SimpleNamespace

import pytest

from memorystore import user
from memorystore.v1.memory_store_pb2 import AppendMessagesRequest
from memorystore_server import Config
from memorystore_server.background.expiry import Removed, sweep_idle
from memorystore_server.engines.sqlite import cleaner, unindexing
from memorystore_server.model.access import Caller
from memorystore_server.operations.messages import append_messages
from memorystore_server.store.removal import purge_and_scrub
from memorystore_server.store.store import opened_store
from memorystore_server.store.text_work import TextWork
from tests.conformance.harness import Served


@pytest.mark.parametrize("others_write", [False, True])
async def test_a_scrub_pauses_only_while_another_connection_writes(
    tmp_path, monkeypatch, others_write
):
    config = Config(db=str(tmp_path / "store.db"))
    pauses = []
    async with opened_store(config) as purger, opened_store(config) as server:
        old = AppendMessagesRequest(conversation_id="old", messages=[user("a"), user("b")])
        await append_messages(server, Caller(), old)
        await server.engine.text_index.index_all(TextWork(server.helpers).terms_of)
        read = purger.engine._readers.small.read

        async def read_after_a_write(work, *arguments):
            if others_write and work is unindexing.progress:
                new = AppendMessagesRequest(conversation_id="new", messages=[user("c")])
                await append_messages(server, Caller(), new)
            return await read(work, *arguments)

        async def sleep(seconds):
            pauses.append(seconds)

        monkeypatch.setattr(purger.engine._readers.small, "read", read_after_a_write)
        monkeypatch.setattr(cleaner, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))

        await sweep_idle(purger, 0, removed := Removed())
        await purge_and_scrub(purger)
        assert removed.messages == 2

    assert len(pauses) == (2 if others_write else 0)


def test_an_erasure_shares_its_transactions_between_conversations(db):
    with Served(db=db) as api:
        for _ in range(64):
            api.chat(user("a"), owner="ada")
        before = api.engine._commits.count
        assert api.EraseOwner(owner="ada").conversation_count == 64
        assert api.engine._commits.count - before <= 8
