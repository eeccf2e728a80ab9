"""Invalid native JSON is refused when it is written, and whatever is accepted can be rendered."""

import json
import random

import pytest

from memorystore import ChatMessage, Part, Role, native, user
from memorystore_server.formats import (
    KNOWN_FORMATS,
    FormatError,
    complete,
    estimate_tokens,
    render_log,
    without_reasoning,
)
from tests.unit.formats.conversations import Author
from tests.unit.formats.providers import accepted
from tests.unit.formats.windows import notes_of, stored, window_of


def nested(depth):
    return '{"secret":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


@pytest.mark.parametrize("format", ["anthropic", "langchain"])
@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "not valid JSON"),
        ('{"secret":', "not valid JSON"),
        ('{"secret":1} {}', "not valid JSON"),
        ('{"secret":"\x00"}', "not valid JSON"),
        ('\ufeff{"secret":1}', "not valid JSON"),
        ('["secret"]', "must be a JSON object"),
        ('{"secret":NaN}', "NaN"),
        ('{"secret":-Infinity}', "Infinity"),
        pytest.param('{"secret":' + "9" * 5000 + "}", "4,300 digits", id="huge"),
        pytest.param(nested(101), "100 levels", id="deep"),
        pytest.param(nested(100_000), "100 levels", id="deeper than the stack"),
        pytest.param(nested(500)[:-1] + ',"secret":1}', "100 levels", id="behind a repeated key"),
    ],
)
def test_bad_json_is_refused_without_being_quoted(format, text, complaint):
    with pytest.raises(FormatError, match=complaint) as refusal:
        stored(format, text)
    assert "secret" not in str(refusal.value)


def test_depth_counts_nesting_and_not_brackets():
    wide = {"role": "user", "content": '\\"[{' * 500, "more": [[]] * 500}
    assert stored("openai.chat", wide).parts[0].text == wide["content"]
    assert stored("openai.chat", nested(100)).native.json == nested(100)


def test_a_format_must_be_named():
    with pytest.raises(FormatError, match=r"native\.format"):
        stored("", {})


def test_an_unknown_format_to_render_is_refused_with_the_known_ones():
    with pytest.raises(FormatError, match=r"openai\.chat, openai\.responses, anthropic, gemini"):
        render_log("openai", [])


def test_parts_must_agree_with_a_known_format():
    message = stored("anthropic", {"role": "user", "content": "Hi"})
    again = ChatMessage.FromString(message.SerializeToString())
    complete(again)
    assert again == message
    again.parts[0].text = "Bye"
    with pytest.raises(FormatError, match="disagree"):
        complete(again)


def test_another_format_is_kept_beside_the_callers_parts():
    message = native("langchain", {"role": "assistant", "content": "Bye"})
    message.MergeFrom(user("Hi"))
    complete(message)
    assert (message.role, message.parts[:]) == (Role.ROLE_USER, [Part(text="Hi")])


@pytest.mark.parametrize("format", KNOWN_FORMATS)
def test_an_item_of_unknown_kind_stays_in_its_format(format):
    message = stored(format, '{"type": "new", "n": 1e999}')
    assert (message.role, message.parts[:]) == (Role.ROLE_ASSISTANT, [])
    for target in KNOWN_FORMATS:
        window = window_of(target, user("Hi"), message)
        assert (message.native.json in window.rendered_json) == (target == format)
        assert notes_of(window) == (set() if target == format else {("NOT_RENDERED", 2)})


@pytest.mark.parametrize("target", KNOWN_FORMATS)
def test_half_an_emoji_is_stored_but_never_sent_to_a_provider(target):
    text = r'{"role":"user","content":"\ud83d\ude00 \\ud83d \ud83d \uDE00"}'
    message = stored("anthropic", text)
    assert message.native.json == text
    assert message.parts[0].text == "😀 \\ud83d \ufffd \ufffd"
    assert text in render_log("anthropic", [message])
    request = accepted(target, window_of(target, message).rendered_json)
    assert json.dumps(message.parts[0].text) in json.dumps(request)


def test_of_a_repeated_key_the_last_counts():
    text = '{"role":"assistant","content":1,"content":[{"type":"tool_use","input":1,"input":{ }}]}'
    assert stored("anthropic", text).parts[0].tool_call.arguments == "{ }"


def damaged(value, rng):
    """Return a copy of a JSON value with random members removed or replaced by the wrong type."""
    if rng.random() < 0.12:
        return rng.choice(
            [None, True, 0, 1.5, "", "é", "\ud83d", "data:", [], [1], [{}], {}, {"": 1}]
        )
    if isinstance(value, dict):
        return {key: damaged(each, rng) for key, each in value.items() if rng.random() > 0.05}
    return [damaged(each, rng) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("source", KNOWN_FORMATS)
def test_any_object_is_accepted_and_every_read_of_it_succeeds(source):
    for seed in range(150):
        rng = random.Random(seed)
        turn = Author(rng).turn(source)
        items = [damaged(json.loads(message.native.json), rng) for message in turn]
        messages = [
            stored(source, item, rng.choice([None] * 12 + Role.values()))
            for item in items
            if isinstance(item, dict)
        ]
        for message in messages[:]:
            assert estimate_tokens(message) > 0
            has_reasoning = any(part.HasField("reasoning") for part in message.parts)
            if has_reasoning and (rest := without_reasoning(message)):
                # `window_of` below fails if this copy's parts and native JSON disagree.
                messages.append(rest)
        for target in KNOWN_FORMATS:
            window = window_of(target, *messages, system_message=rng.choice([None, *messages]))
            assert isinstance(json.loads(window.rendered_json), dict)
            assert isinstance(json.loads(render_log(target, messages)), dict)
