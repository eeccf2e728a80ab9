import base64
import json
import random

import pytest
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_messages,
)
from langgraph.checkpoint.memory import InMemorySaver

from memorystore import (
    Media,
    Reasoning,
    ReasoningFilter,
    ToolCall,
    WindowOptions,
    assistant,
    developer,
    native,
    system,
    text_of,
    tool_result,
    user,
)
from memorystore.adapters.langchain import MemoryStoreMiddleware
from tests.system.python_client.langchain_agent import Agent, ask_weather

THINKING = {"type": "thinking", "thinking": "Look it up.", "signature": "sig"}


@pytest.fixture
def agent(store, chat):
    return Agent(chat, MemoryStoreMiddleware(store))


def seen_after(agent, store, chat, *history):
    store.append_messages(chat, history)
    agent.say("next")
    return agent.model.seen[0][:-1]


def anthropic_response():
    use = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Oslo"}}
    return AIMessage(
        [THINKING, use],
        tool_calls=[{"id": "toolu_1", "name": "weather", "args": {"city": "Oslo"}}],
        response_metadata={"model_provider": "anthropic"},
        usage_metadata={"input_tokens": 1, "output_tokens": 2, "total_tokens": 3},
    )


def test_provider_details_survive(agent, store, chat):
    result = ToolMessage("down", tool_call_id="toolu_1", status="error", artifact={"n": 2**63 + 1})
    written = agent.say("Weather?", anthropic_response(), result)["messages"]
    assert written[1].content[0] == THINKING
    assert written[2] == result
    parts = list(store.list_messages(chat))[1].parts
    assert [part.WhichOneof("kind") for part in parts] == ["reasoning", "tool_call"]


def test_the_reasoning_filter_reaches_langchains_own_messages(store, chat):
    options = WindowOptions(reasoning=ReasoningFilter.REASONING_FILTER_NONE)
    agent = Agent(chat, MemoryStoreMiddleware(store, window_options=options))
    agent.say("Weather?", anthropic_response(), ToolMessage("12C", tool_call_id="toolu_1"))
    response = agent.model.seen[0][1]
    assert "Look it up." not in str(response)
    assert response.tool_calls[0]["id"] == "toolu_1"


def test_an_artifact_that_is_not_json_is_kept_as_its_repr(agent):
    result = ToolMessage("12C", tool_call_id="call_Oslo", artifact=Ellipsis)
    assert agent.say("Weather?", ask_weather("Oslo"), result)["messages"][2].artifact == "Ellipsis"


