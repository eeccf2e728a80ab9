"""The AI SDK's approvals, which stand between a call and its result without being a result."""

import pytest

import memorystore_server
from memorystore import Client, native
from memorystore_server.formats import KNOWN_FORMATS
from tests.unit.formats.providers import accepted
from tests.unit.formats.test_vercel_ai import (
    APPROVAL,
    CALL,
    HI,
    REQUEST,
    RESULT,
    TAGGED,
    VERCEL,
    result,
    said,
    tool,
)
from tests.unit.formats.windows import notes_of

OTHER = {"toolCallId": "b"}
# The SDK has run the call "b", and the user has approved the call "a".
APPROVED = [
    HI,
    said(CALL, CALL | OTHER, REQUEST),
    tool(result("content", [TAGGED]) | OTHER),
    tool(APPROVAL),
]


@pytest.fixture
def store():
    with memorystore_server.running(db=":memory:") as server, Client(server.address) as store:
        yield store


def window_after(store, *items):
    store.append_messages("chat", [native(VERCEL, item) for item in items])
    window = store.get_window("chat", format=VERCEL).window
    return accepted(VERCEL, window.rendered_json)["messages"], window


def test_an_approved_call_stays_open_and_its_result_stays_last(store):
    messages, window = window_after(store, *APPROVED)
    assert (messages, window.pending_tool_call_ids, window.notes[:]) == (APPROVED, ["a"], [])
    messages, window = window_after(store, tool(RESULT))
    assert (messages, window.notes[:]) == ([*APPROVED, tool(RESULT)], [])
    for format in set(KNOWN_FORMATS) - {VERCEL}:
        window = store.get_window("chat", format=format).window
        accepted(format, window.rendered_json)
        assert ("NOT_RENDERED", 4) in notes_of(window)


def test_an_approved_call_gets_a_stand_in_once_the_user_goes_on(store):
    messages, window = window_after(store, *APPROVED, HI)
    assert (messages[:4], messages[4]["content"][0]["toolCallId"]) == (APPROVED, "a")
    assert notes_of(window) == {("STAND_IN_RESULT", 2)}
