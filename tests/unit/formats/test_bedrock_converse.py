"""Checks how Bedrock's Converse messages are read, and how a window keeps to Bedrock's rules."""

import base64
import json
import random

import pytest
from botocore.serialize import create_serializer

from memorystore import (
    ContextWindow,
    Media,
    Reasoning,
    Role,
    ToolCall,
    assistant,
    developer,
    native,
    system,
    tool_result,
    user,
)
from memorystore_server.formats import (
    KNOWN_FORMATS,
    complete,
    render_log,
    render_window,
    without_reasoning,
)
from tests.unit.formats.conversations import Author
from tests.unit.formats.providers import accepted
from tests.unit.formats.providers.bedrock_converse import SECRET, SERVICE, check
from tests.unit.formats.providers.common import PNG, PNG_BASE64
from tests.unit.formats.windows import notes_of, stored, window_of

BEDROCK = "bedrock.converse"
MAKERS = ["anthropic", "meta", "mistral"]
HI, OK, NOTHING = {"text": "Hi"}, {"text": "OK"}, {"text": "[no content]"}
BYTES = {"bytes": "YSxi"}
S3 = {"s3Location": {"uri": "s3://bucket/key"}}
IMAGE = {"image": {"format": "png", "source": {"bytes": PNG_BASE64}}}
VIDEO = {"video": {"format": "mp4", "source": BYTES}}
POINT = {"cachePoint": {"type": "default"}}
LONG_POINT = {"cachePoint": {"type": "default", "ttl": "1h"}}
SIGNED = {"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": "anthropic1"}}}
UNSIGNED = {"reasoningContent": {"reasoningText": {"text": "Hmm."}}}
REDACTED = {"reasoningContent": {"redactedContent": SECRET}}
PHOTO = Media(mime_type="image/png", data=PNG)


def asks(*blocks):
    return {"role": "user", "content": list(blocks)}


