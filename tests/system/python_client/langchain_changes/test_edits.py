"""What the LangChain middleware stores when a thread edits or removes its messages."""

import pytest
from langchain.agents.middleware import (
    AgentState,
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    after_agent,
    after_model,
    before_agent,
    before_model,
)
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from memorystore import WindowOptions, assistant, text_of, user
from tests.system.python_client.langchain_agent import (
    APPROVE,
    Agent,
    ScriptedModel,
    ask,
    ask_weather,
    hidden,
    numbered,
)


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_message_with_a_known_id_is_an_edit(make, log, durability):
    agent = make()
    for text in ("to Oslo", "to Bergen"):
        agent.say(HumanMessage(text, id="u1"), durability=durability)
    assert (agent.saw, log()) == (["to Bergen", "ok"], ["to Bergen", "ok", "ok"])
    agent.say(RemoveMessage(id="u1"), "next", durability=durability)
    assert (agent.saw, log()) == (["ok", "ok", "next"], ["to Bergen", "ok", "ok", "next", "ok"])


def test_an_edit_keeps_the_labels_that_others_gave(make, store, chat):
    agent = make()
    ask(agent, 1)
    stored = next(iter(store.list_messages(chat)))
    stored.metadata["feedback"] = "up"
    store.update_message(chat, 1, stored)
    agent.say(HumanMessage("edited", id="u1"))
    stored = next(iter(store.list_messages(chat)))
    assert (stored.sequence, text_of(stored), stored.metadata) == (1, "edited", {"feedback": "up"})


def test_update_state_during_an_interrupt_is_stored(make, log):
    agent = make(replies=[*numbered(2), ask_weather("Oslo")], interrupt_before=["tools"])
    ask(agent, 1, 2, 3)
    agent.update(RemoveMessage(id="u1"), RemoveMessage(id="a1"), AIMessage("edited", id="a2"))
    agent.run(None)
    ask(agent, 4)
    assert agent.saw == ["2?", "edited", "3?", "", "12C in Oslo", "ok", "4?"]
    assert log() == ["1?", "1!", *agent.saw, "ok"]


@pytest.mark.parametrize("hook", [before_agent, before_model, after_model, after_agent])
@pytest.mark.parametrize("place", ["before", "after"])
def test_middleware_that_trims_removes_nothing_from_the_store(make, log, hook, place):
    @hook
    def keep_newest(state, runtime):
        stored = [m for m in state["messages"][:-1] if m.text != "3?"][:1]
        return {"messages": [RemoveMessage(id=m.id) for m in stored if len(state["messages"]) > 2]}

    replies = [*numbered(2), ValueError("down")]
    agent = (
        make(keep_newest, replies=replies)
        if place == "after"
        else make(before=[keep_newest], replies=replies)
    )
    ask(agent, 1, 2)
    with pytest.raises(ValueError, match="down"):
        ask(agent, 3)
    ask(agent, 4)
    assert log() == ["1?", "1!", "2?", "2!", "3?", "4?", "ok"]


def test_a_summary_before_an_interrupt_removes_nothing_from_the_store(make, log):
    summariser = SummarizationMiddleware(
        ScriptedModel(), trigger=("messages", 3), keep=("messages", 1)
    )
    approval = HumanInTheLoopMiddleware({"weather": True})
    agent = make(summariser, approval, replies=[*numbered(1), ask_weather("Oslo")])
    ask(agent, 1, 2)
    agent.run(APPROVE)
    assert log() == ["1?", "1!", "2?", "", "12C in Oslo", "ok"]


def test_emptying_the_thread_hides_what_is_older_than_its_window(make, store, chat, log):
    agent = make(window=WindowOptions(max_turns=2), replies=numbered(3))
    ask(agent, 1, 2)
    store.append_messages(chat, [user("other")])
    ask(agent, 3)
    agent.update(RemoveMessage(id=REMOVE_ALL_MESSAGES))
    ask(agent, 4)
    assert (agent.saw, log()) == (["4?"], ["1?", "1!", "2?", "2!", "other", "3?", "3!", "4?", "ok"])


