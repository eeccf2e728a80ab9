"""A real LangChain agent around a scripted model."""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool


class ScriptedModel(BaseChatModel):
    """Gives its replies in turn, then "ok". `seen` holds the input of each call."""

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
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def weather(city: str) -> str:
    """Tell the weather."""
    return f"12C in {city}"


def ask_weather(*cities):
    calls = [{"id": f"call_{city}", "name": "weather", "args": {"city": city}} for city in cities]
    return AIMessage("", tool_calls=calls)


class Agent:
    def __init__(self, thread_id, *middleware, replies=(), **options):
        self.model = ScriptedModel(replies=list(replies))
        self.graph = create_agent(self.model, [weather], middleware=middleware, **options)
        self.config = {"configurable": {"thread_id": thread_id}}

    def say(self, *messages, **options):
        return self.graph.invoke({"messages": list(messages)}, self.config, **options)

    @property
    def saw(self):
        """The texts of the model's last input."""
        return [message.text for message in self.model.seen[-1]]