def says(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def instructs(*blocks):
    return {"role": "system", "content": list(blocks)}


def use(id="a", **fields):
    return {"toolUse": {"toolUseId": id, "name": "f", "input": {}} | fields}


def result(*blocks, id="a", **fields):
    return {"toolResult": {"toolUseId": id, "content": list(blocks)} | fields}


def document(name="report", format="pdf", source=BYTES, **fields):
    return {"document": {"format": format, "name": name, "source": source} | fields}


def cited(text, **location):
    return {
        "citationsContent": {"content": [{"text": text}], "citations": [{"location": location}]}
    }


HOSTED = use("s", type="server_tool_use"), result(OK, id="s", type="nova_code_interpreter_result")


def render(*items, maker="", prompt=None):
    """Return the window for some messages. A dict stands for a message in Converse's JSON."""

    def message(item):
        return stored(BEDROCK, item) if isinstance(item, dict) else item

    window = ContextWindow(messages=map(message, items), system_message=message(prompt))
    for sequence, each in enumerate(window.messages, 1):
        each.sequence = sequence
    render_window(BEDROCK, window, provider=maker)
    return window


def sent(*items, maker=""):
    """Check that Bedrock accepts the window, and return its messages and its notes."""
    window = render(*items, maker=maker)
    check(request := json.loads(window.rendered_json), maker)
    return request["messages"], notes_of(window)


def adapted(*sequences):
    return {("ADAPTED", sequence) for sequence in sequences}


def read(item):
    message = stored(BEDROCK, item)
    message.ClearField("native")
    return message


@pytest.mark.parametrize(
    ("block", "content"),
    [
        (IMAGE, PHOTO),
        ({"guardContent": IMAGE}, PHOTO),
        ({"guardContent": {"text": {"text": "Hi", "qualifiers": ["query"]}}}, "Hi"),
        ({"searchResult": {"source": "u", "title": "T", "content": [HI, OK]}}, "T\nu\nHi\nOK"),
        (document(format="csv"), Media(mime_type="text/csv", name="report", data=b"a,b")),
        (document(source=HI), Media(mime_type="text/plain", name="report", data=b"Hi")),
        (
            document(source={"content": [HI, OK]}),
            Media(mime_type="text/plain", name="report", data=b"Hi\nOK"),
        ),
        (
            {"video": {"format": "three_gp", "source": S3}},
            Media(mime_type="video/3gpp", uri="s3://bucket/key"),
        ),
        ({"audio": {"format": "mp3", "source": BYTES}}, Media(mime_type="audio/mpeg", data=b"a,b")),
    ],
)
def test_a_users_block_is_read(block, content):
    assert read(asks(block, POINT)) == user(content)


def test_a_response_is_read():
    assert read(says(SIGNED, UNSIGNED, REDACTED, *HOSTED, cited("Hi"), use(type="tool_use"))) == (
        assistant(
            Reasoning(text="Hmm.", signature="anthropic1", provider="anthropic"),
            Reasoning(text="Hmm."),
            Reasoning(signature=SECRET, provider="bedrock"),
            "Hi",
            ToolCall(id="a", name="f", arguments="{}"),
        )
    )


def test_arguments_and_json_results_keep_their_bytes():
    exact = '{"z":9007199254740993, "a":1.10}'
    call = json.dumps(says(use(input="X"))).replace('"X"', exact)
    answer = json.dumps(asks(result({"json": "X"}, IMAGE, status="error"))).replace('"X"', exact)
    assert read(call).parts[0].tool_call.arguments == exact
    assert read(answer) == tool_result("a", exact, PHOTO, is_error=True)
    assert exact in render(user("Hi"), read(call)).rendered_json


@pytest.mark.parametrize("is_whole", [True, False])
def test_of_a_response_only_the_message_is_sent(is_whole):
    output = {"message": says(SIGNED, OK)}
    response = {"output": output, "stopReason": "end_turn", "usage": {}, "ResponseMetadata": {}}
    response = response if is_whole else output
    assert read(response) == read(says(SIGNED, OK))
    assert sent(asks(HI), response) == ([asks(HI), says(SIGNED, OK)], adapted(2))
    assert without_reasoning(stored(BEDROCK, response)) == stored(BEDROCK, says(OK))


@pytest.mark.parametrize(
    "item",
    [
        {"role": "user", "content": "Hi"},
        asks({"type": "text", "text": "Hi"}),
        asks(HI | IMAGE),
        {"role": "user", "parts": [HI]},
        {"role": "tool", "content": [HI]},
        {"system": [HI]},
        {"output": {"message": {"role": "assistant", "content": "Hi"}}},
        HI,
    ],
)
def test_what_is_no_message_is_reported_and_never_sent(item):
    assert complete(native(BEDROCK, item)).is_malformed
    assert ("NATIVE_NOT_READ", 1) in sent(item)[1]


@pytest.mark.parametrize(
    "item",
    [says(*HOSTED, OK), says({"new": {}}, OK), asks(HI, document(context="From 2020"))],
)
def test_what_only_bedrock_has_stays_there_and_is_noted_elsewhere(item):
    assert stored(BEDROCK, item).native.json in render(item).rendered_json
    assert ("NOT_RENDERED", 1) in notes_of(window_of("anthropic", native(BEDROCK, item)))


def test_nothing_is_left_of_reasoning_and_its_cache_point():
    assert without_reasoning(stored(BEDROCK, says(REDACTED, POINT))) is None


def test_system_blocks():
    blocks = json.dumps([HI, {"guardContent": {"text": OK}}, POINT], indent=1)
    prompt = stored(BEDROCK, f'{{"role":"system","content":{blocks}}}')
    assert prompt.role == Role.ROLE_SYSTEM
    window = render(prompt=prompt)
    assert (window.rendered_json, window.notes[:]) == (f'{{"system":{blocks},"messages":[]}}', [])
    for prompt, expected in [
        (system("Hi", "OK"), [HI, OK]),
        (instructs(HI, IMAGE), [HI]),
        (instructs({"text": " "}, POINT), None),
    ]:
        assert accepted(BEDROCK, render(prompt=prompt).rendered_json).get("system") == expected


def test_a_later_instruction_is_the_users_unless_it_changes_the_tools():
    for message in developer("OK"), stored(BEDROCK, instructs(OK), Role.ROLE_DEVELOPER):
        assert sent(asks(HI), says(HI), message) == ([asks(HI), says(HI), asks(OK)], adapted(3))
    addition = instructs({"toolAddition": {"tool": {"name": "f"}}})
    window = render(asks(HI), stored(BEDROCK, addition, Role.ROLE_DEVELOPER))
    assert json.loads(window.rendered_json)["messages"] == [asks(HI), addition]


def test_roles_alternate_and_the_user_is_first():
    messages, notes = sent(says(HI), assistant("OK"), asks(HI, POINT), says(), user("OK"))
    assert messages == [
        asks({"text": "[the conversation begins]"}),
        says(HI, OK),
        asks(HI, POINT, OK),
    ]
    assert notes == adapted(1, 2, 3, 5) | {("NOT_RENDERED", 4)}


def test_the_pieces_of_a_step_come_together_without_a_note():
    calls = [assistant(ToolCall(id=id, name="f")) for id in "ab"]
    assert sent(
        user("Hi"), *calls, tool_result("a", "OK"), tool_result("b", "OK", is_error=True)
    ) == (
        [asks(HI), says(use(), use("b")), asks(result(OK), result(OK, id="b", status="error"))],
        set(),
    )


def test_a_joined_response_has_reasoning_first_and_calls_last():
    messages, _ = sent(asks(HI), assistant("Hi"), says(SIGNED, use()), assistant("OK"))
    assert messages[1] == says(SIGNED, HI, OK, use())


def test_blank_text_goes_but_the_space_between_words_stays():
    pieces = ["\n", "It opens at", " ", "", "9"]
    for message in user(*pieces), asks(*({"text": piece} for piece in pieces)):
        assert sent(message) == ([asks({"text": "\nIt opens at "}, {"text": "9"})], adapted(1))
    for message in user(" "), asks(), asks(POINT), asks({"guardContent": {"text": {"text": ""}}}):
        assert sent(message) == ([asks(NOTHING)], adapted(1))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (says({"text": ""}, use()), says(use())),
        (says(use(input=None)), says(use())),
        (says(use(input='{"a":')), says(use(input={"raw_arguments": r'"{\"a\":"'}))),
        (says(SIGNED, use(name="a.b"), POINT), says(SIGNED, use(name="a_b"), POINT)),
        (says(use(name="f" * 65)), says(use(name="f" * 64))),
        (says(OK) | {"metadata": {}}, says(OK)),
        (says(OK | {"image": None}, {}), says(OK)),
        (says(OK, IMAGE), says(OK)),
        (says(OK, SIGNED), says(OK)),
        (says(SIGNED, POINT, OK), says(SIGNED, OK)),
        (says(HOSTED[0], OK), says(OK)),
        (says(HOSTED[1], OK), says(OK)),
        (says(*HOSTED, *HOSTED, OK), says(*HOSTED, OK)),
        (
            says({"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": ""}}}, OK),
            says(UNSIGNED, OK),
        ),
        (says(cited("OK", documentPage={"documentIndex": 0})), says(OK)),
        (says(cited("OK", searchResultLocation={"searchResultIndex": 0})), says(OK)),
    ],
)
def test_a_response_that_would_be_refused_is_mended(before, after):
    with pytest.raises((AssertionError, ValueError)):
        check({"messages": [asks(HI), before]})
    messages, notes = sent(asks(HI), before)
    assert (messages[1], {sequence for _, sequence in notes}) == (after, {2})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (result(), result(NOTHING)),
        (result({"text": ""}, status="error"), result(NOTHING, status="error")),
        (result({"json": [1]}, {"json": {"a": 1}}), result({"text": "[1]"}, {"json": {"a": 1}})),
        (result(OK, POINT), result(OK)),
        (result(content="OK"), result(OK)),
        (result({"guardContent": {"text": OK}}), result(OK)),
        (result(document("a.b")), result(document("a b"))),
    ],
)
def test_a_result_that_would_be_refused_is_mended(before, after):
    with pytest.raises(AssertionError):
        check({"messages": [asks(HI), says(use()), asks(before)]})
    messages, notes = sent(asks(HI), says(use()), asks(before))
    assert (messages[2], notes) == (asks(after), adapted(3))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"image": IMAGE["image"] | {"format": "jpg"}}, [IMAGE]),
        ({"image": {"format": "png", "source": {"bytes": PNG_BASE64.rstrip("=")}}}, [IMAGE]),
        ({"image": {"format": "png", "source": {"bytes": {"0": 137}}}}, []),
        (document(format="PDF"), [document()]),
        ({"video": {"format": "video/mp4", "source": BYTES}}, [VIDEO]),
        (document(format="txt", source={"text": "a,b"}), [document(format="txt")]),
        (
            document(format="txt", citations={"enabled": True}),
            [document(format="txt", source={"text": "a,b"}, citations={"enabled": True})],
        ),
    ],
)
def test_a_file_that_would_be_refused_is_mended(before, after):
    with pytest.raises((AssertionError, ValueError)):
        check({"messages": [asks(HI, before)]})
    messages, notes = sent(asks(HI, before))
    assert (messages, len(notes)) == ([asks(HI, *after)], 1)


