"""What the rules work with: an engine, the settings, a clock, and this process's queues."""

from memorystore_server.config import Config
from memorystore_server.engines.protocol import Engine, HeadRecord
from memorystore_server.model.access import Caller
from memorystore_server.model.clock import Clock
from memorystore_server.model.head import Policy, State
from memorystore_server.store.throttle import Pacer
from memorystore_server.store.watch_notifier import Signals
from memorystore_server.store.write_queue import Writer


class Store:
    def __init__(self, engine: Engine, config: Config, clock: Clock | None = None) -> None:
        self.engine = engine
        self.config = config
        self.clock = clock or Clock()
        self.defaults = Policy.default(config)
        self.pacer = Pacer()
        self.signals = Signals(engine, self.clock)
        self.writer = Writer(self)
        self.writer.on_commit.append(lambda draft, _change, _count: self.signals.wake(draft.key))

    def visible(self, caller: Caller, record: HeadRecord | None) -> State | None:
        """Return a conversation as a caller may read it: None if it is unknown or has expired."""
        state = State.if_live(record, self.defaults, self.clock.now())
        if state:
            caller.check_may_touch(state.owner)
        return state
