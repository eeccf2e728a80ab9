"""SaveSummary gives the same answers when a helper process does the large part of its work."""

from memorystore_server.formats import estimate_text_tokens
from memorystore_server.model.storage_pb2 import Slots
from tests.conformance.stored import stored
from tests.support.api import assistant, call, refused, result, tool, turns, user


def test_a_turn_of_large_messages_ends_once_its_last_call_is_answered(api):
    ids = [f"c{number}" for number in range(2000)]
    chat = api.chat(user("U"), assistant(*map(call, ids)), tool(*map(result, ids[:-1])))
    with refused("INVALID_FIELD", "ends a turn"):
        chat.summarize(3)
    chat.append(tool(result(ids[-1])))
    chat.summarize(4)
    assert chat.window().summary.through_sequence == 4


def test_a_large_summary_is_counted_and_its_retry_is_recognised(api):
    chat, text = api.chat(*turns(2)), "word " * 120_000
    etag = chat.get().etag
    first = chat.summarize(2, text, base_etag=etag, request_id="k")
    assert Slots.FromString(stored(chat).slots).summary_tokens == estimate_text_tokens(text)
    assert chat.summarize(2, text, base_etag=etag, request_id="k") == first
    with refused("REQUEST_ID_REUSED"):
        chat.summarize(2, text + "more", base_etag=etag, request_id="k")


def test_a_rewrite_while_a_helper_reads_the_turn_refuses_the_summary(api):
    chat = api.chat(user("U"), *[assistant("x" * 600_000)] * 2)
    etag = chat.get().etag
    # The write reads the head, then tries the turn in the event loop, and then has a helper ask.
    for _ in range(2):
        api.engine.once("before read", lambda: None)
    with api.replica() as replica, refused("ETAG_MISMATCH"):
        api.engine.once("before read", lambda: replica.chat(id=chat.id).edit(1, user("edited")))
        chat.summarize(3, base_etag=etag)