def test_a_citation_stays_while_its_source_is_in_the_window():
    items = [asks(HI, document()), says(cited("OK", documentPage={"documentIndex": 0}))]
    assert sent(*items) == (items, set())


def test_an_id_that_only_some_models_take_is_kept_where_bedrock_issued_it():
    def ids(*step, maker=""):
        _, call, answer = sent(asks(HI), *step, maker=maker)[0]
        id = call["content"][-1]["toolUse"]["toolUseId"]
        assert answer["content"][0]["toolResult"]["toolUseId"] == id
        return id

    id = "functions.f:0"
    own = says(use(id)), asks(result(OK, id=id))
    assert ids(*own) == id
    assert ids(*own, maker="anthropic") == ids(*map(read, own)) != id
    assert len(ids(*own, maker="mistral")) == 9
    assert ids(says(use("x" * 65)), asks(result(OK, id="x" * 65))).startswith("call_")


def test_a_repeated_id_is_replaced_and_all_else_is_kept():
    step = says(REDACTED, *HOSTED, use()), asks(result({"json": {"a": 1}}), POINT)
    messages, notes = sent(asks(HI), says(use()), asks(result(OK)), *step)
    id = messages[3]["content"][-1]["toolUse"]["toolUseId"]
    assert json.dumps(messages[3:]).replace(id, "a") == json.dumps(step)
    assert notes == adapted(4, 5)


