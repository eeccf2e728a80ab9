"""Checkpoints read back as they do from LangGraph's own savers, in far less space."""

import operator
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, Overwrite, Send, interrupt
from pydantic import BaseModel

from memorystore import AsyncClient, StateChange, errors
from memorystore.adapters.langgraph import MemoryStoreSaver
from tests.system.python_client.langgraph_saver.graphs import Chat, DeltaState, echo, stored_bytes

LONG = "long enough to be stored by itself " * 4


@dataclass
class Ticket:
    title: str


def put_values(saver, thread_id, values):
    checkpoint = empty_checkpoint() | {"channel_values": values}
    return saver.put({"configurable": {"thread_id": thread_id}}, checkpoint, {}, {})


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("state", [MessagesState, DeltaState])
@pytest.mark.parametrize("is_async", [False, True])
def test_random_histories_equal_those_of_langgraphs_own_saver(
    new_saver, chat, log, is_async, state, durability
):
    savers = [new_saver(), new_saver()]
    ours = [Chat(saver, chat, state=state, is_async=is_async) for saver in savers]
    theirs, dice = Chat(InMemorySaver(), chat, state=state), random.Random(7)
    for step in range(16):
        one, kind = dice.choice(ours), dice.choice(["say"] * 3 + ["edit", "remove", "back"])
        messages = theirs.graph.get_state(theirs.config).values.get("messages", [])
        victim, back = dice.choice(messages or [None]), dice.randrange(6)
        text = f"{step} {LONG * (step % 2)}"
        for each in one, theirs:
            if kind == "say" or len(messages) < 3:
                each.say(text, durability=durability)
            elif kind == "edit":
                each.update(victim.model_copy(update={"content": text}))
            elif kind == "remove":
                each.update(RemoveMessage(victim.id))
            else:
                ended = [s for s in each.graph.get_state_history(each.config) if not s.next]
                each.say(text, config=ended[back % len(ended)].config, durability=durability)
        assert log() == one.texts == theirs.texts
    assert Chat(new_saver(), chat, state=state).history() == ours[0].history() == theirs.history()


def test_values_come_back_as_the_serializer_alone_would_give_them(new_saver, chat):
    image = {"type": "image", "base64": "QUJD" * 100, "mime_type": "image/png"}
    values = {
        "scalars": [1, 1.0, True, None, "", b"", LONG],
        "numbers": list(range(3000)),
        "tuple": (1, LONG, [LONG], ()),
        "keys": {1: LONG, "1": {"deep": [LONG, {"deeper": (LONG,)}]}, 0: None, "empty": {}},
        "equal": [{"a": 1}, {"a": True}, {"a": 1.0}] * 40,
        "objects": [Ticket(LONG), datetime(2030, 1, 1, tzinfo=UTC), {LONG}],
        "sends": [Send("node", {"messages": [HumanMessage(LONG, id="h")]}), Send("node", 1)],
        "overwrite": Overwrite([LONG, LONG]),
        "rich": [
            HumanMessage([{"type": "text", "text": LONG}, image], id="h", custom="extra"),
            AIMessage(LONG, tool_calls=[{"id": "c", "name": "f", "args": {"x": [1]}}]),
            ToolMessage(LONG, tool_call_id="c", artifact={"raw": b"\xff"}),
        ],
        "in pieces": [Ticket(random.Random(2).randbytes(20_000).hex()), Ticket("x" * 9000)],
        "large": random.Random(1).randbytes(13 << 20),
        "many": [{"row": number, "text": f"{number} {LONG}"} for number in range(3000)],
    }
    serde = JsonPlusSerializer(allowed_msgpack_modules=[(Ticket.__module__, "Ticket")])
    expected = {name: serde.loads_typed(serde.dumps_typed(value)) for name, value in values.items()}
    config = put_values(writer := new_saver(serde=serde), chat, values)
    for saver in writer, writer, new_saver(serde=serde):
        got = saver.get(config)["channel_values"]
        assert got == expected
        assert repr(got["equal"]) + repr(got["rich"]) == repr(expected["equal"]) + repr(
            expected["rich"]
        )


def test_a_message_that_is_changed_in_place_changes_no_earlier_checkpoint(new_saver, chat, log):
    def tamper(state):
        first = state["messages"][0]
        first.additional_kwargs["seen"] = first.additional_kwargs.get("seen", 0) + 1
        first.content += "!"
        return echo(state)

    ours = Chat(new_saver(), chat, tamper)
    ends = [ours.say(text, durability="sync") for text in (LONG, "b", "c")]
    for reader in ours, Chat(new_saver(), chat):
        firsts = [reader.graph.get_state(end).values["messages"][0] for end in ends]
        assert [(m.text, m.additional_kwargs) for m in firsts] == [
            (LONG + "!" * count, {"seen": count}) for count in (1, 2, 3)
        ]
    assert log()[0] == LONG + "!!!"


