import asyncio
import base64
import json

import pytest
from agents import Agent, RunConfig, Runner, RunState, SessionSettings, SQLiteSession, function_tool
from agents.exceptions import UserError
from agents.memory import OpenAIResponsesCompactionSession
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


async def test_settings_are_held_as_in_the_stock_session(connection, session, chat):
    assert session.session_settings == SessionSettings()
    limited = MemoryStoreSession(chat, connection, session_settings={"limit": 1})
    assert limited.session_settings == SessionSettings(limit=1)
    await session.add_items([said("1"), said("2")])
    assert await limited.get_items() == [said("2")]
    assert await run(limited, "3") == [[said("2"), said("3")]]
    with pytest.raises(TypeError, match="limitt"):
        MemoryStoreSession(chat, connection, session_settings={"limitt": 1})


async def test_a_negative_limit_is_no_limit(connection, chat):
    items = [said("1"), said("2"), said("3")]
    for settings, limit in ({"limit": 1}, -1), ({"limit": -2}, None):
        ours = MemoryStoreSession(chat, connection, session_settings=settings)
        stock = SQLiteSession(chat, session_settings=settings)
        for session in ours, stock:
            await session.clear_session()
            await session.add_items(items)
            assert await session.get_items(limit) == items
            session.close()


async def test_a_limit_behind_a_wrapping_session_sends_no_output_without_its_call(connection, chat):
    limited = MemoryStoreSession(chat, connection, session_settings={"limit": 2})
    call = function_call("weather", {"city": "Oslo"}, call_id="c1")
    await run(limited, "Weather?", [call], [assistant_message("Mild.")])
    wrapping = OpenAIResponsesCompactionSession(
        chat, limited, should_trigger_compaction=lambda _: False
    )
    [seen] = await run(wrapping, "Sure?")
    assert kinds(seen) == ["assistant", "user"]


@pytest.mark.parametrize("awaited", [False, True])
async def test_closing_ends_the_session_but_not_a_shared_client(session, connection, chat, awaited):
    await session.add_items([said("hi")])
    for _ in range(2):
        closing = session.close()
        if awaited:
            await closing
    for call in (
        session.get_items(),
        session.add_items([]),
        session.pop_item(),
        session.clear_session(),
    ):
        with pytest.raises(RuntimeError, match="is closed"):
            await call
    assert await MemoryStoreSession(chat, connection).get_items() == [said("hi")]


@pytest.mark.parametrize("inside_a_loop", [False, True])
def test_closing_releases_the_sessions_own_client(server, chat, monkeypatch, inside_a_loop):
    monkeypatch.setenv("MEMORYSTORE_ADDRESS", server.address)
    session = MemoryStoreSession(chat)

    async def use():
        await session.add_items([said("hi")])
        if inside_a_loop:
            await session.close()

    asyncio.run(use())
    session.close()
    with pytest.raises(ValueError, match="the client is closed"):
        asyncio.run(session._client.get_conversation(chat))


async def test_a_cancelled_write_has_ended_when_its_caller_goes_on(session, store, chat):
    write = asyncio.create_task(session.add_items([said("hi")]))
    await asyncio.sleep(0)
    write.cancel()
    with pytest.raises(asyncio.CancelledError):
        await write
    assert store.get_conversation(chat).message_count == 1


def with_photo(size):
    url = f"data:image/png;base64,{base64.b64encode(bytes(size)).decode()}"
    photo = {"type": "input_image", "image_url": url, "detail": "auto"}
    question = said([{"type": "input_text", "text": "Code 4711"}, photo])
    return [question, {"role": "assistant", "content": "Noted."}, said("Which code?")]


@pytest.mark.parametrize("size", [1 << 20, 5 << 20])
@pytest.mark.parametrize(
    "options", [None, WindowOptions(max_tokens=100_000)], ids=["log", "window"]
)
async def test_a_photo_costs_no_turn(connection, chat, options, size):
    session = MemoryStoreSession(chat, connection, window_options=options)
    await session.add_items(with_photo(size))
    assert await session.get_items() == with_photo(size)


async def test_a_photo_beyond_the_byte_budget_is_a_warning(connection, chat, caplog):
    session = MemoryStoreSession(chat, connection, window_options=WindowOptions(max_bytes=50_000))
    await session.add_items(with_photo(1 << 20))
    items = await session.get_items()
    assert kinds(items) == ["user", "assistant", "user"]
    assert "Code 4711" in json.dumps(items[0])
    assert "NOTE_CODE_MEDIA_LEFT_OUT" in caplog.text


@pytest.mark.parametrize("options", [None, WindowOptions()], ids=["log", "window"])
async def test_no_context_is_lost_on_the_way_to_the_model(connection, store, chat, options):
    session = MemoryStoreSession(chat, connection, window_options=options)
    prompts = [{"role": "system", "content": text} for text in ("No prices.", "It is Monday.")]
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed"}
    answer = assistant_message("Hm.", item_id="m1").model_dump(exclude_unset=True)
    await session.add_items([*prompts, said("To Oslo"), thought, answer, said("cut \ud83d")])
    store.append_messages(chat, [assistant("It opens at ", "9", " daily.")])
    store.update_message(chat, 3, user("To Bergen"))
    [seen] = await run(session, "And?")
    assert [item["content"] for item in seen[:2]] == ["No prices.", "It is Monday."]
    assert "To Bergen" in json.dumps(seen[2])
    assert seen[3:6] == [thought, answer, said("cut \ufffd")]
    assert "It opens at 9 daily." in json.dumps(seen[6])


