"""Random sequences of what callers do, on an agent with the middleware and on one without.

The model must see the same in both, and the log must never lose a message.
"""

import random
from contextlib import suppress

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from memorystore import WindowOptions, assistant, text_of, user
from memorystore.adapters.langchain import MemoryStoreMiddleware
from tests.system.python_client.langchain_agent import Agent

APPROVE = {"decisions": [{"type": "approve"}]}


class ModelDownError(Exception):
    pass


class Caller:
    """Acts on one agent. Two callers with one seed do the same, as long as their threads agree."""

    def __init__(self, agent, seed):
        self.agent, self.random, self.count = agent, random.Random(seed), 0
        self.tips, self.model_calls = [], []

    def name(self):
        self.count += 1
        return f"m{self.count}"

    def reply(self):
        return AIMessage(name := self.name(), id=name)

    def question(self):
        return HumanMessage(name := self.name(), id=name)

    def run(self, given, *replies, config=None, **options):
        self.agent.model.replies[:] = [*replies, self.reply()]
        self.agent.run(given, config, **options)

    def say(self, *before, **options):
        self.run({"messages": [*before, self.question()]}, **options)

    def some(self):
        """A message that can be edited or removed without parting a call from its result."""
        found = [m for m in self.agent.messages if m.text.startswith("m")]
        return self.random.choice(found) if found else None

    def change(self):
        if not (old := self.some()):
            return []
        if self.random.random() < 0.5:
            return [RemoveMessage(id=old.id)]
        return [type(old)(self.name(), id=old.id)]

    def call(self):
        name = self.name()
        return AIMessage(
            "", id=name, tool_calls=[{"id": name, "name": "weather", "args": {"city": name}}]
        )

    def do_say(self):
        self.say()

    def do_change_in_the_input(self):
        self.say(*self.change())

    def do_update_state(self):
        if change := self.change():
            self.agent.update(*change)
        self.say()

    def do_change_while_interrupted(self):
        self.run({"messages": [self.question()]}, self.call())
        self.run(Command(resume=APPROVE, update={"messages": self.change()}))

    def do_fail_and_change(self):
        with suppress(ModelDownError):
            self.run({"messages": [self.question()]}, ModelDownError())
        self.do_update_state()

    def do_fail_and_resume(self):
        with suppress(ModelDownError):
            self.run({"messages": [self.question()]}, ModelDownError())
        self.run(None)

    def do_retry(self):
        self.run({"messages": [self.question()]}, ModelDownError(), attempts=2)

    def do_go_back(self):
        self.say(config=self.random.choice(self.tips))

    def do_fork_with_a_change(self):
        tip = self.random.choice(self.tips)
        messages = self.agent.graph.get_state(tip).values["messages"]
        old = self.random.choice([m for m in messages if m.text.startswith("m")])
        self.say(config=self.agent.update(type(old)(self.name(), id=old.id), config=tip))

    def do_regenerate(self):
        self.run(None, config=self.random.choice(self.model_calls))

    def do_rearrange(self):
        kept = [m for m in self.agent.messages if m.text.startswith("m") and m.type != "system"]
        kept = self.random.sample(kept, self.random.randint(0, min(3, len(kept))))
        kept.insert(self.random.randint(0, len(kept)), self.question())
        self.say(RemoveMessage(id=REMOVE_ALL_MESSAGES), *kept)

    def start(self):
        self.say(*[SystemMessage(n := self.name(), id=n) for _ in range(self.random.randint(0, 2))])
        self.remember()

    def step(self):
        action = self.random.choice([name for name in dir(self) if name.startswith("do_")])
        getattr(self, action)()
        self.remember()
        return action

    def remember(self):
        state = self.agent.state
        self.tips.append(state.config)
        while state.next != ("model",):
            state = self.agent.graph.get_state(state.parent_config)
        self.model_calls.append(state.config)


def texts(messages):
    return [message.text for message in messages if not message.text.startswith("other")]


@pytest.mark.parametrize("seed", range(12))
def test_the_agent_behaves_as_it_does_without_the_middleware(store, chat, seed):
    def caller(*middleware):
        approval = HumanInTheLoopMiddleware({"weather": True})
        options = {"checkpointer": InMemorySaver(), "is_async": seed % 2 == 1}
        return Caller(Agent(chat, *middleware, approval, **options), seed)

    memory = MemoryStoreMiddleware(store, window_options=WindowOptions(max_messages=1000))
    plain, ours = caller(), caller(memory)
    is_shared, others, actions = seed % 4 >= 2, {}, []
    before = {}
    plain.start()
    ours.start()
    for step in range(12):
        if is_shared and step % 2:
            said = [user(f"other {step}?"), assistant(f"other {step}!")]
            sequences = store.append_messages(chat, said).sequences
            others |= dict(zip(sequences, map(text_of, said), strict=True))
        actions.append(plain.step())
        ours.step()

        assert list(map(texts, ours.agent.model.seen)) == list(
            map(texts, plain.agent.model.seen)
        ), actions
        [page] = store.list_messages(chat, page_size=1000).pages()
        log = {m.sequence: text_of(m) or text_of(m.parts[0].tool_result) for m in page.messages}
        assert {at: text for at, text in log.items() if text.startswith("other")} == others
        ids = {message.sequence: message.id for message in page.messages}
        assert before.items() <= ids.items(), actions
        # The log has the newest edit from any branch, so these are compared by id.
        said = {m.id for m in plain.agent.messages if m.type in ("human", "ai")}
        assert said <= set(ids.values()), actions
        before = ids
