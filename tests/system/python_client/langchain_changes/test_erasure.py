"""What the LangChain middleware does when its conversation is erased."""

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
)
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from memorystore import user
from tests.system.python_client.langchain_agent import APPROVE, ask_weather, numbered


@pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["stateless", "checkpointed"])
@pytest.mark.parametrize("reply", [lambda: AIMessage("secret"), lambda: ask_weather("Oslo")])
def test_a_run_does_not_bring_an_erased_conversation_back(
    make, store, chat, owner, log, caplog, saver, reply
):
    def erase():
        store.erase_owner(owner)
        return reply()

    agent = make(replies=[erase], checkpointer=saver())
    assert agent.say("private")["messages"][-1].type == "ai"
    assert not store.get_conversation(chat).etag
    assert caplog.text.count("not stored") == 1
    agent.say("new")
    assert (agent.saw, log()) == (["new"], ["new", "ok"])


def test_a_reply_stays_out_of_a_new_conversation_of_the_same_id(make, store, chat, log):
    def start_anew():
        store.delete_conversation(chat)
        store.append_messages(chat, [user("new")])
        return AIMessage("secret")

    make(replies=[start_anew]).say("private")
    assert log() == ["new"]


@pytest.mark.parametrize("resumes", [True, False])
def test_an_interrupted_run_stays_erased(make, store, chat, owner, log, resumes):
    agent = make(HumanInTheLoopMiddleware({"weather": True}), replies=[ask_weather("Oslo")])
    agent.say("private")
    store.erase_owner(owner)
    if resumes:
        agent.run(APPROVE)
        assert not store.get_conversation(chat).etag
    agent.say("new")
    assert (agent.saw, log()) == (["new"], ["new", "ok"])


@pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["stateless", "checkpointed"])
def test_a_retry_does_not_bring_an_erased_conversation_back(make, store, chat, owner, saver):
    def erase():
        store.erase_owner(owner)
        return ValueError()

    make(replies=[erase], checkpointer=saver()).run(
        {"messages": [HumanMessage("private")]}, attempts=2
    )
    assert not store.get_conversation(chat).etag


@pytest.mark.parametrize("erases", [True, False], ids=["erased", "removed"])
def test_a_history_that_is_sent_again_brings_nothing_back(
    make, store, chat, owner, log, caplog, erases
):
    agent = make(replies=numbered(4))
    history = agent.say(HumanMessage("private", id="u1"))["messages"]
    if erases:
        store.erase_owner(owner)
    else:
        store.remove_messages(chat, sequences=[1])
    for n in (2, 3, 4):
        history.append(HumanMessage(f"{n}?", id=f"u{n}"))
        history.append(agent.say(*history)["messages"][-1])
    assert log() == [*agent.saw, "4!"] == [m.text for m in history[2 if erases else 1 :]]
    assert "not stored again" in caplog.text


@pytest.mark.parametrize("holder", ["caller", "outer graph"])
def test_a_history_that_is_kept_elsewhere_is_new_input_after_an_erasure(
    make, store, owner, log, holder
):
    """The guide states this limit: nothing is left by which to know the messages."""
    agent = make(checkpointer=None)
    if holder == "outer graph":
        outer = StateGraph(MessagesState).add_node("agent", agent.graph).add_edge(START, "agent")
        agent.graph = outer.compile(InMemorySaver())
    history = agent.say("private")["messages"]
    store.erase_owner(owner)
    agent.say(*(history if holder == "caller" else []), "new")
    assert log() == ["private", "ok", "new", "ok"]
