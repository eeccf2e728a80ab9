"""The Pydantic AI store, against the framework's own store and beside other agents."""

import json
import random

import pytest
from pydantic_ai import Agent, BinaryContent, DeferredToolRequests, ImageUrl, ModelRetry
from pydantic_ai import messages as ai
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import ConversationConflict, InMemoryConversationStore
from pydantic_ai.models.function import FunctionModel

from memorystore import AsyncClient, assistant, native, system, text_of, user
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
