"""The conversation's log follows the thread, beside other agents, our middleware and erasure."""

import operator
import os
from contextvars import Context
from typing import Annotated, TypedDict

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, PIIMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Overwrite, interrupt

from memorystore import Client, errors, user
from memorystore.adapters.langchain import MemoryStoreMiddleware
from memorystore.adapters.langgraph import MemoryStoreSaver
from tests.system.python_client.langchain_agent import APPROVE, Agent, ask_weather
from tests.system.python_client.langgraph_saver.graphs import Chat, DeltaState, echo, stored_bytes

LONG = "long enough to be stored by itself " * 4


@pytest.mark.parametrize("has_middleware", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_paused_run_shows_its_call_and_nothing_is_stored_twice(
    new_saver, store, chat, owner, log, is_async, has_middleware
):
    def agent(*replies):
        middleware = [MemoryStoreMiddleware(store, owner=owner)] * has_middleware
        middleware.append(HumanInTheLoopMiddleware({"weather": True}))
        return Agent(
            chat, *middleware, replies=replies, checkpointer=new_saver(), is_async=is_async
        )

    agent(AIMessage("Hello.")).say("Hi")
    agent(ask_weather("Oslo")).say("Weather?")
    if not has_middleware:
        assert store.get_window(chat).window.pending_tool_call_ids == ["call_Oslo"]
    agent(AIMessage("It is mild.")).run(APPROVE)
    assert log() == ["Hi", "Hello.", "Weather?", "", "12C in Oslo", "It is mild."]
    window = store.get_window(chat, format="anthropic").window
    assert not window.pending_tool_call_ids
    assert '"tool_use"' in window.rendered_json
    assert len(list(store.search_messages("mild", owner=owner))) == 1


def test_the_middleware_takes_over_a_thread_and_stores_only_redacted_input(
    new_saver, store, chat, owner, log
):
    saver = new_saver()
    Agent(chat, checkpointer=saver).say("Hi")
    memory = MemoryStoreMiddleware(store, owner=owner)
    agent = Agent(chat, PIIMiddleware("email"), memory, checkpointer=saver)
    store.append_messages(chat, [user("From elsewhere")])
    agent.say("I am ann@example.com", durability="sync")
    assert log() == ["Hi", "ok", "From elsewhere", "I am [REDACTED_EMAIL]", "ok"]
    assert agent.saw == log()[:-1]


def test_other_agents_messages_outlast_all_that_the_thread_does(new_saver, store, chat, log):
    store.append_messages(chat, [user("before")])
    first = (ours := Chat(new_saver(), chat)).say("a")
    store.append_messages(chat, [user("between")])
    second = ours.say("b")
    store.append_messages(chat, [user("after")])
    assert ours.texts == ["a", "re: a", "b", "re: b"]

    ours.say("c", config=first)
    assert log() == ["before", "a", "re: a", "between", "after", "c", "re: c"]
    ours.say("d", config=second)
    assert log() == ["before", "a", "re: a", "between", "after", "b", "re: b", "d", "re: d"]
    ours.graph.update_state(ours.config, {"messages": Overwrite([])})
    assert log() == ["before", "between", "after"]


def test_an_edit_keeps_the_messages_place_and_labels(new_saver, store, chat, log):
    (ours := Chat(new_saver(), chat)).say("a", "b")
    liked = list(store.list_messages(chat))[1]
    liked.metadata["feedback"] = "up"
    store.update_message(chat, 2, liked)
    ours.update(AIMessage("better", id="re-a"))
    assert log() == ["a", "better", "b", "re: b"]
    assert [(m.sequence, dict(m.metadata)) for m in store.list_messages(chat)][1] == (
        2,
        {"feedback": "up"},
    )


def test_a_redaction_stays_in_the_log_and_does_not_reach_checkpoints(new_saver, store, chat, log):
    (ours := Chat(new_saver(), chat)).say("a", "b")
    store.update_message(chat, 1, user("[redacted]"))
    store.remove_messages(chat, sequences=[2])
    ours.update(RemoveMessage("re-b"))
    ours.say("c")
    assert log() == ["[redacted]", "b", "c", "re: c"]
    assert Chat(new_saver(), chat).texts == ["a", "re: a", "b", "c", "re: c"]


def test_the_next_checkpoint_mends_a_log_that_a_crash_left_stale(new_saver, chat, log, monkeypatch):
    (ours := Chat(new_saver(), chat)).say("a", "b")

    def fail(*_, **__):
        raise errors.UnavailableError("the process dies here")

    with monkeypatch.context() as patch:
        patch.setattr(Client, "remove_messages", fail)
        with pytest.raises(errors.UnavailableError):
            ours.update(RemoveMessage("re-a"), HumanMessage("c", id="c"))
    (ours := Chat(new_saver(), chat)).say("d")
    assert log() == ours.texts == ["a", "b", "re: b", "c", "d", "re: d"]


class Plain(TypedDict):
    messages: Annotated[list, operator.add]


def test_plain_dicts_are_copied_and_what_the_log_refuses_is_named(new_saver, chat, log, caplog):
    same, huge = {"role": "user", "content": "again"}, HumanMessage("x" * (7 << 20))
    ours = Chat(new_saver(), chat, lambda _: {"messages": [same]}, state=Plain)
    ours.run({"messages": [same, {"no": "message"}, huge, ("ai", "fine")]})
    assert log() == ["again", "fine", "again"]
    assert "not a valid message or is too large" in caplog.text
    assert len(ours.graph.get_state(ours.config).values["messages"]) == 5


class Cipher:
    """Like LangGraph's own, it gives other bytes each time."""

    aes = AESGCM(bytes(16))

    def encrypt(self, plaintext):
        nonce = os.urandom(12)
        return "aes", nonce + self.aes.encrypt(nonce, plaintext, None)

    def decrypt(self, _name, ciphertext):
        return self.aes.decrypt(ciphertext[:12], ciphertext[12:], None)


def test_an_encrypted_thread_shows_nothing_and_is_still_linear(new_saver, store, chat, log):
    sizes = []
    for turn in range(20):
        ours = Chat(new_saver(serde=EncryptedSerializer(Cipher())), chat)
        ours.say(f"{turn} secret {LONG * 20}", config=ours.config | {"metadata": {"m": "secret"}})
        sizes.append(len(stored_bytes(store, chat)))
    assert log() == []
    assert b"secret" not in stored_bytes(store, chat)
    assert len(ours.texts) == 40
    assert sizes[19] - sizes[14] < 1.3 * (sizes[6] - sizes[1])


def test_messages_key_chooses_what_is_copied(new_saver, chat, log):
    Chat(new_saver(messages_key=None), chat).say("a")
    assert log() == []
    Chat(new_saver(), chat).say("b")
    assert log() == ["a", "re: a", "b", "re: b"]


@pytest.mark.parametrize("is_created_anew", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_run_does_not_bring_back_what_was_erased_under_it(
    new_saver, store, chat, owner, log, caplog, is_async, is_created_anew
):
    saver = new_saver()

    def erase(state):
        store.erase_owner(owner)
        if is_created_anew:
            Context().run(Chat(new_saver(), chat).say, "new")  # Not as a subgraph of this run.
        return echo(state)

    Chat(saver, chat).say("secret")
    Chat(saver, chat, erase, is_async=is_async).run({"messages": ["more"]}, durability="sync")
    assert "erased, deleted or has expired" in caplog.text
    assert bool(store.get_conversation(chat).etag) == is_created_anew
    Chat(saver, chat).say("again")
    assert log() == ["new", "re: new"] * is_created_anew + ["again", "re: again"]
    assert b"secret" not in stored_bytes(store, chat)


@pytest.mark.parametrize("meanwhile", ["a look", "a turn"])
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_pause_does_not_bring_back_what_was_erased_earlier_in_its_run(
    new_saver, store, chat, owner, log, durability, meanwhile
):
    saver = new_saver()
    (other := Chat(saver, chat)).say("secret")

    def erase(_):
        store.erase_owner(owner)
        Context().run(lambda: other.say("new") if meanwhile == "a turn" else other.texts)

    pause = Chat(None, chat, lambda state: interrupt(state["messages"])).graph
    builder = StateGraph(MessagesState).add_sequence([erase, ("pause", pause)])
    graph = builder.add_edge(START, "erase").compile(checkpointer=saver)
    graph.invoke({"messages": ["more"]}, other.config, durability=durability)
    assert b"secret" not in stored_bytes(store, chat)
    assert log() == ["new", "re: new"] * (meanwhile == "a turn")


def test_a_thread_that_the_middleware_has_logged_is_imported_without_a_second_copy(
    store, chat, owner, log
):
    def say(saver, text):
        model = GenericFakeChatModel(messages=iter([f"re: {text}"]))
        middleware = [MemoryStoreMiddleware(store, owner=owner)]
        config = {"configurable": {"thread_id": chat, "user": owner}}
        create_agent(model, middleware=middleware, checkpointer=saver).invoke(
            {"messages": [text]}, config
        )

    say(old := InMemorySaver(), "a")
    MemoryStoreSaver(store, owner=owner).import_threads(old)
    say(MemoryStoreSaver(store, owner=lambda config: config["configurable"]["user"]), "b")
    assert log() == ["a", "re: a", "b", "re: b"]


def test_a_write_that_loses_a_race_halfway_leaves_the_thread_readable(
    new_saver, store, chat, log, monkeypatch
):
    rival, append = new_saver(), store.append_messages

    def append_and_be_overtaken(thread_id, messages, **options):
        response = append(thread_id, messages, **options)
        if len(messages) > 1:
            monkeypatch.undo()
            elsewhere = {"thread_id": chat, "checkpoint_ns": "other", "checkpoint_id": "1"}
            rival.put_writes({"configurable": elsewhere}, [("note", 1)], "task")
        return response

    monkeypatch.setattr(store, "append_messages", append_and_be_overtaken)
    needing_two_writes = [HumanMessage(f"{n} {'x' * 40_000}", id=str(n)) for n in range(40)]
    ours = Chat(new_saver(), chat, lambda _: {"messages": needing_two_writes}, state=DeltaState)
    ours.say("first", durability="sync")
    (cold := Chat(new_saver(), chat, state=DeltaState)).say("last")
    assert log() == cold.texts
    assert len(cold.texts) == 43
