"""What the LangChain middleware stores and shows when a thread goes back to a checkpoint."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from memorystore import Client, WindowOptions, assistant, user
from tests.system.python_client.langchain_agent import (
    ask,
    ask_weather,
    hidden,
    numbered,
)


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
