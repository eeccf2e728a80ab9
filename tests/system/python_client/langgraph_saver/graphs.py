"""Small real graphs, and ways to look at what they have stored."""

import asyncio
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph, add_messages

from memorystore import text_of


def add_all(messages, writes):
    for write in writes:
        messages = add_messages(messages, write)
    return messages


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(add_all, snapshot_frequency=7)]


def echo(state):
    last = state["messages"][-1]
    return {"messages": [AIMessage(f"re: {last.text}", id=f"re-{last.id}")]}


class Chat:
    """A graph of one node, which by default answers each message with "re: " and its text."""

    def __init__(self, saver, thread_id, node=echo, *, state=MessagesState, is_async=False):
        builder = StateGraph(state).add_node("reply", node).add_edge(START, "reply")
        self.graph = builder.compile(checkpointer=saver)
        self.config = {"configurable": {"thread_id": thread_id}}
        self._is_async = is_async

    def run(self, given, config=None, **options):
        if self._is_async:
            return asyncio.run(self.graph.ainvoke(given, config or self.config, **options))
        return self.graph.invoke(given, config or self.config, **options)

    def say(self, *texts, config=None, **options):
        """Take a turn for each text, and return the configuration of the newest checkpoint."""
        for text in texts:
            self.run({"messages": [HumanMessage(text, id=text[:20])]}, config, **options)
        return self.graph.get_state(self.config).config

    def update(self, *messages):
        self.graph.update_state(self.config, {"messages": list(messages)})

    @property
    def texts(self):
        return [m.text for m in self.graph.get_state(self.config).values.get("messages", [])]

    def history(self):
        """Each checkpoint, with all that does not depend on its random id."""
        return [
            (
                each.values,
                each.next,
                each.metadata["step"],
                [(t.name, t.result) for t in each.tasks],
            )
            for each in self.graph.get_state_history(self.config)
        ]


def log_of(store, thread_id):
    return [text_of(m) or text_of(m.parts[0].tool_result) for m in store.list_messages(thread_id)]


def stored_bytes(store, thread_id):
    return b"".join(entry.key.encode() + entry.value for entry in store.list_state(thread_id))
