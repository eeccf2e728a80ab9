import asyncio
import json

import pytest
from agents import Agent, RunConfig, Runner, RunState, SessionSettings, SQLiteSession, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from memorystore import (
    AsyncClient,
    ChatMessage,
    Role,
    ToolCall,
    WindowOptions,
    assistant,
    errors,
    native,
    system,
    text_of,
    tool_result,
    user,
)
from memorystore.adapters.openai_agents import MemoryStoreSession

NO_TRACING = RunConfig(tracing_disabled=True)


@function_tool
def weather(city: str) -> str:
    return f"12C in {city}"


@function_tool(needs_approval=True)
def refund() -> str:
    return "refunded"


@pytest.fixture
async def connection(server):
    async with AsyncClient(server.address) as client:
        yield client


@pytest.fixture
def session(connection, chat, owner):
    return MemoryStoreSession(chat, connection, owner=owner)


async def run(session, prompt, *steps):
    """Run a turn, and return the input of each model call."""
    model = ScriptedModel(steps or [[assistant_message("ok")]])
    agent = Agent(name="test", model=model, tools=[weather])
    await Runner.run(agent, prompt, session=session, run_config=NO_TRACING)
    return [call.input for call in model.calls]


def said(text):
    return {"role": "user", "content": text}


def kinds(items):
    return [item.get("role") or item["type"] for item in items]


async def test_the_model_sees_what_it_would_with_the_stock_session(session, store, chat, owner):
    async def converse(session):
        calls = [function_call("weather", {"city": c}, call_id=c) for c in ("Oslo", "Bergen")]
        inputs = await run(session, "Weather?", calls, [assistant_message("Mild.", item_id="m1")])
        inputs += await run(session, [{"role": "system", "content": "Be brief."}, said("Sure?")])
        return inputs, [await session.get_items(limit) for limit in (None, *range(11))]

    stock = SQLiteSession(chat)
    assert await converse(session) == await converse(stock)
    stock.close()
    assert store.get_conversation(chat).owner == owner
    results = [
        m.parts[0].tool_result for m in store.list_messages(chat) if m.role == Role.ROLE_TOOL
    ]
    assert [text_of(result) for result in results] == ["12C in Oslo", "12C in Bergen"]


async def test_a_run_resumes_after_an_approval(session):
    model = ScriptedModel(
        [[function_call("refund", {}, call_id="c1")], [assistant_message("Done.")]]
    )
    agent = Agent(name="test", model=model, tools=[refund])
    paused = await Runner.run(agent, "Refund me.", session=session, run_config=NO_TRACING)
    state = await RunState.from_string(agent, paused.to_state().to_string())
    state.approve(state.get_interruptions()[0])
    await Runner.run(agent, state, session=session, run_config=NO_TRACING)
    assert kinds(await session.get_items()) == [
        "user",
        "function_call",
        "function_call_output",
        "assistant",
    ]


async def test_odd_items_come_back_as_they_were(session):
    items = [
        {"id": "only-a-reference"},
        {"type": "future_item", "n": 2**63 + 1, "text": "\0🙂"},
        {"type": "function_call_output", "call_id": "orphan", "output": "x"},
        {"type": "function_call", "call_id": "open", "name": "f", "arguments": '{"port":'},
        said(""),
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e"},
    ]
    await session.add_items(items)
    assert await session.get_items() == items
    assert [await session.pop_item() for _ in range(7)] == [*reversed(items), None]


async def test_a_refused_batch_stores_nothing(session):
    with pytest.raises(errors.InvalidArgumentError):
        await session.add_items([said("fits"), said("x" * 13 * 2**20)])
    assert await session.get_items() == []


async def test_a_long_log_is_read_whole(session):
    items = [said(str(n)) for n in range(1100)]
    await session.add_items(items)
    assert await session.get_items() == items
    assert await session.get_items(1050) == items[50:]


async def test_other_frameworks_history_is_read_as_items(session, store, chat):
    call = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Oslo"}}
    from_javascript = tool_result("toolu_1", "12C")
    from_javascript.MergeFrom(native("openai.agents.js", {"type": "function_call_result"}))
    response = native(
        "anthropic", {"role": "assistant", "content": [{"type": "text", "text": "Hm."}, call]}
    )
    store.append_messages(chat, [user("Weather?"), response, from_javascript])
    [seen] = await run(session, "And now?")
    assert kinds(seen) == ["user", "assistant", "function_call", "function_call_output", "user"]
    assert json.loads(seen[2]["arguments"]) == {"city": "Oslo"}
    assert seen[2]["call_id"] == seen[3]["call_id"] == "toolu_1"
    assert await session.get_items(4) == (await session.get_items())[-4:]


async def test_popping_takes_one_item_of_a_message_that_is_several(session, store, chat):
    calls = (ToolCall(id=call_id, name="f", arguments="{}") for call_id in ("c1", "c2"))
    unseen = ChatMessage(role=Role.ROLE_ASSISTANT, id="no items")
    store.append_messages(chat, [user("Go."), assistant("Hm.", *calls), unseen])
    *kept, newest = await session.get_items()
    assert await session.pop_item() == newest
    assert await session.get_items() == kept
    assert list(store.list_messages(chat))[-1].id == "no items"


async def test_concurrent_pops_take_each_item_once(session):
    await session.add_items([said(str(n)) for n in range(6)])
    popped = await asyncio.gather(*(session.pop_item() for _ in range(6)))
    assert sorted(item["content"] for item in popped) == list("012345")


@pytest.mark.parametrize(
    "options",
    [
        {"window_options": WindowOptions(max_turns=1)},
        {"session_settings": SessionSettings(limit=2)},
    ],
)
async def test_a_short_view_is_never_written_back(connection, store, chat, options):
    store.append_messages(chat, [user("1?"), assistant("1!"), user("2?"), assistant("2!")])
    [seen] = await run(MemoryStoreSession(chat, connection, **options), "3?")
    assert kinds(seen) == ["user", "assistant", "user"]
    assert [text_of(m) for m in store.list_messages(chat)] == ["1?", "1!", "2?", "2!", "3?", "ok"]


async def test_clearing_keeps_the_conversation(session, store, chat, owner):
    store.append_messages(chat, [system("Be brief."), user("hi")], owner=owner)
    await session.clear_session()
    assert await session.get_items() == []
    assert text_of(store.get_window(chat).window.system_message) == "Be brief."


async def test_another_owners_conversation_is_out_of_reach(connection, store, chat):
    store.append_messages(chat, [user("private")], owner="alice")
    session = MemoryStoreSession(chat, connection, owner="bob", window_options=WindowOptions())
    for attempt in (
        session.get_items(),
        session.get_items(1),
        session.add_items([said("hi")]),
        session.pop_item(),
        session.clear_session(),
    ):
        with pytest.raises(errors.FailedPreconditionError, match="OWNER_MISMATCH"):
            await attempt
    assert store.get_conversation(chat).message_count == 1