@pytest.mark.parametrize(
    ("file", "block"),
    [
        (Media(mime_type="image/jpeg", data=PNG), IMAGE),
        (Media(name="report.pdf", data=b"a,b"), document()),
        (Media(name="report.xlsx", data=b"a,b"), document(format="xlsx")),
        (Media(mime_type="text/x-python", data=b"a,b"), document("document", "txt")),
        (Media(mime_type="video/mp4", data=b"a,b"), VIDEO),
        (Media(mime_type="audio/mp3", data=b"a,b"), {"audio": {"format": "mp3", "source": BYTES}}),
        (
            Media(mime_type="image/png", uri="s3://bucket/key"),
            {"image": {"format": "png", "source": S3}},
        ),
        (Media(uri="https://example.com/a.png"), None),
        (Media(mime_type="image/heic", data=b"a,b"), None),
        (Media(mime_type="application/pdf", file_id="file-1"), None),
    ],
)
def test_media_from_parts(file, block):
    expected = ([asks(HI, block)], set()) if block else ([asks(HI)], {("NOT_RENDERED", 1)})
    assert sent(user("Hi", file)) == expected


@pytest.mark.parametrize("kind", ["image", "document", "video", "audio"])
def test_every_format_in_the_service_model_is_read_and_written(kind):
    for format in SERVICE.shape_for(f"{kind.title()}Format").enum:
        message = read(asks(HI, {kind: {"format": format, "source": BYTES}}))
        [again], notes = sent(message)
        assert kind in again["content"][1]
        assert (read(again).parts[1].media.mime_type, notes) == (
            message.parts[1].media.mime_type,
            set(),
        )