def test_the_slightest_change_in_a_long_list_is_noticed_also_after_pruning(new_saver, chat):
    saver, dice = new_saver(), random.Random(5)
    messages = [HumanMessage(f"{n} {LONG}", additional_kwargs={"n": 1}) for n in range(70)]
    for step in range(30):
        dice.choice(messages).additional_kwargs["n"] = dice.choice([1, 1.0, True])
        config = put_values(saver, chat, {"messages": messages, "half": messages[: 5 * step]})
        if step % 4 == 0:
            saver.prune([chat])
        for reader in saver, new_saver():
            assert repr(reader.get(config)["channel_values"]["messages"]) == repr(messages)
        if step % 9 == 0:
            put_values(saver, chat, {})
            dice.choice([saver, new_saver()]).prune([chat])


@pytest.mark.parametrize("window", [None, 30])
def test_each_text_is_stored_once_and_a_turn_writes_no_more_in_a_long_thread(
    new_saver, store, chat, window
):
    def reply(state):
        old = state["messages"][:-window] if window else []
        said = AIMessage(f"answer-{state['messages'][-1].text[9:]}")
        return {"messages": [*(RemoveMessage(each.id) for each in old), said]}

    sizes = []
    for turn in range(80):
        if turn % 10 == 0:
            ours = Chat(new_saver(), chat, reply)
            sizes.append(len(stored_bytes(store, chat)))
        ours.run({"messages": [("user", f"question-{turn}-{'x' * 500}")]})
    stored = stored_bytes(store, chat)
    for turn in range(80):
        assert stored.count(b"question-%d-" % turn) == stored.count(b"answer-%d-" % turn) == 1
    assert len(stored) - sizes[7] < 1.3 * (sizes[3] - sizes[2])


class ModelState(BaseModel):
    messages: Annotated[list, add_messages] = []


@dataclass
class DataclassState:
    messages: Annotated[list, add_messages]


class Notes(TypedDict):
    lines: Annotated[list, operator.add]
    files: Annotated[dict, operator.or_]


def in_a_subgraph(state):
    def build(saver, chat, text):
        inner = Chat(None, chat, lambda _: {"messages": [AIMessage(text(500))]}, state=state)
        ours = Chat(saver, chat, inner.graph, state=state)
        return lambda: ours.say(text(500))

    return build


def in_an_interrupt(saver, chat, text):
    ours = Chat(saver, chat, lambda state: interrupt({"history": state["messages"]}) and None)
    return lambda: (ours.say(text(1000)), ours.run(Command(resume="go on")))


def as_notes(saver, chat, text):
    ours = Chat(saver, chat, lambda _: None, state=Notes)
    return lambda: ours.run(
        {"lines": [text(70) for _ in range(9)], "files": {text(60): text(99) for _ in range(5)}}
    )


