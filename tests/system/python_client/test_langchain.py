import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    after_model,
    before_agent,
    before_model,
)
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from memorystore import WindowOptions, assistant, errors, text_of, user
from memorystore.adapters.langchain import MemoryStoreMiddleware
from tests.system.python_client.langchain_agent import Agent, ScriptedModel, ask_weather


@pytest.fixture
def memory(store, owner):
    return MemoryStoreMiddleware(store, owner=owner)


@pytest.fixture(params=["stateless", "checkpointed"])
def checkpointer(request):
    return InMemorySaver() if request.param == "checkpointed" else None


@pytest.fixture
def log(store, chat):
    def read():
        return [text_of(m) or text_of(m.parts[0].tool_result) for m in store.list_messages(chat)]

    return read


def test_a_new_agent_goes_on_from_the_same_messages(memory, store, chat, owner, checkpointer, log):
    first = Agent(chat, memory, replies=[ask_weather("Oslo", "Bergen")], checkpointer=checkpointer)
    result = first.say("Weather?")
    assert list(result) == ["messages"]
    second = Agent(chat, memory, checkpointer=checkpointer)
    second.say("Sure?")
    assert second.model.seen[0][:-1] == result["messages"]
    assert log() == ["Weather?", "", "12C in Oslo", "12C in Bergen", "ok", "Sure?", "ok"]
    assert store.get_conversation(chat).owner == owner


async def test_an_async_run_streams_only_what_is_new(memory, store, chat, log):
    store.append_messages(chat, [user("1?"), assistant("1!")])
    agent = Agent(chat, memory)
    stream = agent.graph.astream({"messages": ["2?"]}, agent.config, stream_mode="messages")
    assert [message.text async for message, _ in stream] == ["ok"]
    assert log() == [*agent.saw, "ok"] == ["1?", "1!", "2?", "ok"]


def test_the_store_decides_what_a_run_starts_from(store, chat, checkpointer, log):
    memory = MemoryStoreMiddleware(store, window_options=WindowOptions(max_turns=2))
    agent = Agent(chat, memory, checkpointer=checkpointer)
    agent.say("1?")
    store.append_messages(chat, [user("2?"), assistant("another agent")])
    agent.say("3?")
    assert agent.saw == ["2?", "another agent", "3?"]
    assert log() == ["1?", "ok", "2?", "another agent", "3?", "ok"]
    store.delete_conversation(chat)
    agent.say("4?")
    assert (agent.saw, log()) == (["4?"], ["4?", "ok"])


def test_history_that_is_passed_back_is_not_stored_twice(memory, store, chat, checkpointer, log):
    store.append_messages(chat, [user("0?")])
    agent = Agent(chat, memory, checkpointer=checkpointer)
    earlier = agent.say("1?")["messages"]
    store.append_messages(chat, [user("other")] * 150)
    agent.say(*earlier, "2?")
    assert log() == ["0?", "1?", "ok", *["other"] * 150, "2?", "ok"]


def test_a_checkpointed_thread_moves_over(memory, chat, log):
    checkpointer = InMemorySaver()
    Agent(chat, checkpointer=checkpointer).say("before")
    Agent(chat, memory, checkpointer=checkpointer).say("after")
    assert log() == ["before", "ok", "after", "ok"]


@pytest.mark.parametrize("order", [1, -1], ids=["memory first", "memory last"])
def test_summarising_changes_the_view_and_not_the_store(memory, chat, checkpointer, log, order):
    summariser = SummarizationMiddleware(
        ScriptedModel(), trigger=("messages", 3), keep=("messages", 1)
    )
    replies = [AIMessage("1!"), ask_weather("Oslo"), AIMessage("2!"), AIMessage("3!")]
    agent = Agent(chat, *[memory, summariser][::order], replies=replies, checkpointer=checkpointer)
    for prompt in ("1?", "2?", "3?"):
        agent.say(prompt)
    assert "summary" in agent.model.seen[2][0].text
    assert log() == ["1?", "1!", "2?", "", "12C in Oslo", "2!", "3?", "3!"]