@pytest.mark.parametrize("target", ["openai.chat", "openai.responses", "anthropic", "gemini"])
def test_other_providers_cannot_read_from_s3(target):
    message = native(BEDROCK, asks(HI, {"image": {"format": "png", "source": S3}}))
    window = window_of(target, message)
    assert ("s3://" in window.rendered_json, notes_of(window)) == (False, {("NOT_RENDERED", 1)})


def test_documents_get_allowed_and_distinct_names():
    names = ["Café's  menu.v2", "報告", "x" * 201, "x" * 200, "cafe s menu v2"]
    [message], notes = sent(asks(HI, *map(document, names)))
    assert [block["document"]["name"] for block in message["content"][1:]] == [
        *("Cafe s menu v2", "document", "x" * 200, "x" * 196 + " (2)", "cafe s menu v2 (2)")
    ]
    assert notes == adapted(1)


def test_a_document_gets_a_text_beside_it():
    assert sent(asks(document())) == (
        [asks({"text": "[see the attachment]"}, document())],
        adapted(1),
    )


def test_of_too_many_documents_the_oldest_give_way():
    files = [document("notes", "csv"), *(document(f"d{n}") for n in range(6))]
    messages, notes = sent(*(each for file in files for each in (asks(HI, file), says(OK))))
    assert [each["content"][1] for each in messages[::2]] == [
        *({"text": "a,b"}, {"text": "[document left out]"}, *files[2:])
    ]
    assert notes == {("ADAPTED", 1), ("NOT_RENDERED", 3)}


def test_of_too_many_screenshots_the_oldest_give_way():
    steps = [
        each for n in range(21) for each in (says(use(f"c{n}")), asks(result(IMAGE, id=f"c{n}")))
    ]
    messages, notes = sent(asks(HI), *steps)
    assert messages[2] == asks(result({"text": "[image left out]"}, id="c0"))
    assert (messages[3:], notes) == (steps[2:], {("NOT_RENDERED", 3)})
    assert sent(asks(HI), *steps, maker="anthropic") == ([asks(HI), *steps], set())


def test_the_system_messages_cache_point_stays_and_then_the_newest():
    window = render(*[asks(HI, POINT), says(OK)] * 5, prompt=instructs(HI, LONG_POINT))
    request = accepted(BEDROCK, window.rendered_json)
    assert request["system"] == [HI, LONG_POINT]
    assert request["messages"][::2] == [asks(HI)] * 2 + [asks(HI, POINT)] * 3
    assert notes_of(window) == adapted(1, 3)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([POINT, HI], [HI]),
        ([HI, POINT, POINT], [HI, POINT]),
        ([HI, POINT, OK, LONG_POINT], [HI, OK, LONG_POINT]),
        ([HI, VIDEO, POINT], [HI, VIDEO]),
        ([HI, document(format="csv"), POINT], [HI, document(format="csv")]),
    ],
)
def test_a_cache_point_that_is_out_of_place_is_removed(before, after):
    with pytest.raises(AssertionError):
        check({"messages": [asks(*before)]})
    assert sent(asks(*before)) == ([asks(*after)], adapted(1))