@pytest.mark.parametrize(
    "block",
    [
        lambda data: {"type": "image", "mime_type": "image/png", "base64": data},
        lambda data: {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
    ],
    ids=["standard", "openai"],
)
def test_media_is_stored_once(agent, store, chat, block):
    photo = random.Random(1).randbytes(5_000_000)
    message = HumanMessage(["What is this?", block(base64.b64encode(photo).decode())])
    agent.say(message)
    assert agent.model.seen[0] == [message]
    stored = next(iter(store.list_messages(chat)))
    assert stored.parts[1].media == Media(mime_type="image/png", data=photo)
    assert len(stored.native.json) < 1000


def test_another_provider_can_go_on_from_a_langchain_turn(store, chat):
    Agent(chat, MemoryStoreMiddleware(store), replies=[ask_weather("Oslo")]).say("Weather?")
    messages = json.loads(store.get_window(chat, format="anthropic").window.rendered_json)[
        "messages"
    ]
    assert [message["role"] for message in messages] == ["user", "assistant"] * 2
    assert messages[1]["content"][0]["input"] == {"city": "Oslo"}
    assert messages[2]["content"][0]["tool_use_id"] == "call_Oslo"


def test_responses_items_become_one_message_with_all_its_calls(agent, store, chat):
    items = [
        {"role": "user", "content": "Weather?"},
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e"},
        *({"type": "function_call", "call_id": c, "name": "f", "arguments": "{}"} for c in "ab"),
        {"role": "assistant", "content": "Looking."},
        *({"type": "function_call_output", "call_id": c, "output": "12C"} for c in "ab"),
    ]
    seen = seen_after(agent, store, chat, *(native("openai.responses", item) for item in items))
    assert [message.type for message in seen] == ["human", "ai", "tool", "tool"]
    assert (seen[1].text, [call["id"] for call in seen[1].tool_calls]) == ("Looking.", ["a", "b"])


def test_results_come_before_the_text_that_shares_their_message(agent, store, chat):
    content = [
        {"type": "tool_result", "tool_use_id": "c1", "content": "12C"},
        {"type": "text", "text": "Thanks."},
    ]
    call = assistant(Reasoning(text="hm"), ToolCall(id="c1", name="f", arguments='{"port":'))
    seen = seen_after(
        agent,
        store,
        chat,
        user("Go."),
        call,
        native("anthropic", {"role": "user", "content": content}),
    )
    assert [(m.type, m.text) for m in seen[1:]] == [
        ("ai", ""),
        ("tool", "12C"),
        ("human", "Thanks."),
    ]
    assert seen[1].tool_calls[0]["args"] == {"raw_arguments": '{"port":'}


def test_calls_without_ids_or_results_are_paired(agent, store, chat):
    calls = assistant(ToolCall(name="f"), ToolCall(name="g"), ToolCall(id="open", name="h"))
    results = [tool_result("", name, tool_name=name) for name in "gf"]
    _, response, *answers = seen_after(agent, store, chat, user("Go."), calls, *results)
    names = {call["id"]: call["name"] for call in response.tool_calls}
    answered = {names[answer.tool_call_id]: answer.text for answer in answers}
    assert (answered["f"], answered["g"]) == ("f", "g")
    assert "no result yet" in answered["h"].lower()
    assert store.get_conversation(chat).message_count == 6


def test_slots_instructions_and_media_of_other_writers(agent, store, chat):
    old = store.append_messages(chat, [system("Be brief."), user("old"), assistant("old")])
    store.save_summary(chat, "Small talk.", through_sequence=2, base_etag=old.conversation.etag)
    photo = user(Media(mime_type="image/png", data=b"png"), name="Ada Lovelace")
    seen = convert_to_openai_messages(
        seen_after(agent, store, chat, photo, developer("In French."))
    )
    assert seen == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Summary of the conversation so far:\n\nSmall talk."},
        {
            "role": "user",
            "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}],
        },
        {"role": "user", "content": "In French."},
    ]


@pytest.mark.parametrize(
    "record", [{}, {"type": "human", "data": 1}, {"type": "remove", "data": {"id": "x"}}]
)
def test_a_native_that_langchain_cannot_read_gives_way_to_the_parts(agent, store, chat, record):
    message = user("still here")
    message.MergeFrom(native("langchain", record))
    assert [seen.text for seen in seen_after(agent, store, chat, message)] == ["still here"]


@pytest.mark.parametrize("omit", [False, True])
@pytest.mark.parametrize("has_checkpointer", [False, True])
def test_several_system_messages_stay_in_view(store, chat, omit, has_checkpointer):
    options = WindowOptions(max_turns=1, omit_system_message=omit)
    memory = MemoryStoreMiddleware(store, window_options=options)
    agent = Agent(chat, memory, checkpointer=InMemorySaver() if has_checkpointer else None)
    rules = [SystemMessage("Never quote prices."), SystemMessage("Today is Monday.")]
    agent.say(*rules, "1?")
    agent.say(*([] if has_checkpointer else rules), "2?")
    assert agent.model.seen[0][:-1] == agent.model.seen[1][:-1] == rules
    stored = store.get_window(chat).window.system_message
    assert text_of(stored) == "Never quote prices.\n\nToday is Monday."


