"""The packed head, which the Redis, MongoDB, Neo4j and Cassandra engines store."""

import pytest

from memorystore_server.engines._packing import pack_head, unpack_head
from memorystore_server.errors import DataDamaged
from tests.support.records import new_head

HEAD = new_head(owner="ada", data=b"")


def test_a_head_is_unpacked_as_it_was():
    assert unpack_head(pack_head(HEAD)) == HEAD


def test_a_head_that_is_cut_short_is_damaged():
    packed = pack_head(HEAD)
    for length in range(len(packed)):
        with pytest.raises(DataDamaged):
            unpack_head(packed[:length])


def test_a_head_whose_owner_is_not_text_is_damaged():
    with pytest.raises(DataDamaged):
        unpack_head(pack_head(HEAD)[:-1] + b"\xff")