@pytest.mark.parametrize("window", [None, WindowOptions(max_turns=2)])
def test_trimming_the_thread_keeps_the_log(make, log, window):
    agent = make(replies=numbered(3), window=window)
    for n in (1, 2, 3):
        ask(agent, n)
        agent.update(*[RemoveMessage(id=message.id) for message in agent.messages[:-2]])
    ask(agent, 4)
    assert (agent.saw, hidden(agent)) == (["3?", "3!", "4?"], [[1, 4]])
    assert log() == ["1?", "1!", "2?", "2!", "3?", "3!", "4?", "ok"]


def test_replacing_the_threads_messages_keeps_the_log(make, log):
    agent = make(replies=numbered(2))
    ask(agent, 1, 2)
    agent.say(RemoveMessage(id=REMOVE_ALL_MESSAGES), "gist", *agent.messages[-2:], "3?")
    ask(agent, 4)
    assert agent.saw == ["gist", "2?", "2!", "3?", "ok", "4?"]
    assert log() == ["1?", "1!", "2?", "2!", *agent.saw, "ok"]


def test_a_removed_system_message_stays_stored(make, store, chat):
    agent = make()
    agent.say(SystemMessage("Be brief.", id="s"), "1?")
    agent.say(RemoveMessage(id="s"), "2?")
    agent.say("3?")
    assert agent.saw == ["1?", "ok", "2?", "ok", "3?"]
    assert text_of(store.get_window(chat).window.system_message) == "Be brief."


def test_anothers_messages_are_never_changed(make, store, chat, log, caplog):
    ask(make(replies=numbered(2)), 1, 2)
    agent = make()
    agent.say("3?")
    agent.say(RemoveMessage(id="u1"), AIMessage("edited", id="a1"), HumanMessage("mine", id="u2"))
    assert agent.saw == ["1!", "2?", "2!", "3?", "ok", "mine"]
    assert log() == ["1?", "1!", "2?", "2!", "3?", "ok", "mine", "ok"]
    assert "An edit was not stored" in caplog.text


def test_a_thread_that_is_sent_its_whole_history_stores_it_once(make, log):
    agent, history = make(window=WindowOptions(max_turns=1), replies=numbered(4)), []
    for n in range(1, 5):
        history.append(HumanMessage(f"{n}?", id=f"u{n}"))
        history.append(agent.say(*history)["messages"][-1])
    assert log() == [message.text for message in history]


def test_an_edit_of_history_without_a_checkpointer_gets_a_warning(make, log, caplog):
    agent = make(checkpointer=None)
    question, answer = agent.say("to Oslo")["messages"]
    agent.say(question, answer, "2?")
    assert not caplog.text
    agent.say(HumanMessage("to Bergen", id=question.id), answer, "3?")
    assert "differs" in caplog.text
    assert log() == ["to Oslo", "ok", "2?", "ok", "3?", "ok"]


def test_a_thread_that_the_first_release_checkpointed_goes_on(make, store, chat, log):
    class State(AgentState):
        memorystore: dict

    @after_agent(state_schema=State)
    def released(state, runtime):
        ids = [message.id for message in state["messages"]]
        return {"memorystore": {"run": f"{len(ids):032}", "loaded": True, "stored_ids": ids}}

    checkpointer = InMemorySaver()
    old = Agent(chat, released, replies=numbered(2), checkpointer=checkpointer)
    ask(old, 1, 2)
    store.append_messages(chat, [user("1?"), assistant("1!"), user("2?"), assistant("2!")])
    agent = make(checkpointer=checkpointer)
    agent.say(HumanMessage("edited", id="u2"), "3?")
    assert log() == [*agent.saw, "ok"] == ["1?", "1!", "2?", "2!", "edited", "3?", "ok"]
