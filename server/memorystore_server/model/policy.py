"""The settings that are in force for a conversation."""

from typing import NamedTuple, Self

from memorystore.v1.conversation_pb2 import Overflow, Settings
from memorystore_server.config import Config
from memorystore_server.model.clock import SECOND, microseconds, set_time
from memorystore_server.model.rounding import round_up


class Policy(NamedTuple):
    """A conversation's own settings, with the server's defaults wherever it has none.

    Only a conversation's own settings are stored. So a restart with another `--ttl` changes the
    policy of every conversation that has no ttl of its own.
    """

    capacity: int
    overflow: int
    trim_count: int
    # In microseconds. 0 means that the conversation never expires.
    ttl: int
    # The four values above, as the protobuf message that callers are shown.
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
            # MergeFrom skips fields that are zero, so a ttl of 0 would not replace the default.
            settings.ClearField("ttl")
        settings.MergeFrom(own)
        settings.overflow = own.overflow or self.settings.overflow
        return self._of(settings)

    @classmethod
    def _of(cls, settings: Settings) -> Self:
        # Rounding down would turn a ttl of a few nanoseconds into 0, which means for ever.
        ttl = settings.ttl.seconds * SECOND + round_up(settings.ttl.nanos, 1000) // 1000
        return cls(settings.capacity, settings.overflow, settings.trim_count, ttl, settings)