@pytest.mark.parametrize("hook", [before_model, after_model])
def test_removing_messages_changes_the_view_and_not_the_store(
    memory, chat, checkpointer, log, hook
):
    @hook
    def keep_newest(state, runtime):
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-1]]}

    agent = Agent(chat, memory, keep_newest, checkpointer=checkpointer)
    agent.say("1?")
    assert len(agent.say("2?")["messages"]) <= 2
    assert log() == ["1?", "ok", "2?", "ok"]


def test_what_is_redacted_is_never_stored(memory, chat, log):
    redactor = PIIMiddleware("email", apply_to_output=True)
    Agent(chat, redactor, memory, replies=[AIMessage("Hi a@example.com")]).say("I am a@example.com")
    assert log() == ["I am [REDACTED_EMAIL]", "Hi [REDACTED_EMAIL]"]


def test_a_run_that_a_guard_ends_early_is_stored(memory, chat, checkpointer, log):
    @before_agent(can_jump_to=["end"])
    def refuse(state, runtime):
        return {"messages": [AIMessage("No.")], "jump_to": "end"}

    agent = Agent(chat, refuse, memory, checkpointer=checkpointer)
    agent.say("1?")
    agent.say("2?")
    assert log() == ["1?", "No.", "2?", "No."]


def test_a_call_is_stored_once_it_is_approved(memory, chat, log):
    approval = HumanInTheLoopMiddleware({"weather": True})
    agent = Agent(
        chat, memory, approval, replies=[ask_weather("Oslo")], checkpointer=InMemorySaver()
    )
    agent.say("Weather?")
    assert log() == ["Weather?"]
    agent.graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), agent.config)
    assert log() == ["Weather?", "", "12C in Oslo", "ok"]


def test_a_step_that_is_run_again_stores_nothing_twice(memory, chat, log):
    agent = Agent(chat, memory, checkpointer=InMemorySaver())
    agent.say("hi")
    history = agent.graph.get_state_history(agent.config)
    last_step = next(step for step in history if step.next == (f"{memory.name}.after_agent",))
    agent.graph.invoke(None, last_step.config)
    assert log() == ["hi", "ok"]


@pytest.mark.parametrize("omit", [False, True])
def test_a_leading_system_message_fills_the_slot(store, chat, log, omit):
    memory = MemoryStoreMiddleware(store, window_options=WindowOptions(omit_system_message=omit))
    agent = Agent(chat, memory)
    agent.say(SystemMessage("Be long."), "1?")
    agent.say(SystemMessage("Be brief."), "2?")
    assert agent.saw == ["Be brief.", "1?", "ok", "2?"]
    assert log() == ["1?", "ok", "2?", "ok"]


def test_a_reused_message_id_hides_nothing(memory, chat):
    agent = Agent(chat, memory)
    for text in ("1?", "2?"):
        result = agent.say(HumanMessage(text, id="same"))
    assert [message.text for message in result["messages"]] == ["1?", "ok", "2?", "ok"]


def test_conversation_and_owner_can_come_from_the_context(store, chat, log):
    memory = MemoryStoreMiddleware(
        store,
        conversation_id=lambda runtime: runtime.context["chat"],
        owner=lambda runtime: runtime.context["user"],
    )
    agent = Agent("unused", memory)
    agent.say("private", context={"chat": chat, "user": "alice"})
    for prompt in (["Tell me."], []):
        with pytest.raises(errors.FailedPreconditionError):
            agent.say(*prompt, context={"chat": chat, "user": "bob"})
    assert (len(agent.model.seen), log()) == (1, ["private", "ok"])


def test_a_run_without_a_conversation_is_refused(memory):
    with pytest.raises(ValueError, match="thread_id"):
        Agent("unused", memory).graph.invoke({"messages": ["hi"]})