@pytest.mark.parametrize("options", [None, WindowOptions()], ids=["log", "window"])
async def test_calls_that_share_an_id_all_reach_the_model(connection, chat, options):
    def turn(city, call_id="call_0"):
        call = {"type": "function_call", "call_id": call_id, "name": "f", "arguments": "{}"}
        return [
            said(city),
            call,
            {"type": "function_call_output", "call_id": call_id, "output": city},
        ]

    session = MemoryStoreSession(chat, connection, window_options=options)
    history = [*turn("Oslo"), *turn("Bergen"), *turn("Bodø", "call_0_2"), *turn("Alta")]
    await session.add_items(history)
    [seen] = await run(session, "And?")
    assert kinds(seen[:-1]) == kinds(history)
    calls, outputs = seen[1::3], seen[2::3]
    assert [output["output"] for output in outputs] == ["Oslo", "Bergen", "Bodø", "Alta"]
    assert [call["call_id"] for call in calls] == [output["call_id"] for output in outputs]
    assert (await session.get_items(-1))[: len(history)] == history


async def test_a_replayed_call_is_still_merged(session):
    call = {"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}"}
    await session.add_items(
        [call, {"type": "function_call_output", "call_id": "c1", "output": ""}] * 2
    )
    [seen] = await run(session, "And?")
    assert kinds(seen) == ["function_call", "function_call_output", "user"]


async def test_items_may_be_the_sdks_objects(session):
    await session.add_items([assistant_message("Hello.", item_id="m1")])
    [item] = await session.get_items()
    assert (item["id"], item["content"][0]["text"]) == ("m1", "Hello.")


async def paused(session):
    """Run until the refund waits for approval, save that, and return an agent to resume with."""
    model = ScriptedModel(
        [[function_call("refund", {}, call_id="c1")], [assistant_message("Done")]]
    )
    agent = Agent(name="test", model=model, tools=[refund])
    result = await Runner.run(agent, "Refund me", session=session, run_config=NO_TRACING)
    await session.save_run_state(result.to_state())
    return agent


async def test_a_saved_run_goes_to_exactly_one_taker(session, connection, chat, owner):
    assert await session.take_run_state(Agent(name="test")) is None
    agent = await paused(session)
    assert [each.name for each in (await session.get_run_state(agent)).get_interruptions()] == [
        "refund"
    ]
    takers = [MemoryStoreSession(chat, connection, owner=owner) for _ in range(8)]
    [state] = filter(None, await asyncio.gather(*(each.take_run_state(agent) for each in takers)))
    state.approve(*state.get_interruptions())
    result = await Runner.run(agent, state, session=takers[0], run_config=NO_TRACING)
    assert result.final_output == "Done"
    assert kinds(await session.get_items()) == [
        *("user", "function_call", "function_call_output", "assistant")
    ]
    assert await session.get_run_state(agent) is None


async def test_a_saved_run_stays_for_the_wrong_agent_or_owner_and_goes_with_the_session(
    session, connection, store, chat, owner
):
    agent = await paused(session)
    with pytest.raises(UserError, match="not found"):
        await session.take_run_state(Agent(name="another"))
    with pytest.raises(errors.FailedPreconditionError):
        await MemoryStoreSession(chat, connection, owner="bob").take_run_state(agent)
    state = await session.get_run_state(agent)
    await session.clear_session()
    assert await session.get_run_state(agent) is None
    store.erase_owner(owner)
    with pytest.raises(errors.NotFoundError):
        await session.save_run_state(state)
    assert not store.get_conversation(chat).etag


async def test_a_run_is_not_saved_to_a_new_conversation_with_the_same_id(
    session, connection, store, chat, owner
):
    model = ScriptedModel([[function_call("refund", {}, call_id="c1")]])
    agent = Agent(name="test", model=model, tools=[refund])
    result = await Runner.run(agent, "Refund me", session=session, run_config=NO_TRACING)
    other = MemoryStoreSession(chat, connection, owner=owner)
    await other.add_items([{"role": "user", "content": "Any news?"}])
    await session.save_run_state(result.to_state())
    loaded = await other.get_run_state(agent)
    store.erase_owner(owner)
    await session.add_items([{"role": "user", "content": "Hello again"}])
    for state in result.to_state(), loaded:
        for each in session, MemoryStoreSession(chat, connection, owner=owner):
            with pytest.raises(errors.NotFoundError):
                await each.save_run_state(state)
    loaded.approve(*loaded.get_interruptions())
    with pytest.raises(errors.NotFoundError):
        await Runner.run(agent, loaded, session=session, run_config=NO_TRACING)
    assert not list(store.list_state(chat))
    assert kinds(await session.get_items()) == ["user"]