def test_text_may_follow_results_but_a_document_needs_a_message_of_its_own():
    step = asks(HI), says(use()), asks(result(OK))
    assert sent(*step, user("Hi", PHOTO))[0][2:] == [asks(result(OK), HI, IMAGE)]
    apart = [asks(result(OK)), says(NOTHING), asks(HI, document())]
    assert sent(*step, asks(HI, document())) == ([*step[:2], *apart], adapted(4))
    # Nova takes them together, so a message that was stored like that is split only for Claude.
    mixed = [*step[:2], asks(result(OK), HI, document())]
    assert sent(*mixed) == (mixed, set())
    assert sent(*mixed, maker="anthropic")[0][2:] == apart


@pytest.mark.parametrize(
    ("file", "maker"),
    [
        (Media(mime_type="video/mp4", data=b"a,b"), ""),
        (Media(mime_type="audio/wav", data=b"a,b"), ""),
        (Media(uri="s3://bucket/a.pdf"), ""),
        (PHOTO, "mistral"),
    ],
)
def test_media_that_a_result_cannot_hold_follows_the_results(file, maker):
    call = assistant(ToolCall(id="123456789", name="f"))
    messages, notes = sent(user("Hi"), call, tool_result("123456789", file), maker=maker)
    assert messages[2] == asks(
        result({"text": "[see the attachment in the next message]"}, id="123456789")
    )
    assert read(messages[4]).parts[-1].media.WhichOneof("source") == file.WhichOneof("source")
    assert notes == adapted(3)


def test_media_that_follows_the_results_waits_for_all_of_them():
    video = tool_result("a", Media(mime_type="video/mp4", data=b"a,b"))
    messages, notes = sent(asks(HI), says(use(), use("b")), video)
    assert (len(messages), ("NOT_RENDERED", 3) in notes) == (3, True)


def test_a_failure_with_media_says_so_in_its_text():
    failure = asks(result(OK, IMAGE, status="error"))
    for message, maker in (read(failure), ""), (failure, "anthropic"):
        messages, _ = sent(asks(HI), says(use()), message, maker=maker)
        assert messages[2] == asks(result({"text": "Error: OK"}, IMAGE))


def test_llama_gets_calls_and_results_in_messages_of_their_own():
    messages, _ = sent(asks(HI, POINT), says(SIGNED, OK, use()), asks(result(OK), HI), maker="meta")
    assert messages == [
        *(asks(HI), says(OK), asks(NOTHING), says(use())),
        *(asks(result(OK)), says(NOTHING), asks(HI)),
    ]


def test_claude_gets_no_video_and_nothing_from_s3():
    message = asks(HI, VIDEO, document(source=S3))
    for each in message, read(message):
        assert sent(each, maker="anthropic") == ([asks(HI)], {("NOT_RENDERED", 1)})


def test_anthropics_thinking_is_sent_only_when_the_model_is_known_to_be_claude():
    thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "anthropic1"}
    message = stored("anthropic", says(thinking, {"type": "text", "text": "OK"}))
    assert sent(asks(HI), message) == ([asks(HI), says(OK)], {("NOT_RENDERED", 2)})
    assert sent(asks(HI), message, maker="anthropic") == ([asks(HI), says(SIGNED, OK)], set())
    foreign = assistant(Reasoning(text="Hmm.", signature="s", provider="gemini"), "OK")
    assert sent(asks(HI), foreign, maker="anthropic")[0][1] == says(OK)


def test_claude_gets_only_signed_reasoning_on_either_platform():
    items = asks(HI), says(SIGNED, UNSIGNED, REDACTED, OK)
    assert sent(*items) == (list(items), set())
    assert sent(*items, maker="anthropic")[0][1] == says(SIGNED, REDACTED, OK)
    window = window_of("anthropic", *(native(BEDROCK, item) for item in items))
    assert accepted("anthropic", window.rendered_json)["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "Hmm.", "signature": "anthropic1"},
        {"type": "text", "text": "OK"},
    ]


def test_redacted_reasoning_is_sent_from_its_parts_if_it_is_base64():
    assert sent(asks(HI), read(says(REDACTED, OK))) == ([asks(HI), says(REDACTED, OK)], set())
    broken = assistant(Reasoning(signature="?", provider="bedrock"), "OK")
    assert sent(asks(HI), broken) == ([asks(HI), says(OK)], {("NOT_RENDERED", 2)})


