"""The format "vercel.ai" against the real AI SDK and its packages for three providers.

vercel_ai/sdk.ts runs the SDK. It calls no provider, and downloads no URL.
"""

import json
import random
import re
import subprocess
import uuid
from pathlib import Path

import pytest
from pydantic import ValidationError

import memorystore_server
from memorystore import Client, Media, ReasoningFilter, assistant, native, system, user
from memorystore_server.formats import KNOWN_FORMATS
from tests.unit.formats.conversations import Author, any_message
from tests.unit.formats.providers import accepted
from tests.unit.formats.providers.common import PNG
from tests.unit.formats.providers.vercel_ai import PROMPT
from tests.unit.formats.test_bad_input import damaged
from tests.unit.formats.test_vercel_ai import FILES, MENDED, step, window_for

pytestmark = pytest.mark.timeout(600)  # The first run installs the SDK.

VERCEL = "vercel.ai"
HERE = Path(__file__).parent
HI = {"role": "user", "content": "Hi"}


@pytest.fixture(scope="module")
def sdk():
    """Return a function that gives `generateText` a history, and returns what came of it."""
    subprocess.run(["make", "--silent", "-C", HERE, "vercel-ai"], check=True, stdout=2)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(["node", HERE / "vercel_ai/dist/sdk.js"], **pipes) as process:

        def generate(history, **job):
            print(json.dumps({"history": history, **job}), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield generate


@pytest.fixture(scope="module")
def store():
    with memorystore_server.running(db=":memory:") as server, Client(server.address) as store:
        yield store


class Chat:
    """A new conversation, in which a dict stands for one of the SDK's messages."""

    def __init__(self, store, *messages):
        self.store, self.id = store, str(uuid.uuid4())
        self.add(*messages)

    def add(self, *messages):
        messages = [native(VERCEL, each) if isinstance(each, dict) else each for each in messages]
        self.store.append_messages(self.id, messages)

    def window(self, format=VERCEL, **options):
        options = {"max_messages": 1000} | options
        return self.store.get_window(self.id, format=format, **options).window

    def history(self, format=VERCEL, **options):
        return accepted(format, self.window(format, **options).rendered_json)


def succeeded(outcome):
    assert (outcome["fitsSchema"], outcome.get("error")) == (True, None)
    return outcome


@pytest.mark.parametrize("source", KNOWN_FORMATS)
def test_a_conversation_in_any_format_reaches_the_model_whole(sdk, store, source):
    for seed in range(15):
        author = Author(random.Random(seed))
        chat = Chat(store, system(author.text()), *author.turn(source), *author.turn(source))
        outcome = succeeded(sdk(chat.history()))
        [prompt] = map(json.dumps, outcome["sent"])
        assert [word for word in author.words if prompt.count(word) != 1] == []
        assert outcome["ran"] == []
        # The SDK's own messages are sent as they are, even with blocks that it has deprecated.
        assert source == VERCEL or outcome["warnings"] == []


def test_every_window_of_a_broken_conversation_is_taken(sdk, store):
    for seed in range(150):
        rng = random.Random(seed)
        author = Author(rng)
        messages = [any_message(rng) for _ in range(rng.choice([0, 6]))]
        for format in rng.choices([*KNOWN_FORMATS, VERCEL, VERCEL], k=3):
            turn = author.turn(format)
            messages += turn[: rng.randint(1, len(turn))]
        messages.insert(rng.randrange(len(messages)), user("Are you there?"))
        history = Chat(store, *messages, user("Well?")).history(
            max_messages=rng.choice([3, 6, 12, 1000]),
            reasoning=rng.choice(ReasoningFilter.values()),
        )
        assert succeeded(sdk(history))["ran"] == [], seed


@pytest.mark.parametrize("provider", ["anthropic", "gemini", "openai.chat", "openai.responses"])
@pytest.mark.parametrize("source", KNOWN_FORMATS)
def test_a_provider_gets_every_text_and_no_others_signature(sdk, store, source, provider):
    for seed in range(8):
        author = Author(random.Random(seed))
        [request] = sdk(Chat(store, *author.turn(source)).history(), provider=provider)["sent"]
        sent = json.dumps(request)
        for issuer in {"anthropic", "gemini", "openai"} - {provider.partition(".")[0]}:
            assert f"{issuer}+secret" not in sent
        # The SDK sends OpenAI the id of an item that it has stored, in place of the text.
        assert "item_reference" in sent or all(word in sent for word in author.words)


def test_the_stand_in_and_the_schema_agree(sdk):
    verdicts = set()
    for seed in range(400):
        rng = random.Random(seed)
        item = damaged(json.loads(rng.choice(Author(rng).turn(VERCEL)).native.json), rng)
        history = json.loads(json.dumps({"messages": [item]}).replace('"\\ud83d"', '"?"'))
        try:
            fits = bool(PROMPT.validate_python(history))
        except ValidationError as error:
            # The schema drops an unknown field, which the stand-in takes for a mistake.
            if any(each["type"] == "extra_forbidden" for each in error.errors()):
                continue
            fits = False
        assert sdk(history)["fitsSchema"] == fits, item
        verdicts.add(fits)
    assert verdicts == {True, False}


def test_a_damaged_message_is_mended_until_the_schema_takes_it(sdk, store):
    for seed in range(150):
        rng = random.Random(seed)
        items = (damaged(json.loads(each.native.json), rng) for each in Author(rng).turn(VERCEL))
        items = [item for item in items if isinstance(item, dict)]
        if re.search(r'"type": "(data:|\\u)', json.dumps(items)):
            continue  # A type that the server does not know is passed on.
        history = json.loads(Chat(store, *items, HI).window().rendered_json)
        assert sdk(history)["fitsSchema"], seed


@pytest.mark.parametrize(("role", "block", "_"), MENDED.values(), ids=MENDED)
def test_what_an_older_version_or_json_made_of_a_message_is_taken(sdk, store, role, block, _):
    succeeded(sdk(Chat(store, *step(role, block), HI).history()))


def test_the_system_prompt_is_taken_without_a_warning(sdk, store):
    marked = {"role": "system", "content": "Be kind."}
    marked["providerOptions"] = {"anthropic": {"cacheControl": {"type": "ephemeral"}}}
    for prompt in system("Be kind."), system("Be kind.", "Be brief."), marked:
        chat = Chat(store, prompt, user("See", Media(mime_type="image/png", data=PNG)))
        outcome = succeeded(sdk(chat.history()))
        assert (outcome["sent"][0][0]["content"], outcome["warnings"]) == ("Be kind.", [])
    assert "not allowed" in sdk({"messages": [marked, HI]})["error"]


@pytest.mark.parametrize("provider", ["anthropic", "gemini", "openai.responses"])
@pytest.mark.parametrize("is_named", [False, True])
def test_no_file_makes_a_providers_package_fail(sdk, provider, is_named):
    for file, takers in FILES:
        name = provider.partition(".")[0] if is_named else ""
        window = window_for(name, user("See", file))
        [request] = sdk(json.loads(window.rendered_json), provider=provider)["sent"]
        [message] = request.get("messages") or request.get("contents") or request["input"]
        assert len(message.get("content") or message["parts"]) == 1 + (name in takers), file


def claude_says(*content):
    has_calls = any(block["type"] == "tool_use" for block in content)
    reply = {"type": "message", "id": "msg", "model": "claude", "role": "assistant"}
    reply |= {"content": content, "usage": {"input_tokens": 1, "output_tokens": 1}}
    return reply | {"stop_reason": "tool_use" if has_calls else "end_turn"}


def gemini_says(*parts):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


def openai_says(*output):
    usage = {"input_tokens": 1, "output_tokens": 1}
    return {"id": "resp", "created_at": 1, "model": "gpt-5", "output": output, "usage": usage}


def use(id, name="look"):
    return {"type": "tool_use", "id": id, "name": name, "input": {"q": "Oslo"}}


THINKING = [
    {"type": "thinking", "thinking": "Hmm.", "signature": "anthropic1"},
    {"type": "thinking", "thinking": "", "signature": "anthropic2"},
    {"type": "redacted_thinking", "data": "anthropic3"},
]
RAIN = {"type": "text", "text": "Rain."}
SIGNED_CALL = {
    "functionCall": {"id": "a", "name": "look", "args": {"q": "Oslo"}},
    "thoughtSignature": "gemini+secret+00",
}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "openai+secret"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "look", "arguments": "{}"}
SAID = {"type": "message", "id": "msg_1", "role": "assistant"}
SAID["content"] = [{"type": "output_text", "text": "Rain.", "annotations": []}]
REPLIES = {
    "anthropic": [claude_says(*THINKING, use("a")), claude_says(RAIN)],
    "gemini": [gemini_says(SIGNED_CALL), gemini_says({"text": "Rain."})],
    "openai.responses": [openai_says(REASONING, CALL), openai_says(SAID)],
}


