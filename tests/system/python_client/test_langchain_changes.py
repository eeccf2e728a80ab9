"""Edits, removals, time travel, retries and erasure, through the LangChain middleware."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents.middleware import (
    AgentState,
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    after_agent,
    after_model,
    before_agent,
    before_model,
    wrap_tool_call,
)
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from memorystore import Client, WindowOptions, assistant, text_of, user
from memorystore.adapters.langchain import MemoryStoreMiddleware
from tests.system.python_client.langchain_agent import Agent, ScriptedModel, ask_weather

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


@pytest.fixture(params=["sync", "async"])
def make(request, store, chat, owner):
    """Makes an agent with the middleware, between `before` and `after`."""

    def make(*after, before=(), window=None, client=store, **options):
        memory = MemoryStoreMiddleware(client, owner=owner, window_options=window)
        options = {"checkpointer": InMemorySaver(), "is_async": request.param == "async", **options}
        return Agent(chat, *before, memory, *after, **options)

    return make


@pytest.fixture
def log(store, chat):
    def read():
        return [text_of(m) or text_of(m.parts[0].tool_result) for m in store.list_messages(chat)]

    return read


def numbered(count):
    return [AIMessage(f"{n}!", id=f"a{n}") for n in range(1, count + 1)]


def ask(agent, *numbers):
    for n in numbers:
        agent.say(HumanMessage(f"{n}?", id=f"u{n}"))
    return agent.state.config


class Counting(Client):
    """Counts the messages that it reads from logs."""

    read = 0

    def list_messages(self, *args, **options):
        pager = super().list_messages(*args, **options)
        pages = pager.pages

        def counted():
            for page in pages():
                self.read += len(page.messages)
                yield page

        pager.pages = counted
        return pager


# Edits and removals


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


def hidden(agent):
    return agent.graph.checkpointer.get(agent.config)["channel_values"]["memorystore"]["hidden"]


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


# Time travel


def test_abandoned_turns_are_hidden_and_come_back_while_others_messages_stay(
    make, store, chat, log
):
    agent = make(replies=numbered(3))
    first, second = ask(agent, 1), ask(agent, 2)
    store.append_messages(chat, [user("other")])
    agent.run({"messages": ["3?"]}, first)
    assert agent.saw == ["1?", "1!", "other", "3?"]
    agent.run({"messages": ["4?"]}, second)
    assert agent.saw == ["1?", "1!", "2?", "2!", "other", "4?"]
    assert log() == ["1?", "1!", "2?", "2!", "other", "3?", "3!", "4?", "ok"]


@pytest.mark.parametrize("step", [-1, 0, 1, 2])
def test_the_first_turn_can_be_run_again(make, store, chat, log, step):
    store.append_messages(chat, [user("other")])
    agent = make(replies=numbered(2))
    ask(agent, 1, 2)
    history = agent.graph.get_state_history(agent.config)
    agent.run(None, next(state for state in history if state.metadata["step"] == step).config)
    assert (agent.saw, log()) == (["other", "1?"], ["other", "1?", "1!", "2?", "2!", "ok"])


def test_going_back_undoes_no_redaction(make, store, chat, log):
    agent = make(replies=numbered(3))
    second = ask(agent, 1, 2)
    ask(agent, 3)
    store.update_message(chat, 1, user("[redacted]"))
    store.remove_messages(chat, sequences=[4])
    agent.run({"messages": ["4?"]}, second)
    assert agent.saw == ["[redacted]", "1!", "2?", "4?"]
    assert log() == ["[redacted]", "1!", "2?", "3?", "3!", "4?", "ok"]


@pytest.mark.parametrize("window", [WindowOptions(max_turns=3), WindowOptions(max_messages=5)])
def test_a_small_window_is_filled_from_the_branch(make, store, chat, log, window):
    checkpointer = InMemorySaver()
    agent = make(window=window, replies=numbered(12), checkpointer=checkpointer)
    second, last = ask(agent, 1, 2), ask(agent, *range(3, 13))
    before = log()
    agent.run({"messages": ["what if?"]}, second)
    assert agent.saw == ["1?", "1!", "2?", "2!", "what if?"]
    agent = make(window=window, checkpointer=checkpointer)
    agent.say("then?")
    assert (agent.saw, hidden(agent)) == (["2?", "2!", "what if?", "ok", "then?"], [[5, 24]])
    store.append_messages(chat, [user("other")])
    agent.run({"messages": ["back"]}, last)
    assert agent.saw == ["12?", "12!", "other", "back"]
    assert log() == [*before, "what if?", "ok", "then?", "ok", "other", "back", "ok"]


def test_a_token_budget_is_filled_from_the_branch(make):
    agent = make(window=WindowOptions(max_tokens=40), replies=numbered(20))
    tip = ask(agent, *range(1, 11))
    full = agent.saw
    ask(agent, *range(11, 21))
    agent.run({"messages": ["again"]}, tip)
    assert agent.saw[-3:] == ["10?", "10!", "again"]
    assert len(full) - 2 <= len(agent.saw) <= len(full) + 2 < 19


@pytest.mark.parametrize("turns", [1, 2])
def test_replaying_the_thread_keeps_the_log(make, log, turns):
    agent = make(window=WindowOptions(max_turns=turns), replies=numbered(5))
    last = ask(agent, 1, 2, 3, 4, 5)
    before = log()
    agent.run(None, list(agent.graph.get_state_history(agent.config))[-1].config)
    assert agent.saw == ["1?"]
    agent.run({"messages": ["6?"]}, last)
    assert agent.saw == ["5?", "5!", "6?"][-(2 * turns - 1) :]
    assert log() == [*before, "ok", "6?", "ok"]


def test_a_tool_that_is_run_again_keeps_its_result(make):
    agent = make(replies=[ask_weather("Oslo")])
    ask(agent, 1, 2)
    history = agent.graph.get_state_history(agent.config)
    agent.run(None, next(state for state in history if state.next == ("tools",)).config)
    ask(agent, 3)
    assert agent.saw == ["1?", "", "12C in Oslo", "ok", "3?"]


def test_a_summary_of_abandoned_turns_is_not_shown(make, store, chat):
    agent = make(replies=numbered(3))
    first = ask(agent, 1)
    ask(agent, 2, 3)
    etag = store.get_conversation(chat).etag
    store.save_summary(chat, "They asked 1 and 2.", through_sequence=4, base_etag=etag)
    agent.run({"messages": ["4?"]}, first)
    ask(agent, 5)
    assert agent.saw == ["1?", "1!", "4?", "ok", "5?"]


def test_a_fork_is_followed_also_if_the_run_names_no_checkpoint(make, log):
    agent = make(replies=numbered(2))
    first = ask(agent, 1)
    ask(agent, 2)
    agent.update(HumanMessage("edited", id="u1"), config=first)
    ask(agent, 3)
    assert agent.saw == ["edited", "1!", "3?"]
    assert log() == ["edited", "1!", "2?", "2!", "3?", "ok"]


@pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["stateless", "checkpointed"])
@pytest.mark.parametrize("questions", [list("abcdefghijkl"), ["a"] * 12], ids=["distinct", "same"])
def test_runs_that_overlap_are_all_stored(make, log, saver, questions):
    checkpointer = saver()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(make(checkpointer=checkpointer).say, questions))
    stored, said = Counter(log()), Counter([*questions, *["ok"] * 12])
    # A run can start from another's checkpoint, and then both store what that one had pending.
    assert stored >= said if checkpointer else stored == said


def test_an_agent_inside_a_graph_stores_each_turn_once(make, log):
    agent = make(checkpointer=None, replies=numbered(2))
    outer = StateGraph(MessagesState).add_node("agent", agent.graph).add_edge(START, "agent")
    agent.graph = outer.compile(InMemorySaver())
    ask(agent, 1, 2)
    assert log() == ["1?", "1!", "2?", "2!"]


def test_a_turn_reads_no_more_of_a_longer_log(make, server, store, chat, log):
    with Counting(server.address) as client:
        agent, stateless = make(client=client), make(client=client, checkpointer=None)
        ask(agent, 1)
        old = stateless.say("Long ago?")["messages"]
        store.append_messages(chat, [user("other"), assistant("other")] * 1500)
        tip = ask(agent, 2)
        assert client.read == 0
        agent.say(HumanMessage("edited", id="u2"))
        agent.run({"messages": ["3?"]}, tip)
        assert client.read < 20
        stateless.say("An example?", AIMessage("An example."), "4?")
        stateless.say(*old, "5?")
        assert client.read < 420
    assert log()[-6:] == ["An example?", "An example.", "4?", "ok", "5?", "ok"]


# Retries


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


# Erasure


@pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["stateless", "checkpointed"])
@pytest.mark.parametrize("reply", [lambda: AIMessage("secret"), lambda: ask_weather("Oslo")])
def test_a_run_does_not_bring_an_erased_conversation_back(
    make, store, chat, owner, log, caplog, saver, reply
):
    def erase():
        store.erase_owner(owner)
        return reply()

    agent = make(replies=[erase], checkpointer=saver())
    assert agent.say("private")["messages"][-1].type == "ai"
    assert not store.get_conversation(chat).etag
    assert caplog.text.count("not stored") == 1
    agent.say("new")
    assert (agent.saw, log()) == (["new"], ["new", "ok"])


def test_a_reply_stays_out_of_a_new_conversation_of_the_same_id(make, store, chat, log):
    def start_anew():
        store.delete_conversation(chat)
        store.append_messages(chat, [user("new")])
        return AIMessage("secret")

    make(replies=[start_anew]).say("private")
    assert log() == ["new"]


@pytest.mark.parametrize("resumes", [True, False])
def test_an_interrupted_run_stays_erased(make, store, chat, owner, log, resumes):
    agent = make(HumanInTheLoopMiddleware({"weather": True}), replies=[ask_weather("Oslo")])
    agent.say("private")
    store.erase_owner(owner)
    if resumes:
        agent.run(APPROVE)
        assert not store.get_conversation(chat).etag
    agent.say("new")
    assert (agent.saw, log()) == (["new"], ["new", "ok"])


@pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["stateless", "checkpointed"])
def test_a_retry_does_not_bring_an_erased_conversation_back(make, store, chat, owner, saver):
    def erase():
        store.erase_owner(owner)
        return ValueError()

    make(replies=[erase], checkpointer=saver()).run(
        {"messages": [HumanMessage("private")]}, attempts=2
    )
    assert not store.get_conversation(chat).etag


@pytest.mark.parametrize("erases", [True, False], ids=["erased", "removed"])
def test_a_history_that_is_sent_again_brings_nothing_back(
    make, store, chat, owner, log, caplog, erases
):
    agent = make(replies=numbered(4))
    history = agent.say(HumanMessage("private", id="u1"))["messages"]
    if erases:
        store.erase_owner(owner)
    else:
        store.remove_messages(chat, sequences=[1])
    for n in (2, 3, 4):
        history.append(HumanMessage(f"{n}?", id=f"u{n}"))
        history.append(agent.say(*history)["messages"][-1])
    assert log() == [*agent.saw, "4!"] == [m.text for m in history[2 if erases else 1 :]]
    assert "not stored again" in caplog.text


@pytest.mark.parametrize("holder", ["caller", "outer graph"])
def test_a_history_that_is_kept_elsewhere_is_new_input_after_an_erasure(
    make, store, owner, log, holder
):
    """The guide states this limit: nothing is left by which to know the messages."""
    agent = make(checkpointer=None)
    if holder == "outer graph":
        outer = StateGraph(MessagesState).add_node("agent", agent.graph).add_edge(START, "agent")
        agent.graph = outer.compile(InMemorySaver())
    history = agent.say("private")["messages"]
    store.erase_owner(owner)
    agent.say(*(history if holder == "caller" else []), "new")
    assert log() == ["private", "ok", "new", "ok"]
