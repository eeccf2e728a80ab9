"""A search does a bounded amount of work, and neither large rows nor damaged ones upset it."""

from unittest.mock import Mock

import pytest

from memorystore.v1.message_pb2 import ROLE_TOOL
from memorystore_server.engines.protocol import BoundedIndex
from memorystore_server.model import words
from memorystore_server.model.rows import HEADER_BYTES
from memorystore_server.operations.search import hits, lookup
from tests.conformance.harness import Observed
from tests.conformance.stored import tamper
from tests.support.api import assistant, call, result, tool, unique, user


class PlainIndex:
    """An index that has only the methods of the first release."""

    def __init__(self, index):
        self.index_some, self.index_all, self.find = index.index_some, index.index_all, index.find


@pytest.fixture(params=["bounded index", "plain index", "scan"])
def way(api, request, monkeypatch):
    index = api.engine.text_index
    if request.param == "scan":
        index = None
    elif not isinstance(index, BoundedIndex):
        pytest.skip("this engine has no such index")
    elif request.param == "plain index":
        index = PlainIndex(index)
    monkeypatch.setattr(Observed, "text_index", index)
    return request.param


@pytest.mark.parametrize("way", ["bounded index"], indirect=True)
def test_the_index_applies_the_filters_so_that_the_first_page_is_complete(api, way, monkeypatch):
    word, owner = unique("w"), unique()
    api.chat(assistant(call("c")), tool(result("c", word), create_time={"seconds": 9}), owner=owner)
    api.chat(*[user(word)] * 1000)
    monkeypatch.setattr(hits, "_hit", checked := Mock(wraps=hits._hit))
    for filters in {"roles": [ROLE_TOOL]}, {"end_time": {"seconds": 10}}, {"owner": owner}:
        checked.reset_mock()
        page = api.SearchMessages(query=word, **filters)
        assert (len(page.hits), page.next_page_token, checked.call_count) == (1, "", 1)


@pytest.mark.parametrize("way", ["bounded index", "plain index"], indirect=True)
@pytest.mark.parametrize(("limit", "value"), [("_CALL_STEPS", 1), ("_CALL_BYTES", 1000)])
def test_a_call_ends_at_its_limit_and_the_next_goes_on(api, way, monkeypatch, limit, value):
    monkeypatch.setattr(lookup, limit, value)
    # The others hold each pair of the query's characters, so no index can rule them out.
    chat = api.chat(user("北京市"), *[user("北京 京市")] * 300)
    pages = api.pages("SearchMessages", query="北京市", conversation_id=chat.id)
    assert [[hit.message.sequence for hit in page.hits] for page in pages][:3] == [[], [], [1]]


def test_a_large_row_is_not_split_in_the_server_and_each_word_is_found(api, way, monkeypatch):
    monkeypatch.setattr(words, "words_of", split := Mock(wraps=words.words_of))
    table = "\n".join(f"row{n},é{n}" for n in range(7000)) + "。東京"
    chat = api.chat(user(table))
    many = " ".join(f"row{n}" for n in range(0, 7000, 50))
    for query, count in ("row0 e6999 東京", 1), (many, 1), (f"{many} x", 0):
        assert len(api.hits(query, conversation_id=chat.id)) == count
    assert all(len(sent.args[0]) < 20_000 for sent in split.call_args_list)


@pytest.mark.parametrize("size", [3, 100, 100_000], ids=["no header", "small", "large"])
def test_a_row_that_does_not_parse_is_skipped_with_a_warning(api, way, caplog, size):
    owner = unique()
    chat = api.chat(user("word 1"), user("word 2"), user("word 3"), owner=owner)
    tamper(chat, edited=[(2, (bytes(HEADER_BYTES) + b"\xffsecret" * size)[:size])])
    api.chat(user("word 4"), owner=owner)
    assert api.found("word", owner=owner) == ["word 4", "word 3", "word 1"]
    assert f"damaged message of conversation {chat.id!r}" in caplog.text
    assert "secret" not in caplog.text
    chat.delete()


def test_a_head_that_does_not_parse_is_skipped_with_a_warning(api, way, caplog):
    owner = unique()
    api.chat(user("word 1"), owner=owner)
    tamper(chat := api.chat(user("word 2"), owner=owner), data=b"\xff")
    assert api.found("word", owner=owner) == ["word 1"]
    assert f"damaged head of conversation {chat.id!r}" in caplog.text
    chat.delete()
