"""A conversation's head, with the server's defaults applied."""

from typing import NamedTuple, Self

from memorystore.v1.conversation_pb2 import Conversation, Overflow, Settings
from memorystore_server.config import Config
from memorystore_server.engines.protocol import HeadRecord, Key
from memorystore_server.model.clock import SECOND, microseconds, set_time
from memorystore_server.model.etag import Etag
from memorystore_server.model.storage_pb2 import Head


class Policy(NamedTuple):
    """The settings in force."""

    capacity: int
    overflow: int
    trim_count: int
    ttl: int
    # The same, as callers see them.
    settings: Settings

    @classmethod
    def default(cls, config: Config) -> Self:
        settings = Settings(
            capacity=config.max_messages,
            overflow=Overflow.Value(f"OVERFLOW_{config.overflow.upper()}"),  # type: ignore[arg-type]
            trim_count=config.trim_count,
        )
        set_time(settings.ttl, microseconds(config.ttl))
        return cls._of(settings)

    def overridden_by(self, own: Settings) -> Self:
        settings = Settings()
        settings.CopyFrom(self.settings)
        if own.HasField("ttl"):
            settings.ClearField("ttl")  # Or its seconds and nanos would be merged one by one.
        settings.MergeFrom(own)
        settings.overflow = own.overflow or self.settings.overflow
        return self._of(settings)

    @classmethod
    def _of(cls, settings: Settings) -> Self:
        ttl = settings.ttl.seconds * SECOND - settings.ttl.nanos // -1000
        return cls(settings.capacity, settings.overflow, settings.trim_count, ttl, settings)


class State:
    __slots__ = ("active_time", "floor", "head", "key", "log", "owner", "policy")

    def __init__(self, record: HeadRecord, defaults: Policy) -> None:
        self.key: Key = record.key
        self.log = record.log
        # The oldest stored message or, in an empty log, the next sequence.
        self.floor = record.floor
        self.owner = record.owner
        self.active_time = record.active_time
        self.head = head = Head.FromString(record.data)
        self.policy = (
            defaults.overridden_by(head.settings) if head.HasField("settings") else defaults
        )

    @classmethod
    def if_live(cls, record: HeadRecord | None, defaults: Policy, now: int) -> Self | None:
        if record is None:
            return None
        state = cls(record, defaults)
        return None if 0 < state.expire_time <= now else state

    @property
    def expire_time(self) -> int:
        return self.policy.ttl and self.active_time + self.policy.ttl

    @property
    def unsummarized_count(self) -> int:
        return self.head.message_count - self.head.summarized_count

    @property
    def has_gaps(self) -> bool:
        return self.head.message_count < self.head.last_sequence - self.floor + 1

    @property
    def etag(self) -> Etag:
        head = self.head
        return Etag(head.epoch, self.floor, head.last_sequence, head.last_stamp, head.revision)

    def record(self, version: int) -> HeadRecord:
        # The default ttl can change with a restart, so only a conversation's own is stored.
        has_own_ttl = self.policy.ttl and self.head.settings.HasField("ttl")
        return HeadRecord(
            self.key,
            version,
            self.log,
            self.floor,
            self.owner,
            self.active_time,
            self.expire_time if has_own_ttl else 0,
            self.head.SerializeToString(),
        )


def describe(target: Conversation, key: Key, state: State | None, defaults: Policy) -> None:
    """Fill in a conversation as callers see it."""
    target.id = key.id
    if state is None:
        target.settings.CopyFrom(defaults.settings)
        return
    head, policy = state.head, state.policy
    target.etag = str(state.etag)
    target.owner = state.owner
    target.title = head.title
    if head.metadata:
        target.metadata.update(head.metadata)
    target.settings.CopyFrom(policy.settings)
    if count := head.message_count:
        target.message_count = count
        target.is_full = count - head.summarized_count >= policy.capacity
        target.first_sequence = state.floor
        target.last_sequence = head.last_sequence
    set_time(target.create_time, head.create_time)
    set_time(target.last_message_time, state.active_time)
    if policy.ttl:
        set_time(target.expire_time, state.expire_time)