def test_a_system_message_before_history_that_is_passed_back_is_seen(agent):
    history = agent.say("1?")["messages"]
    agent.say(SystemMessage("Be brief."), *history, "2?")
    assert agent.saw == ["Be brief.", "1?", "ok", "2?"]


def test_a_split_text_reads_as_one(agent, store, chat):
    seen = seen_after(agent, store, chat, user("When?"), assistant("It opens at ", "9", " daily."))
    assert seen[1].content == "It opens at 9 daily."


def photo_message(size, **fields):
    data = base64.b64encode(random.Random(size).randbytes(size)).decode()
    image = {"type": "image", "mime_type": "image/png", "base64": data}
    return HumanMessage([{"type": "text", "text": "Code 4711"}, image], **fields)


def test_a_big_photo_stays_in_later_turns(agent):
    message = photo_message(5_000_000)
    agent.say(message)
    agent.say("Which code?")
    assert agent.model.seen[1][0] == message


def test_a_message_with_a_placeholder_keeps_its_id_and_its_stored_photo(store, chat, caplog):
    memory = MemoryStoreMiddleware(store, window_options=WindowOptions(max_bytes=100_000))
    agent = Agent(chat, memory, checkpointer=InMemorySaver())
    agent.say(photo_message(200_000, id="u1"))
    assert not caplog.records
    agent.say("Which code?")
    [warning] = caplog.records
    assert (warning.name, warning.levelname) == ("memorystore", "WARNING")
    assert "NOTE_CODE_MEDIA_LEFT_OUT" in warning.getMessage()
    seen = agent.model.seen[1][0]
    assert seen.id == "u1"
    assert seen.text.startswith("Code 4711")
    assert len(str(seen.content)) < 1000
    agent.say(HumanMessage("edited", id=agent.messages[2].id))
    assert len(next(iter(store.list_messages(chat))).parts[1].media.data) == 200_000
    agent.say(HumanMessage("No photo.", id="u1"))
    assert text_of(next(iter(store.list_messages(chat)))) == agent.saw[0] == "No photo."


def test_half_a_surrogate_pair_becomes_the_replacement_character(agent, store, chat):
    cut = "cut \ud83d"
    call = AIMessage(cut, tool_calls=[{"id": "c1", "name": "weather", "args": {cut: [cut]}}])
    result = ToolMessage([{"type": "text", "text": cut}], tool_call_id="c1", artifact={"a": cut})
    agent.say(SystemMessage(cut), HumanMessage(cut, name=cut, id=cut), call, result)
    assert agent.saw == ["cut \ufffd"] * 4
    assert agent.model.seen[0][2].tool_calls[0]["args"] == {"cut \ufffd": ["cut \ufffd"]}
    assert text_of(next(iter(store.list_messages(chat)))) == "cut \ufffd"


def test_signatures_reach_other_frameworks(agent, store, chat):
    signed_call = ask_weather("Bergen")
    signatures = {"call_Bergen": "c2ln"}
    signed_call.additional_kwargs["__gemini_function_call_thought_signatures__"] = signatures
    results = [ToolMessage("12C", tool_call_id=key) for key in ("toolu_1", "call_Bergen")]
    agent.say("Weather?", anthropic_response(), results[0], signed_call, results[1])
    rendered = json.loads(store.get_window(chat, format="anthropic").window.rendered_json)
    assert rendered["messages"][1]["content"][0] == THINKING
    rendered = json.loads(store.get_window(chat, format="gemini").window.rendered_json)
    assert rendered["contents"][3]["parts"][0]["thoughtSignature"] == "c2ln"


def test_others_messages_that_are_passed_back_are_not_stored_twice(agent, store, chat):
    theirs = seen_after(agent, store, chat, user("1?"), assistant("1!"))
    agent.say(*theirs, "2?")
    assert agent.saw == ["1?", "1!", "next", "ok", "2?"]
