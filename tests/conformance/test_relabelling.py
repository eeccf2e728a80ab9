"""An edit that leaves a message's content alone does not invalidate summaries."""

import pytest

from tests.conformance.harness import Follower
from tests.support.api import assistant, refused, turns, user

LABELS = [{"metadata": {"feedback": "up"}}, {"id": "answer"}, {"token_count": 7}]
CONTENTS = [assistant("Other"), assistant("A1", name="Max"), user("A1"), assistant("A1", "")]


@pytest.mark.parametrize("labels", LABELS)
def test_the_summary_stays_and_a_pending_one_can_be_saved(api, labels):
    chat = api.chat(*turns(3))
    base = chat.summarize(2, "First").conversation.etag
    assert chat.edit(2, assistant("A1", **labels)).conversation.etag != base
    assert chat.window().summary.text == "First"
    chat.summarize(4, "Second", base_etag=base)
    assert chat.window().summary.text == "Second"
    [(name, value)] = labels.items()
    assert getattr(chat.log()[1], name) == value


@pytest.mark.parametrize("message", CONTENTS)
def test_a_change_of_content_still_invalidates_both(api, message):
    chat = api.chat(*turns(3))
    base = chat.summarize(2).conversation.etag
    chat.edit(2, message)
    chat.edit(4, assistant("A2", id="labelled afterwards"))
    assert not chat.window().HasField("summary")
    with refused("ETAG_MISMATCH"):
        chat.summarize(4, base_etag=base)


def test_a_watcher_gets_the_new_labels(api):
    chat = api.chat(*turns(1))
    before = chat.get().etag
    chat.edit(2, assistant("A1", metadata={"feedback": "up"}))
    follower = Follower(chat, after_etag=before)
    event = follower.take()
    follower.close()
    assert event.is_snapshot
    assert event.messages[1].metadata == {"feedback": "up"}
