"""A real LangChain agent around a scripted model."""

import asyncio

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.types import Command

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


class ScriptedModel(BaseChatModel):
    """Gives its replies in turn, then "ok". `seen` holds the input of each call.

    A reply can also be an exception to raise, or a function that returns the reply.
    """

    replies: list = []  # noqa: RUF012 (Pydantic copies defaults.)
    seen: list = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.seen.append(messages)
        reply = self.replies.pop(0) if self.replies else AIMessage("ok")
        reply = reply() if callable(reply) else reply
        if isinstance(reply, Exception):
            raise reply
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def weather(city: str) -> str:
    """Tell the weather."""
    return f"12C in {city}"


def ask_weather(*cities):
    calls = [{"id": f"call_{city}", "name": "weather", "args": {"city": city}} for city in cities]
    return AIMessage("", tool_calls=calls)


class Agent:
    def __init__(self, thread_id, *middleware, replies=(), is_async=False, **options):
        self.is_async = is_async
        self.model = ScriptedModel(replies=list(replies))
        self.graph = create_agent(self.model, [weather], middleware=middleware, **options)
        self.config = {"configurable": {"thread_id": thread_id}}

    def say(self, *messages, **options):
        return self.run({"messages": list(messages)}, **options)

    def run(self, given, config=None, *, attempts=1, **options):
        runnable, config = self.graph, config or self.config
        if attempts > 1:
            runnable = runnable.with_retry(
                stop_after_attempt=attempts, wait_exponential_jitter=False
            )
        if self.is_async:
            return asyncio.run(runnable.ainvoke(given, config, **options))
        return runnable.invoke(given, config, **options)

    def update(self, *messages, config=None):
        return self.graph.update_state(config or self.config, {"messages": list(messages)})

    @property
    def state(self):
        return self.graph.get_state(self.config)

    @property
    def messages(self):
        return self.state.values.get("messages", [])

    @property
    def saw(self):
        """The texts of the model's last input."""
        return [message.text for message in self.model.seen[-1]]


def numbered(count):
    return [AIMessage(f"{n}!", id=f"a{n}") for n in range(1, count + 1)]


def ask(agent, *numbers):
    for n in numbers:
        agent.say(HumanMessage(f"{n}?", id=f"u{n}"))
    return agent.state.config


def hidden(agent):
    return agent.graph.checkpointer.get(agent.config)["channel_values"]["memorystore"]["hidden"]
