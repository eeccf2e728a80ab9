"""What a search index that was written for the first release is given."""

from types import SimpleNamespace

import pytest

from memorystore_server.model.rows import HEADER_BYTES
from memorystore_server.model.search_terms import query_terms
from memorystore_server.model.words import words_of
from memorystore_server.store.text_work import TextWork
from tests.support.api import user
from tests.support.records import new_head


@pytest.mark.parametrize("repeats", [1, 10_000], ids=["small", "large"])
def test_a_plain_index_gets_a_rows_terms_as_a_set(repeats):
    helpers = SimpleNamespace(call_blocking=lambda function, *arguments: function(*arguments))
    head, row = new_head(), bytes(HEADER_BYTES) + user("a word " * repeats).SerializeToString()
    all_of, _ = query_terms(head.key.tenant, words_of("word"), "", None)
    assert all_of <= TextWork(helpers).terms_of(head, row)
