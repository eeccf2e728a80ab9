"""The Pydantic AI store, against the framework's own store and beside other agents."""

import json
import random

import grpc
import pytest
from pydantic import TypeAdapter
from pydantic_ai import Agent, BinaryContent, DeferredToolRequests, ImageUrl, ModelRetry
from pydantic_ai import messages as ai
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import ConversationConflict, InMemoryConversationStore
from pydantic_ai.models.function import FunctionModel

from memorystore import AsyncClient, assistant, errors, native, system, text_of, user
from memorystore.adapters.pydantic_ai import MemoryStoreConversationStore
from memorystore_server.formats import KNOWN_FORMATS

PHOTO = b"\x89PNG" + bytes(range(256)) * 4


@pytest.fixture
async def conversations(server):
    async with AsyncClient(server.address) as client:
        yield MemoryStoreConversationStore(client)


def scripted(*replies, seen=None, **options):
    """An agent whose model gives these parts in turn, and then "ok"."""
    replies = list(replies)

    def reply(messages, _info):
        if seen is not None:
            seen[:] = messages
        return ai.ModelResponse(replies.pop(0) if replies else [ai.TextPart("ok")])

    agent = Agent(FunctionModel(reply), output_type=[str, DeferredToolRequests], **options)

    @agent.tool_plain
    def weather(city: str) -> dict:
        if city == "Atlantis":
            raise ModelRetry("no such city")
        return {"city": city, "celsius": 12}

    @agent.tool_plain(requires_approval=True)
    def refund() -> str:
        return "refunded"

    return agent


async def turn(conversations, chat, prompt, agent=None, **options):
    loaded = await conversations.load(chat) or Conversation(conversation_id=chat)
    result = await (agent or scripted()).run(prompt, conversation=loaded)
    await conversations.save(result, **options)
    return result


def log_of(store, chat):
    return [text_of(message) for message in store.list_messages(chat)]


def said(conversation):
    return [part.content for message in conversation.messages for part in message.parts]


async def test_a_run_comes_back_exactly_and_reads_in_every_format(
    conversations, store, chat, owner
):
    thought = ai.ThinkingPart("Look it up.", signature="c2ln", provider_name="anthropic")
    calls = [ai.ToolCallPart("weather", {"city": c}, f"call_{c}") for c in ("Oslo", "Atlantis")]
    agent = scripted([thought, *calls], [ai.TextPart("Mild.")], system_prompt="Be brief.")
    prompt = ["Here?", BinaryContent(PHOTO, media_type="image/png"), ImageUrl("https://a.test/b")]
    result = await turn(conversations, chat, prompt, agent, scope=owner)

    loaded = await conversations.load(chat, scope=owner)
    dump = ai.ModelMessagesTypeAdapter.dump_json
    assert dump(loaded.messages) == dump(result.all_messages())
    assert (loaded.usage, loaded.revision) == (result.usage, result.conversation.revision)
    assert await conversations.load(chat, scope="somebody else") is None
    assert store.get_conversation(chat).owner == owner

    [_, question, *_] = store.list_messages(chat)
    assert question.parts[1].media.data == PHOTO
    assert len(question.native.json) < len(PHOTO)
    for format in KNOWN_FORMATS:
        rendered = store.get_window(chat, format=format).window.rendered_json
        for text in "Be brief.", "Here?", "Oslo", "celsius", "no such city", "Mild.":
            assert text in rendered, format