@pytest.mark.parametrize("maker", ["", *MAKERS])
def test_any_mix_of_blocks_is_accepted_and_no_change_is_silent(maker):
    plain = [HI, {"text": " "}, {"json": {}}, POINT, LONG_POINT, IMAGE, {"guardContent": IMAGE}]
    files = [VIDEO, document(), document("a.b", "csv"), document(source=S3)]
    models = [SIGNED, UNSIGNED, REDACTED, *HOSTED, cited("OK", documentPage={"documentIndex": 1})]
    for seed in range(150):
        rng, items = random.Random(seed), []
        for _ in range(4):
            ids = rng.sample(["a", "b", "c.d"], rng.randrange(3))
            response = [*map(use, ids), *rng.choices(plain + models, k=rng.randrange(4))]
            results = [
                result(
                    *rng.choices(plain + files, k=rng.randrange(3)),
                    id=id,
                    status=rng.choice(["success", "error"]),
                )
                for id in ids
            ]
            items.append(says(*rng.sample(response, len(response))))
            items.append(asks(*results, *rng.choices(plain + files, k=rng.randrange(3))))
        window = render(*items, maker=maker)
        check(json.loads(window.rendered_json), maker)
        noted = {note.sequence for note in window.notes}
        for message in window.messages:
            assert message.native.json in window.rendered_json or message.sequence in noted


@pytest.mark.parametrize("maker", MAKERS)
def test_each_makers_models_get_every_text_of_every_format(maker):
    for seed in range(15):
        author = Author(random.Random(seed))
        messages = [each for format in KNOWN_FORMATS for each in author.turn(format)]
        for message in messages:
            complete(message)
        text = json.dumps(sent(*messages, maker=maker)[0])
        assert [word for word in author.words if text.count(word) != 1] == []


def test_a_page_of_the_log_is_not_repaired():
    messages = [stored(BEDROCK, says({"text": ""})), assistant("OK")]
    assert json.loads(render_log(BEDROCK, messages)) == {"messages": [says({"text": ""}), says(OK)]}


def test_botocore_sends_the_same_json_once_the_bytes_are_decoded():
    def with_bytes(value):
        for key in ("source", "reasoningContent"):
            holder = value.get(key)
            for field in ("bytes", "redactedContent"):
                if isinstance(holder, dict) and isinstance(holder.get(field), str):
                    holder[field] = base64.b64decode(holder[field])
        return value

    text = render(user("Hi", PHOTO), says(REDACTED, OK), prompt=system("Hi")).rendered_json
    request = create_serializer("rest-json").serialize_to_request(
        json.loads(text, object_hook=with_bytes) | {"modelId": "model"},
        SERVICE.operation_model("Converse"),
    )
    assert json.loads(request["body"]) == json.loads(text)


@pytest.mark.parametrize(
    ("messages", "maker"),
    [
        ([says(HI)], ""),
        ([asks(HI), asks(HI)], ""),
        ([asks({"txt": "Hi"})], ""),
        ([asks(document())], ""),
        ([asks(HI, document(), document())], ""),
        ([asks(*[IMAGE] * 21)], ""),
        ([asks(*[HI, POINT] * 5)], ""),
        ([asks(result(OK))], ""),
        ([asks(HI), says(use("a b"))], ""),
        ([asks(HI), says(use()), asks(HI)], ""),
        ([asks(HI), says(use()), asks(HI, result(OK))], ""),
        ([asks(HI), says(UNSIGNED, OK)], "anthropic"),
        ([asks(HI), says(OK, use())], "meta"),
        ([asks(HI), says(use()), asks(result(OK), HI)], "mistral"),
    ],
)
def test_the_stand_in_refuses_a_bad_request(messages, maker):
    with pytest.raises((AssertionError, ValueError)):
        check({"messages": messages}, maker)
