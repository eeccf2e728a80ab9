"""A run that has seen a conversation does not bring it back, and a later run starts afresh."""

import asyncio
import gc
from contextlib import suppress
from types import SimpleNamespace

import pytest
from agents import Agent, RunConfig, RunContextWrapper, Runner, RunState, function_tool
from agents.memory import OpenAIResponsesCompactionSession
from agents.testing import ScriptedModel, assistant_message, function_call

from memorystore import AsyncClient, WindowOptions, errors, text_of, user
from memorystore.adapters.openai_agents import MemoryStoreSession

NO_TRACING = RunConfig(tracing_disabled=True)
ASKS = {"role": "user", "content": "Hi"}
ANSWERS = {"role": "assistant", "content": "Hello."}


@pytest.fixture
async def connection(server):
    async with AsyncClient(server.address) as client:
        yield client


@pytest.fixture
def session(connection, chat, owner):
    return MemoryStoreSession(chat, connection, owner=owner)


@pytest.fixture
def erase(connection, owner):
    return lambda: connection.erase_owner(owner)


@pytest.fixture
def log(store, chat):
    """Returns the texts of the log, or None if there is no conversation."""

    def read():
        texts = [text_of(message) for message in store.list_messages(chat)]
        return texts if store.get_conversation(chat).etag else None

    return read


def gone():
    return pytest.raises(errors.NotFoundError, match="these items are not stored")


class InterruptedModel(ScriptedModel):
    """Says "ok", after something has happened while it was thinking."""

    def __init__(self, meanwhile):
        super().__init__([[assistant_message("ok")]])
        self._meanwhile = meanwhile

    async def get_response(self, *args, **kwargs):
        await self._meanwhile()
        return await super().get_response(*args, **kwargs)

    async def stream_response(self, *args, **kwargs):
        await self._meanwhile()
        async for event in super().stream_response(*args, **kwargs):
            yield event


async def run(session, prompt, meanwhile=lambda: asyncio.sleep(0), streamed=False, **options):
    agent = Agent(name="test", model=InterruptedModel(meanwhile))
    options |= {"session": session, "run_config": NO_TRACING}
    if streamed:
        async for _ in Runner.run_streamed(agent, prompt, **options).stream_events():
            pass
    else:
        await Runner.run(agent, prompt, **options)


def compacting(session, compact=None):
    return OpenAIResponsesCompactionSession(
        session.session_id,
        session,
        client=SimpleNamespace(responses=SimpleNamespace(compact=compact)),
        compaction_mode="input",
        should_trigger_compaction=lambda _: False,
    )


@pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("wrap", [lambda session: session, compacting], ids=["bare", "wrapped"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"window_options": WindowOptions(max_turns=5)},
        {"session_settings": {"limit": 3}},
        {"session_settings": {"limit": 0}},
    ],
    ids=["log", "window", "limit", "no history"],
)
async def test_a_reply_does_not_undo_an_erasure(
    connection, chat, owner, erase, log, options, wrap, streamed
):
    session = wrap(MemoryStoreSession(chat, connection, owner=owner, **options))
    for _ in "in the first turn", "in a later one":
        with gone():
            await run(session, "Secret", erase, streamed)
        assert log() is None
        await run(session, "Anew", streamed=streamed)
        assert log() == ["Anew", "ok"]
    await erase()
    await run(session, "Between runs", streamed=streamed)
    assert log() == ["Between runs", "ok"]


async def test_a_reply_does_not_undo_a_deletion(connection, chat, log):
    session = MemoryStoreSession(chat, connection)
    with gone():
        await run(session, "Secret", lambda: connection.delete_conversation(chat))
    assert log() is None


async def test_a_reply_does_not_join_the_conversation_of_a_newer_run(session, erase, log):
    async def meanwhile():
        await erase()
        await session.get_items()
        await run(session, "Anew")

    with gone():
        await run(session, "Secret", meanwhile)
    assert log() == ["Anew", "ok"]


async def test_other_writers_do_not_stop_a_run(session, connection, chat, log):
    async def meanwhile():
        await session.clear_session()
        await connection.append_messages(chat, [user("From elsewhere")])

    await run(session, "Hi", meanwhile)
    assert log() == ["From elsewhere", "ok"]


async def test_a_context_that_runs_share_starts_afresh_too(connection, chat, owner, erase, log):
    session = MemoryStoreSession(chat, connection, owner=owner, session_settings={"limit": 4})
    context = RunContextWrapper(None)
    with gone():
        await run(session, "Secret", erase, context=context)
    await run(session, "Anew", context=context)
    assert log() == ["Anew", "ok"]