def after_a_run(sdk, store, provider, replies):
    """Return a conversation that holds a real run, and the messages that the run produced."""
    chat = Chat(store, HI)
    outcome = succeeded(sdk(chat.history(), provider=provider, replies=replies))
    chat.add(*outcome["responseMessages"])
    return chat, outcome["responseMessages"]


@pytest.mark.parametrize("provider", REPLIES)
def test_the_sdks_own_messages_come_back_and_reach_every_format(sdk, store, provider):
    chat, messages = after_a_run(sdk, store, provider, REPLIES[provider])
    assert [message["role"] for message in messages] == ["assistant", "tool", "assistant"]
    assert (chat.history(), chat.window().notes[:]) == ({"messages": [HI, *messages]}, [])
    for format in KNOWN_FORMATS:
        request = json.dumps(chat.history(format))
        assert all(word in request for word in ("look", "done", "Rain."))


def test_a_signature_crosses_from_the_sdk_to_its_provider(sdk, store):
    chat, _ = after_a_run(sdk, store, "anthropic", REPLIES["anthropic"])
    assert chat.history("anthropic")["messages"][1]["content"] == [*THINKING, use("a")]
    chat, _ = after_a_run(sdk, store, "gemini", REPLIES["gemini"])
    assert chat.history("gemini")["contents"][1]["parts"] == [SIGNED_CALL]


