"""The LangChain middleware stores a retried input once, and a repeated one each time."""

import threading

import pytest
from langchain.agents.middleware import (
    wrap_tool_call,
)
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError

from memorystore import assistant, user
from memorystore.adapters.langchain import MemoryStoreMiddleware
from tests.system.python_client.langchain_agent import (
    Agent,
    ask_weather,
    numbered,
)


@pytest.mark.parametrize("given", ["hi", {"role": "user", "content": "hi"}, HumanMessage("hi")])
@pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["stateless", "checkpointed"])
def test_with_retry_is_as_without_the_middleware(make, chat, log, given, saver):
    plain = Agent(chat, replies=[ValueError(), ValueError()], checkpointer=saver())
    agent = make(replies=[ValueError(), ValueError()], checkpointer=saver())
    expected = plain.run({"messages": [given]}, attempts=3)["messages"]
    agent.run({"messages": [given]}, attempts=3)
    assert agent.saw == plain.saw
    assert log() == [message.text for message in expected]


@pytest.mark.parametrize(
    "given", [HumanMessage("hi"), {"role": "user", "content": "hi", "id": "u"}]
)
@pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["stateless", "checkpointed"])
def test_a_retry_keeps_the_failed_attempts_steps(make, chat, log, given, saver):
    def replies():
        return [ask_weather("Oslo"), ValueError(), ValueError()]

    plain = Agent(chat, replies=replies(), checkpointer=saver())
    agent = make(replies=replies(), checkpointer=saver())
    for each in (plain, agent):
        each.run({"messages": [given]}, attempts=3)
    assert (agent.saw, log()) == (plain.saw, ["hi", "", "12C in Oslo", "ok"])


def test_a_retry_with_history_stores_its_input_once(make, log):
    agent = make(checkpointer=None, replies=[*numbered(1), ValueError()])
    history = agent.say(SystemMessage("Be brief."), "1?")["messages"]
    agent.run({"messages": [*history, "2?"]}, attempts=2)
    assert (agent.saw, log()) == (["Be brief.", "1?", "1!", "2?"], ["1?", "1!", "2?", "ok"])


@pytest.mark.parametrize("yes", ["yes", HumanMessage("yes")])
@pytest.mark.parametrize("writer", ["person", "worker"])
def test_the_same_words_after_anothers_are_no_retry(make, store, chat, log, yes, writer):
    agent = make(checkpointer=None, replies=[ValueError("down")])
    with pytest.raises(ValueError, match="down"):
        agent.say(yes)
    if writer == "person":
        store.append_messages(chat, [user("hello?"), assistant("Insurance?")])
    else:
        make(checkpointer=None, replies=[AIMessage("Insurance?")]).say("hello?")
    agent.say(yes)
    assert log() == [*agent.saw, "ok"] == ["yes", "hello?", "Insurance?", "yes", "ok"]


def test_the_same_words_with_another_id_are_no_retry(make, log):
    agent = make(checkpointer=None, replies=[ValueError("down")])
    with pytest.raises(ValueError, match="down"):
        agent.say(HumanMessage("+1", id="alice"))
    agent.say(HumanMessage("+1", id="bob"))
    assert log() == ["+1", "+1", "ok"]


def test_the_same_words_during_a_run_are_no_retry(store, chat, log, worker):
    def meanwhile():
        worker.submit(Agent(chat, memory).say, "+1").result()
        return ValueError("down")

    memory = MemoryStoreMiddleware(store)
    with pytest.raises(ValueError, match="down"):
        Agent(chat, memory, replies=[meanwhile]).say("+1")
    assert log() == ["+1", "+1", "ok"]


def test_the_same_words_to_a_subagent_are_no_retry(store, chat, log):
    @wrap_tool_call
    def delegate(request, handler):
        Agent(chat, memory, replies=[AIMessage("inner")]).say("hi")
        return handler(request)

    memory = MemoryStoreMiddleware(store)
    Agent(chat, memory, delegate, replies=[ask_weather("Oslo")]).say("hi")
    assert log() == ["hi", "hi", "inner", "", "12C in Oslo", "ok"]


@pytest.mark.parametrize("limit", [6, 100], ids=["recursion limit", "model error"])
def test_the_same_words_after_stored_steps_are_no_retry(store, chat, log, limit):
    memory = MemoryStoreMiddleware(store)
    first = Agent(chat, memory, replies=[ask_weather("Oslo"), ask_weather("Rome"), ValueError()])
    with pytest.raises((GraphRecursionError, ValueError)):
        first.run({"messages": ["go on"]}, {**first.config, "recursion_limit": limit})
    before = log()
    second = Agent(chat, memory)
    second.say("go on")
    assert before[:3] == ["go on", "", "12C in Oslo"]
    assert log() == [*second.saw, "ok"] == [*before, "go on", "ok"]


def test_the_same_words_in_a_later_turn_are_no_retry(make, log):
    agent = make(checkpointer=None, replies=[ValueError("down")])
    with pytest.raises(ValueError, match="down"):
        agent.say("yes")
    for text in ("hello?", "yes", "yes"):
        agent.say(text)
    assert log() == ["yes", "hello?", "ok", "yes", "ok", "yes", "ok"]


def test_a_slow_run_is_not_taken_for_failed(make, log, worker):
    is_waiting, may_answer = threading.Event(), threading.Event()

    def slow():
        is_waiting.set()
        may_answer.wait()
        return AIMessage("slow")

    agent = make(checkpointer=None, replies=[ask_weather("Oslo"), slow, AIMessage("fast")])
    first = worker.submit(agent.say, "hi")
    is_waiting.wait()
    try:
        agent.say("hi")
    finally:
        may_answer.set()
    first.result()
    assert log() == ["hi", "", "12C in Oslo", "hi", "fast", "slow"]
