from memorystore_server.model import search_terms, words
from memorystore_server.model.rows import HEADER_BYTES
from tests.support.api import user
from tests.support.records import new_head


def test_working_in_portions_changes_no_term(monkeypatch):
    text = "Crème,\u0301e ΟΔΌΣ;ﬁle\tＷＩＤＥ\n東京。タワー，か\u3099 서울 a\u00adb 🎉party fox fox"
    head, row = new_head(), bytes(HEADER_BYTES) + user(text).SerializeToString()
    whole = search_terms.document_of(head, row)
    assert list(whole.terms) == sorted(set(whole.terms))
    monkeypatch.setattr(words, "_PASSAGE_LENGTH", 1)
    monkeypatch.setattr(search_terms, "_PORTION_TOKENS", 3)
    assert search_terms.document_of(head, row) == whole