async def test_the_model_reads_other_agents_messages(conversations, store, chat):
    call = {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c1", "output": "12C"}
    unnamed = {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": {}}}]}
    answer = {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": {}}}]}
    others = [native("openai.responses", call), native("openai.responses", output)]
    others += [native("gemini", unnamed), native("gemini", answer), assistant("Mild.")]
    store.append_messages(chat, [system("Be brief."), user("Weather?"), *others])
    await turn(conversations, chat, "Thanks", scripted(seen=(seen := [])))

    parts = [part for message in seen for part in message.parts]
    assert [type(part).__name__.removesuffix("Part") for part in parts] == [
        *("SystemPrompt", "UserPrompt", "ToolCall", "ToolReturn", "ToolCall", "ToolReturn"),
        *("Text", "UserPrompt"),
    ]
    assert (parts[3].tool_name, parts[3].content) == ("weather", "12C")
    assert parts[4].tool_call_id == parts[5].tool_call_id != ""
    assert log_of(store, chat)[-3:] == ["Mild.", "Thanks", "ok"]
    assert len(log_of(store, chat)) == 8


async def test_a_save_conflicts_with_any_other_writer_and_with_an_erasure(
    conversations, store, chat, owner
):
    await turn(conversations, chat, "Hi", scope=owner)
    for disturb in (
        lambda: store.append_messages(chat, [user("From elsewhere")]),
        lambda: store.erase_owner(owner),
    ):
        result = await scripted().run("Late", conversation=await conversations.load(chat))
        disturb()
        before = store.get_conversation(chat)
        with pytest.raises(ConversationConflict):
            await conversations.save(result)
        assert store.get_conversation(chat) == before


async def test_a_paused_run_shows_its_call_and_is_saved_only_once(conversations, store, chat):
    await turn(conversations, chat, "Refund", scripted([ai.ToolCallPart("refund", {}, "c1")]))
    assert store.get_window(chat).window.pending_tool_call_ids == ["c1"]
    results = []
    for paused in await conversations.load(chat), await conversations.load(chat):
        answers = paused.deferred_tool_requests.build_results(approve_all=True)
        results.append(await scripted().run(conversation=paused, deferred_tool_results=answers))
    await conversations.save(results[0])
    with pytest.raises(ConversationConflict):
        await conversations.save(results[1])
    assert not store.get_window(chat).window.pending_tool_call_ids
    assert (await conversations.load(chat)).deferred_tool_requests is None


async def test_branches_and_forks_agree_with_the_frameworks_own_store(conversations, store, chat):
    dice, both, ids = random.Random(4), (conversations, InMemoryConversationStore()), [chat]
    for each in both:
        await turn(each, chat, "start")
    for step in range(40):
        name, fraction, limit = dice.choice(ids), dice.random(), dice.choice([None, 0, 1, 3])
        kind = dice.choice(["say", "say", "branch", "return", "fork", "rewrite"])
        outcomes = []
        for each in both:
            loaded, record = await each.load(name), await each.read_record(name)
            at = int(fraction * (len(loaded.messages) // 2 + 1)) * 2
            tip = record.branches[int(fraction * len(record.branches))] if record.branches else None
            if kind == "branch":
                await each.branch(name, at=at, expected_revision=loaded.revision)
            elif kind == "return" and tip:
                await each.branch(name, from_entry=tip, expected_revision=loaded.revision)
            elif kind == "fork":
                where = {"from_entry": tip} if tip else {"at": at}
                await each.fork(name, new_conversation_id=f"{chat}-{step}", **where)
            elif kind == "rewrite":
                added = (await scripted().run(f"instead {step}")).all_messages()
                loaded.messages, loaded.new_message_index = [*loaded.messages[:at], *added], None
                await each.save(loaded)
            else:
                await turn(each, name, f"say {step}")
            changed = f"{chat}-{step}" if kind == "fork" else name
            branches = (await each.read_record(changed)).branches
            last = said(await each.load(changed, limit=limit))
            outcomes.append((said(await each.load(changed)), last, len(branches)))
        assert outcomes[0] == outcomes[1]
        assert log_of(store, changed) == outcomes[0][0]
        ids += [changed] * (kind == "fork")


async def test_another_agents_message_returns_whole_with_its_branch(conversations, store, chat):
    await turn(conversations, chat, "Hi")
    theirs = native("anthropic", {"role": "user", "content": "Mine"}, metadata={"by": "them"})
    store.append_messages(chat, [theirs])
    revision = (await conversations.load(chat)).revision
    revision = (await conversations.branch(chat, at=0, expected_revision=revision)).revision
    assert log_of(store, chat) == []
    [tip] = (await conversations.read_record(chat)).branches
    await conversations.branch(chat, from_entry=tip, expected_revision=revision)
    *_, back = store.list_messages(chat)
    assert (back.native, back.metadata["by"]) == (theirs.native, "them")
    assert [entry.key for entry in store.list_state(chat)] == ["pydantic-ai/record"]


async def test_a_redaction_reaches_the_model(conversations, store, chat):
    await turn(conversations, chat, "My card is 4111")
    store.update_message(chat, 1, user("[redacted]"))
    assert said(await conversations.load(chat)) == ["[redacted]", "ok"]


async def test_titles_listing_and_deleting(conversations, store, chat, owner):
    result = await turn(conversations, chat, "Hi", scope=owner)
    await turn(conversations, f"{chat}-newer", "Hi", scope=owner)
    await conversations.update(chat, title="Trip", metadata={"pins": [1]}, expected_title=None)
    with pytest.raises(ConversationConflict):
        await conversations.update(chat, title="Other", expected_title=None)
    listed = await conversations.list_conversations(scope=owner)
    assert [(each.title, each.metadata) for each in listed] == [
        (None, None),
        ("Trip", {"pins": [1]}),
    ]
    assert await conversations.list_conversations(scope="") == []

    await conversations.save(await scripted().run("More", conversation=result.conversation))
    [newest] = await conversations.list_conversations(scope=owner, limit=1)
    assert (newest.title, store.get_conversation(chat).title) == ("Trip", "Trip")
    assert json.loads(store.get_conversation(chat).metadata["pydantic_ai.metadata"]) == {
        "pins": [1]
    }
    await conversations.delete(chat, scope="somebody else")
    assert store.get_conversation(chat).etag
    await conversations.delete(chat, scope=owner)
    assert not store.get_conversation(chat).etag


async def go(conversations, chat, **where):
    revision = (await conversations.read_record(chat)).revision
    return await conversations.branch(chat, expected_revision=revision, **where)


async def tips(conversations, chat):
    return (await conversations.read_record(chat)).branches


@pytest.mark.parametrize("detour", ["none", "before", "after"])
@pytest.mark.parametrize("instead", [["[redacted]"], []])
async def test_a_branch_keeps_its_history_when_its_branching_point_is_edited_or_removed(
    conversations, store, chat, instead, detour
):
    for prompt in "abc":
        await turn(conversations, chat, prompt)
    await go(conversations, chat, at=4)
    await turn(conversations, chat, "d")
    [tip] = await tips(conversations, chat)
    if detour == "before":  # The branching point leaves the log, and returns under a new sequence.
        await go(conversations, chat, at=1)
        await go(conversations, chat, from_entry=(await tips(conversations, chat))[-1])
    sequence = list(store.list_messages(chat))[3].sequence
    if instead:
        store.update_message(chat, sequence, assistant(*instead))
    else:
        store.remove_messages(chat, sequences=[sequence])
    if detour == "after":
        await go(conversations, chat, at=1)
    back = await go(conversations, chat, from_entry=tip)
    assert said(back) == log_of(store, chat) == ["a", "ok", "b", *instead, "c", "ok"]


async def test_an_entry_that_an_edit_has_split_leaves_and_returns_whole(conversations, store, chat):
    parts = [ai.UserPromptPart("a"), ai.SystemPromptPart("b"), ai.UserPromptPart("c")]
    await conversations.save(Conversation(messages=[ai.ModelRequest(parts)], conversation_id=chat))
    store.update_message(chat, 2, user("[redacted]"))
    await go(conversations, chat, at=0)
    await go(conversations, chat, from_entry=(await tips(conversations, chat))[0])
    assert log_of(store, chat) == ["a", "[redacted]", "c"]


@pytest.mark.parametrize("saves_between", [False, True])
@pytest.mark.parametrize("removes", [False, True])
async def test_a_save_does_not_undo_an_edit_or_a_removal(
    conversations, store, chat, removes, saves_between
):
    for prompt in "My card is 4111", "b":
        await turn(conversations, chat, prompt)
    held = await conversations.load(chat)
    if removes:
        store.remove_messages(chat, sequences=[1])
    else:
        store.update_message(chat, 1, user("[redacted]"))
    if saves_between:
        await conversations.save(result := await scripted().run("c", conversation=held))
        held = result.conversation
    held = (await scripted().run("d", conversation=held)).conversation
    adapter = TypeAdapter(Conversation)
    with pytest.raises(ConversationConflict):
        await conversations.save(adapter.validate_json(adapter.dump_json(held)))
    assert "My card is 4111" not in log_of(store, chat)

    fresh = await conversations.load(chat)
    fresh.messages = [ai.ModelRequest([ai.UserPromptPart("Anew")])]
    fresh.new_message_index = None
    await conversations.save(fresh)
    assert log_of(store, chat) == ["Anew"]


async def test_a_new_title_does_not_stop_a_branch(conversations, chat):
    revision = (await turn(conversations, chat, "a")).conversation.revision
    await conversations.update(chat, title="Trip")
    assert said(await conversations.branch(chat, at=1, expected_revision=revision)) == ["a"]


@pytest.mark.parametrize("scope", [None, "another"])
async def test_a_fork_shows_another_agents_new_message(conversations, store, chat, scope):
    store.append_messages(chat, [user("x"), user("q"), assistant("a")])
    store.remove_messages(chat, sequences=[1])
    fork = await conversations.fork(chat, scope=scope, source_scope=None)
    assert (await conversations.load(fork.conversation_id)).revision == fork.revision
    store.append_messages(fork.conversation_id, [user("new")])
    assert said(await conversations.load(fork.conversation_id)) == ["q", "a", "new"]
    with pytest.raises(ConversationConflict):
        await conversations.save(fork)


@pytest.mark.parametrize("how", ["clear", "remove", "edit"])
async def test_a_pause_ends_when_its_call_leaves_the_log(conversations, store, chat, how):
    await turn(conversations, chat, "Refund", scripted([ai.ToolCallPart("refund", {}, "c1")]))
    store.append_messages(chat, [user("Any news?")])
    assert (await conversations.load(chat)).deferred_tool_requests
    if how == "edit":
        store.update_message(chat, 2, assistant("[redacted]"))
    else:
        store.remove_messages(chat, **({"log": True} if how == "clear" else {"sequences": [2]}))
    assert (await conversations.load(chat)).deferred_tool_requests is None
    await turn(conversations, chat, "Hi")


def fill(store, chat, size, count):
    """Store more than one write can hold, and return the texts."""
    texts = [str(number).ljust(size) for number in range(count)]
    for batch in texts[: count // 2], texts[count // 2 :]:
        store.append_messages(chat, map(user, batch))
    return texts


@pytest.mark.parametrize(("size", "count"), [(1 << 20, 13), (1, 10_002)])
async def test_a_large_conversation_is_forked_and_returned_to(
    conversations, store, chat, size, count
):
    texts = fill(store, chat, size, count)
    whole = await conversations.fork(chat)
    await go(conversations, chat, at=1)
    [tip] = await tips(conversations, chat)
    of_branch = await conversations.fork(chat, from_entry=tip)
    await go(conversations, chat, from_entry=tip)
    for each in chat, whole.conversation_id, of_branch.conversation_id:
        assert log_of(store, each) == texts
    assert [entry.key for entry in store.list_state(chat)] == ["pydantic-ai/record"]


async def test_an_interrupted_return_or_fork_loses_nothing(conversations, store, chat, monkeypatch):
    texts = fill(store, chat, 1 << 20, 4)
    await go(conversations, chat, at=0)
    await turn(conversations, chat, "Other")
    [tip] = await tips(conversations, chat)
    append = AsyncClient.append_messages

    def only_creating(client, *arguments, expected_etag, **options):
        if expected_etag:
            raise errors.UnavailableError("cut off", grpc.StatusCode.UNAVAILABLE, "")
        return append(client, *arguments, expected_etag=expected_etag, **options)

    with monkeypatch.context() as patch:
        patch.setattr(AsyncClient, "append_messages", only_creating)
        with pytest.raises(errors.UnavailableError):
            await conversations.fork(chat, from_entry=tip, new_conversation_id=f"{chat}-fork")
        with pytest.raises(errors.UnavailableError):
            await go(conversations, chat, from_entry=tip)
    assert not store.get_conversation(f"{chat}-fork").etag
    assert said(await go(conversations, chat, from_entry=tip)) == log_of(store, chat) == texts
    [other] = await tips(conversations, chat)
    assert said(await go(conversations, chat, from_entry=other)) == ["Other", "ok"]