@pytest.mark.parametrize(
    "build", [in_a_subgraph(ModelState), in_a_subgraph(DataclassState), in_an_interrupt, as_notes]
)
def test_storage_is_linear_wherever_the_growing_value_is(new_saver, store, chat, build):
    dice, sizes = random.Random(3), []
    take_turn = build(new_saver(), chat, lambda size: dice.randbytes(size // 2).hex())
    for _ in range(2):
        for _ in range(30):
            take_turn()
        sizes.append(len(stored_bytes(store, chat)))
    assert sizes[1] < 2.3 * sizes[0]


class Work(TypedDict):
    messages: Annotated[list, operator.add]
    done: Annotated[list, operator.add]


def fanning_out(saver, calls):
    """Sends the whole state to a subgraph for each of three jobs, and each asks for approval."""

    def prepare(state):
        calls.append(state["done"][0])

    def approve(state):
        return {"done": [f"{state['done'][0]}: {interrupt(state['done'][0])}"]}

    inner = StateGraph(Work).add_sequence([prepare, approve]).add_edge(START, "prepare").compile()
    outer = StateGraph(Work).add_node(
        "job", lambda state: {"done": inner.invoke(state)["done"][1:]}
    )
    outer.add_conditional_edges(START, lambda s: [Send("job", s | {"done": [j]}) for j in "abc"])
    return outer.compile(checkpointer=saver)


@pytest.mark.parametrize("keep_last", [None, 1])
def test_parallel_subgraphs_pause_and_resume_one_by_one(new_saver, store, chat, keep_last):
    calls, config = [], {"configurable": {"thread_id": chat}}
    given = {"messages": [HumanMessage(LONG)], "done": []}
    pauses = fanning_out(new_saver(keep_last=keep_last), calls).invoke(given, config)
    for pause in pauses["__interrupt__"]:
        graph = fanning_out(new_saver(keep_last=keep_last), calls)
        result = graph.invoke(Command(resume={pause.id: pause.value.upper()}), config)
    assert result["done"] == ["a: A", "b: B", "c: C"]
    assert sorted(calls) == ["a", "b", "c"]
    assert stored_bytes(store, chat).count(LONG.encode()) == 1
    if keep_last:
        assert len(list(new_saver().list(config))) == 1


def test_processes_that_share_a_thread_and_prune_it_lose_nothing(new_saver, chat):
    def work(number):
        saver = new_saver()
        for step in range(12):
            values = {"shared": [LONG * n for n in range(1, 12)], "own": f"{number} {step} {LONG}"}
            got = saver.get(put_values(saver, chat, values))
            assert got is None or got["channel_values"] == values
            put_values(saver, chat, {})
            saver.prune([chat])
            assert all(each.checkpoint["id"] for each in saver.list(None))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert len(list(new_saver().list(None))) == 1


def test_a_lost_node_is_an_error_and_not_a_shorter_history(new_saver, store, chat):
    Chat(new_saver(), chat).say(LONG)
    lost = next(e for e in store.list_state(chat) if e.value.endswith(LONG.encode()))
    store.update_state(chat, [StateChange(key=lost.key, remove=True)])
    with pytest.raises(errors.DataLossError, match="lacks some of its data"):
        Chat(new_saver(), chat).say("more")


def test_another_owners_thread_is_neither_read_nor_changed(new_saver, store, chat):
    by_config = MemoryStoreSaver(store, owner=lambda config: config["configurable"]["user"])
    theirs = Chat(by_config, chat)
    theirs.config["configurable"]["user"] = "ann"
    theirs.say("secret")
    assert store.get_conversation(chat).owner == "ann"
    saver, config = new_saver(), {"configurable": {"thread_id": chat}}
    for call in (
        lambda: by_config.get_tuple({"configurable": {"thread_id": chat, "user": "bob"}}),
        lambda: saver.get_tuple(config),
        lambda: list(saver.list(config)),
        lambda: put_values(saver, chat, {}),
        lambda: saver.prune([chat]),
        lambda: saver.copy_thread(chat, f"{chat}-copy"),
        lambda: saver.delete_thread(chat),
    ):
        with pytest.raises(errors.FailedPreconditionError, match="OWNER_MISMATCH"):
            call()
    assert list(saver.list(None)) == []
    assert theirs.texts == ["secret", "re: secret"]


@pytest.mark.parametrize("state", [MessagesState, DeltaState])
def test_an_owner_function_serves_the_configurations_that_langgraph_makes(store, chat, state):
    saver = MemoryStoreSaver(store, owner=lambda config: config["configurable"]["user"])
    ours = Chat(saver, chat, Chat(None, chat, asking).graph, state=state)
    ours.config["configurable"]["user"] = "ann"
    first = ours.say("a")
    ours.say("ask")
    [task] = ours.graph.get_state(ours.config, subgraphs=True).tasks
    assert task.state.values["messages"][-1].text == "ask"
    ours.update(AIMessage("edited", id="re-a"))
    assert len(ours.history()) == 6
    ours.say("b", config=first)
    assert ours.texts == ["a", "re: a", "b", "re: b"]
    with pytest.raises(KeyError, match="user"):
        saver.get_tuple({"configurable": {"thread_id": chat}})
    store.erase_owner("ann")
    with pytest.raises(KeyError, match="user"):
        ours.say("nobody's", config=first)
    assert not store.get_conversation(chat).etag


async def test_an_async_client_serves_a_sync_graph_too_until_it_is_closed(server, chat):
    async with AsyncClient(server.address) as client:
        ours = Chat(MemoryStoreSaver(client), chat)
        ours.say("a")
        await ours.graph.ainvoke({"messages": ["b"]}, ours.config)
        assert ours.texts == ["a", "re: a", "b", "re: b"]
    with pytest.raises(ValueError, match="closed"):
        ours.say("c")


def asking(state):
    if state["messages"][-1].text == "ask":
        return {"messages": [AIMessage(interrupt("sure?"), id="approved")]}
    return echo(state)


@pytest.mark.parametrize("state", [MessagesState, DeltaState])
async def test_threads_are_imported_from_another_saver(new_saver, chat, log, tmp_path, state):
    path = tmp_path / "old.db"
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        old = Chat(source := SqliteSaver(connection), chat, asking, state=state)
        old.say(*"abcdef", "ask")
        Chat(source, f"{chat}-other").say("other")
        count, history = len(list(source.list(None))), old.history()
        assert new_saver().import_threads(source) == count
    async with AsyncSqliteSaver.from_conn_string(str(path)) as source:
        assert await new_saver().aimport_threads(source) == count

    ours = Chat(new_saver(), chat, asking, state=state)
    assert ours.history() == history
    assert log() == ours.texts
    ours.run(Command(resume="yes"))
    ours.say("g")
    assert log()[-4:] == ours.texts[-4:] == ["ask", "yes", "g", "re: g"]
    assert Chat(new_saver(), f"{chat}-other").texts == ["other", "re: other"]


@pytest.mark.parametrize("target_exists", [False, True])
def test_a_copied_thread_goes_its_own_way(new_saver, store, chat, log, target_exists):
    saver, copy_id = new_saver(), f"{chat}-copy"
    Chat(saver, chat).say("a")
    if target_exists:
        store.update_conversation(copy_id, title="Made by the app")
    saver.copy_thread(chat, copy_id)
    (copy := Chat(saver, copy_id)).update(RemoveMessage("re-a"))
    copy.say("b")
    assert [m.parts[0].text for m in store.list_messages(copy_id)] == ["a", "b", "re: b"]
    assert log() == ["a", "re: a"]