@pytest.mark.parametrize("erased", ["in the pause", "after the tool"])
async def test_a_resumed_run_does_not_undo_an_erasure(
    session, connection, chat, owner, erase, log, erased
):
    @function_tool(needs_approval=True)
    def refund() -> str:
        return "refunded"

    model = ScriptedModel([[function_call("refund", {}, call_id="c1")]])
    agent = Agent(name="test", model=model, tools=[refund])
    paused = await Runner.run(agent, "Refund me.", session=session, run_config=NO_TRACING)
    state = await RunState.from_string(agent, paused.to_state().to_string())
    state.approve(state.get_interruptions()[0])
    if erased == "in the pause":
        await erase()
    agent.model = InterruptedModel(erase if erased == "after the tool" else log)
    elsewhere = MemoryStoreSession(chat, connection, owner=owner)
    with gone():
        await Runner.run(agent, state, session=elsewhere, run_config=NO_TRACING)
    assert log() is None


async def compact(**request):
    return SimpleNamespace(output=[ASKS, {"type": "compaction", "encrypted_content": "e"}])


async def test_a_compaction_does_not_undo_an_erasure(session, erase, log):
    async def compact_while_erasing(**request):
        await erase()
        return await compact()

    await session.add_items([ASKS, ANSWERS])
    # Some versions of the SDK see that the history is gone, and do not try to write.
    with suppress(errors.NotFoundError):
        await compacting(session, compact_while_erasing).run_compaction({"force": True})
    assert log() is None


@pytest.mark.parametrize("history", [[ASKS], [ASKS, ANSWERS]], ids=["question", "turn"])
@pytest.mark.parametrize("step", ["clear_session", "add_items"])
async def test_the_rollback_of_a_compaction_does_not_undo_an_erasure(
    session, erase, log, step, history
):
    """The SDK clears the session and adds the compaction. If that fails, it adds the history."""
    original = getattr(session, step)

    async def erase_first(*args):
        delattr(session, step)
        await erase()
        await original(*args)

    await session.add_items(history)
    setattr(session, step, erase_first)
    with gone():
        await compacting(session, compact).run_compaction({"force": True})
    assert log() is None
    await run(compacting(session), "Anew")
    assert log() == ["Anew", "ok"]


async def test_the_programs_own_reply_is_refused_until_it_starts_afresh(session, erase, log):
    await session.add_items([ASKS])
    for start_afresh in session.get_items, session.clear_session:
        await session.get_items()
        await erase()
        with gone():
            await session.add_items([ANSWERS])
        assert log() is None
        await start_afresh()
        await session.add_items([ANSWERS])
        assert log() == ["Hello."]
    await erase()
    await session.add_items([ASKS, ANSWERS])
    assert log() == ["Hi", "Hello."]


async def test_the_program_writes_on_after_a_new_run(session, erase, log):
    await session.add_items([ASKS])
    await session.get_items()
    await erase()
    await run(session, "Anew")
    await session.add_items([ANSWERS])
    assert log() == ["Anew", "ok", "Hello."]


async def test_any_message_starts_afresh_between_turns(session, erase, log):
    await session.get_items()
    await session.add_items([ASKS, ANSWERS])
    await erase()
    await session.add_items([ANSWERS])
    assert log() == ["Hello."]


async def test_a_question_starts_afresh_after_a_read(session, erase, log):
    await run(session, "Secret")
    await session.get_items()
    await erase()
    await session.add_items([ASKS])
    await session.add_items([ANSWERS])
    assert log() == ["Hi", "Hello."]


@pytest.mark.parametrize("limit", [None, 10])
@pytest.mark.parametrize("reply", [[ANSWERS], [ASKS, ANSWERS], [ANSWERS, ASKS]])
async def test_a_loop_of_ones_own_does_not_undo_an_erasure(session, erase, log, limit, reply):
    await session.add_items([ASKS, ANSWERS])
    await session.get_items(limit)
    await erase()
    for _ in "the first try", "a retry":
        with gone():
            await session.add_items(reply)
    assert log() is None


async def test_a_run_is_refused_even_its_question(session, erase, log):
    async def erase_after_the_read(history, new):
        await erase()
        return history + new

    await run(session, "Secret")
    config = RunConfig(tracing_disabled=True, session_input_callback=erase_after_the_read)
    agent = Agent(name="test", model=ScriptedModel([[assistant_message("ok")]]))
    with gone():
        await Runner.run(agent, "Hi", session=session, run_config=config)
    assert log() is None


async def test_a_read_starts_afresh_in_a_session_with_a_limit(connection, chat, owner, erase, log):
    session = MemoryStoreSession(chat, connection, owner=owner, session_settings={"limit": 10})
    await session.add_items([ASKS])
    await erase()
    await session.get_items()
    await session.add_items([ANSWERS])
    assert log() == ["Hello."]


@pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("limit", [None, 2])
async def test_a_first_run_may_start_with_a_tools_output(connection, chat, limit, streamed):
    session = MemoryStoreSession(chat, connection, session_settings={"limit": limit})
    output = {"type": "function_call_output", "call_id": "c1", "output": "1"}
    await run(session, [output], streamed=streamed)
    assert (await session.get_items())[0] == output


async def test_a_session_keeps_nothing_of_runs_that_have_ended(session):
    await run(session, "Hi")
    await asyncio.sleep(0)
    gc.collect()
    assert session._guards_by_run == {}