def test_a_signature_crosses_from_its_provider_through_the_sdk(sdk, store):
    def sent(provider, *items):
        chat = Chat(store, HI, *(native(provider, item) for item in items), HI)
        return sdk(chat.history(), provider=provider)["sent"][0]

    response = {"role": "assistant", "content": [*THINKING, use("a")]}
    assert sent("anthropic", response)["messages"][1] == response
    response = {"role": "model", "parts": [SIGNED_CALL]}
    assert sent("gemini", response)["contents"][1] == response
    reasoning = sent("openai.responses", REASONING, CALL)["input"][1]
    assert reasoning == {"type": "reasoning", "encrypted_content": "openai+secret", "summary": []}


def test_openai_gets_no_reference_to_an_item_whose_reasoning_was_filtered(sdk, store):
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    search["action"] = {"type": "search", "query": "Oslo"}
    chat, _ = after_a_run(sdk, store, "openai.responses", [openai_says(REASONING, search, SAID)])

    def references(**options):
        [request] = sdk(chat.history(**options), provider="openai.responses")["sent"]
        return [item["id"] for item in request["input"] if item.get("id")], json.dumps(request)

    assert references()[0] == ["rs_1", "ws_1", "msg_1"]
    ids, request = references(reasoning=ReasoningFilter.REASONING_FILTER_NONE)
    assert (ids, "Rain." in request) == ([], True)


def test_a_whole_response_gives_its_messages(sdk, store):
    response = succeeded(sdk({"messages": [HI]}))["response"]
    chat = Chat(store, HI, response)
    assert chat.history() == {"messages": [HI, *response["messages"]]}
    assert "Done." in str(chat.history("anthropic"))


def awaiting_approval(sdk, store, *calls):
    """Return a conversation whose run has stopped, and a tool message to approve each call."""
    chat, messages = after_a_run(sdk, store, "anthropic", [claude_says(*calls)])
    answer = {"type": "tool-approval-response", "approved": True}
    return chat, [
        {"role": "tool", "content": [answer | {"approvalId": block["approvalId"]}]}
        for block in messages[0]["content"]
        if block["type"] == "tool-approval-request"
    ]


@pytest.mark.parametrize("is_approved", [True, False])
def test_an_approved_call_runs_once_and_a_denied_one_never(sdk, store, is_approved):
    chat, [answer] = awaiting_approval(sdk, store, use("a"), use("b", "pay"))
    answer["content"][0]["approved"] = is_approved
    chat.add(answer)
    assert (chat.window().pending_tool_call_ids, chat.window().notes[:]) == (["b"], [])
    outcome = succeeded(sdk(chat.history()))
    assert outcome["ran"] == (["b"] if is_approved else [])

    # The agent crashes after it has stored the result, and before it has stored the answer.
    chat.add(outcome["responseMessages"][0])
    assert (chat.window().pending_tool_call_ids, chat.window().notes[:]) == ([], [])
    outcome = sdk(chat.history(), provider="anthropic")
    assert outcome["ran"] == []
    accepted("anthropic", json.dumps({"messages": outcome["sent"][0]["messages"]}))
    for format in KNOWN_FORMATS:
        chat.history(format)


def test_approvals_in_separate_messages_are_all_acted_on(sdk, store):
    chat, answers = awaiting_approval(sdk, store, use("a", "pay"), use("b", "pay"))
    chat.add(*answers)
    assert succeeded(sdk(chat.history()))["ran"] == ["a", "b"]


@pytest.mark.parametrize("between", [[HI], [HI, assistant("Hello.")]])
def test_an_approval_that_comes_too_late_runs_nothing(sdk, store, between):
    chat, [answer] = awaiting_approval(sdk, store, use("a", "pay"))
    chat.add(*between, answer)
    assert succeeded(sdk(chat.history()))["ran"] == []
    assert chat.window().pending_tool_call_ids == ["a"]
    assert any("approval" in note.text for note in chat.window().notes)
