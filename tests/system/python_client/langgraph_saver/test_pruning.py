"""Pruning frees what only the removed checkpoints needed, and never empties a delta channel."""

import pytest
from langchain_core.messages import RemoveMessage

from memorystore import StateChange
from tests.system.python_client.langgraph_saver.graphs import Chat, DeltaState, stored_bytes

SECRET = "a secret that is long enough to be stored by itself " * 3


def test_keep_last_keeps_the_newest_and_frees_the_rest(new_saver, store, chat):
    ours = Chat(new_saver(keep_last=4), chat)
    ours.say(SECRET, "a")
    ours.update(RemoveMessage(SECRET[:20]), RemoveMessage(f"re-{SECRET[:20]}"))
    assert SECRET.encode() in stored_bytes(store, chat)
    ours.say("b", "c")
    assert [step for _, _, step, _ in ours.history()] == [11, 10, 9, 8]
    before = stored_bytes(store, chat)
    assert SECRET.encode() not in before
    ours.say(SECRET)
    assert Chat(new_saver(), chat).texts[-4:] == ["c", "re: c", SECRET, f"re: {SECRET}"]
    with pytest.raises(ValueError, match="keep_last"):
        new_saver(keep_last=0)


def test_prune_also_frees_what_a_crash_left_behind(new_saver, store, chat):
    (ours := Chat(saver := new_saver(), chat)).say("a", "b")
    store.update_state(chat, [StateChange(key="langgraph/n/" + "A" * 22, value=b"orphan")])
    store.update_state(chat, [StateChange(key="mine", value=b"not the saver's")])
    saver.prune([chat])
    assert len(ours.history()) == 1
    stored = stored_bytes(store, chat)
    assert b"orphan" not in stored
    assert b"not the saver's" in stored
    assert Chat(new_saver(), chat).texts == ["a", "re: a", "b", "re: b"]


@pytest.mark.parametrize("kept", [[], ["a"]])
def test_deleting_the_newest_run_takes_its_messages_from_the_log(new_saver, store, chat, log, kept):
    ours = Chat(saver := new_saver(), chat)
    for text in [*kept, SECRET]:
        ours.say(text, config=ours.config | {"metadata": {"run_id": str(len(text))}})
    saver.delete_for_runs([str(len(SECRET))])
    assert log() == ours.texts == ["a", "re: a"] * len(kept)
    assert SECRET.encode() not in stored_bytes(store, chat)


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("how", ["keep_last", "prune", "delete_for_runs"])
def test_a_delta_channel_survives(new_saver, chat, log, how, durability):
    saver = new_saver(keep_last=1 if how == "keep_last" else None)
    ours, expected = Chat(saver, chat, state=DeltaState), []
    for turn in range(10):
        config = ours.config | {"metadata": {"run_id": f"run {turn}"}}
        ours.say(str(turn), config=config, durability=durability)
        if how == "prune":
            saver.prune([chat])
        elif how == "delete_for_runs":
            saver.delete_for_runs([f"run {earlier}" for earlier in range(turn)])
        expected += [str(turn), f"re: {turn}"]
        assert Chat(new_saver(), chat, state=DeltaState).texts == log() == expected
    assert len(list(saver.list(ours.config))) <= (12 if durability == "async" else 5)
