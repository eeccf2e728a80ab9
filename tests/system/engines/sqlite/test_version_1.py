"""A SQLite database of schema version 1, frozen as a dump, opens whole.

tests/release/ has the released code write a new store on each run. This store's bytes are fixed,
so it also catches a newer Python or library that changes what is stored, such as search terms.

version_1.sql is the dump, and version_1.txtpb is what ExportOwner answered for it. Never generate
either again: a change of the storage format needs a migration.
"""

from contextlib import closing
from pathlib import Path

import apsw
import pytest
from google.protobuf import text_format

from memorystore.v1.memory_store_pb2 import ExportOwnerResponse
from tests.conformance.harness import Clock, Follower, Served
from tests.support.api import refused, sequences, texts, user

HERE = Path(__file__).parent
WRITTEN_AT = 1_750_000_000


@pytest.fixture
def api(db):
    with closing(apsw.Connection(db)) as connection:
        connection.execute((HERE / "version_1.sql").read_text("utf-8")).fetchall()
    clock = Clock()
    clock.now = WRITTEN_AT + 10
    with Served(clock, db=db) as served:
        yield served


@pytest.fixture
def exported():
    responses = (HERE / "version_1.txtpb").read_text("utf-8").split("\n\n")
    return [text_format.Parse(text, ExportOwnerResponse()) for text in responses]


def test_every_conversation_reads_as_it_did(api, exported):
    assert list(api.ExportOwner(owner="ada")) == exported
    assert api.listed() == ["fleeting", "fork", "trip"]
    window = api.chat(id="trip").window(max_messages=3)
    assert (sequences(window.messages), window.summary.through_sequence) == ([3, 7], 2)


def test_its_search_index_still_answers(api):
    assert [hit.conversation_id for hit in api.hits("cafe 京都", owner="ada")] == ["fork", "trip"]
    assert api.found("sunny", conversation_id="trip") == ["", ""]
    assert api.found("unindexed") == ["unindexed"]


def test_its_request_ids_and_etags_still_count(api, exported):
    chat, etag = api.chat(id="trip"), exported[0].conversation.etag
    assert api.chat(id="fleeting").append(user("unindexed"), request_id="k").sequences == [1]
    with refused("REQUEST_ID_REUSED"):
        api.chat(id="fleeting").append(user("other"), request_id="k")
    assert chat.append(user("on"), expected_etag=etag).sequences == [9]
    follower = Follower(chat, after_etag=etag)
    assert (texts(follower.take().messages), follower.event.is_snapshot) == (["on"], False)
    follower.close()


def test_it_expires_and_is_erased(api):
    api.clock.advance(60)
    api.server.sweep()
    assert api.EraseOwner(owner="ada").conversation_count == 2
