"""Finds a thread's checkpoints and their ancestors, and turns them into LangGraph's types."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointMetadata, CheckpointTuple, DeltaChannelHistory
from langgraph.checkpoint.serde.base import SerializerProtocol

from memorystore.adapters._langgraph import records
from memorystore.adapters._langgraph.records import CheckpointRecord, Saved, Write
from memorystore.adapters._langgraph.thread import Thread

# The newest checkpoint and its writes usually fit a page of this size.
_SHORT_PAGE = 4
# This sorts after the rest of any key of a checkpoint.
_AFTER_ITS_KEYS = "~"


def config_of(thread_id: str, namespace: str, checkpoint_id: str) -> RunnableConfig:
    options = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    return {"configurable": options}


class History:
    """Reads one thread for one call of the saver. Use it within `Thread.attempt`."""

    def __init__(self, thread: Thread, serde: SerializerProtocol, owner: str) -> None:
        self._thread = thread
        self._serde = serde
        self._owner = owner

    def find(self, namespace: str, checkpoint_id: str | None) -> Saved | None:
        """Return the checkpoint with an id or, given None, the namespace's newest."""
        if not checkpoint_id:
            return next(self.newest_first(namespace, first_page=_SHORT_PAGE), None)
        found = self._saved(records.checkpoint_prefix(namespace, checkpoint_id))
        return next((each for each in found if each.record and each.id == checkpoint_id), None)

    def newest_first(
        self, namespace: str, before_id: str | None = None, **paging: int
    ) -> Iterator[Saved]:
        below = records.checkpoint_prefix(namespace, before_id) if before_id else ""
        found = self._saved(records.namespace_prefix(namespace), below=below, **paging)
        return (each for each in found if each.record)

    def everything(self) -> list[Saved]:
        """Return all that is saved, newest first, also writes that lack their checkpoint."""
        found = self._saved(records.CHECKPOINTS_PREFIX)
        return sorted(found, key=lambda each: each.id, reverse=True)

    def lineage(self, namespace: str, checkpoint_id: str) -> Iterator[Saved]:
        """Yield a checkpoint, then its parent, and so on. A parent's id is the lower one."""
        below = records.checkpoint_prefix(namespace, checkpoint_id) + _AFTER_ITS_KEYS
        wanted: str | None = checkpoint_id
        for saved in self._saved(records.namespace_prefix(namespace), below=below):
            if wanted is None or saved.id < wanted:
                return
            if saved.id == wanted and saved.record:
                yield saved
                wanted = saved.record.parent_id

    def _saved(self, prefix: str, **options: Any) -> Iterator[Saved]:
        return records.saved_in(self._thread.entries(prefix, self._owner, **options))

    def metadata_of(self, record: CheckpointRecord) -> CheckpointMetadata:
        metadata: CheckpointMetadata = self._loaded(record.metadata)
        return metadata

    def tuple_of(self, saved: Saved) -> CheckpointTuple:
        record, codec = saved.record, self._thread.codec(self._serde)
        assert record is not None
        codec.fetch_all(saved.children())
        checkpoint = self._loaded(record.checkpoint)
        checkpoint["channel_values"] = {k: codec.decode(v) for k, v in record.values.items()}
        thread_id, namespace, parent_id = self._thread.id, record.namespace, record.parent_id
        return CheckpointTuple(
            config_of(thread_id, namespace, saved.id),
            checkpoint,
            self.metadata_of(record),
            config_of(thread_id, namespace, parent_id) if parent_id else None,
            [(w.task_id, w.channel, codec.decode(w.value)) for w in sorted(saved.writes)],
        )

    def deltas(
        self, ancestors: Iterable[Saved], channels: Sequence[str]
    ) -> dict[str, DeltaChannelHistory]:
        """Return each channel's value in the nearest ancestor that has one, and later writes."""
        writes: dict[str, list[Write]] = {channel: [] for channel in channels}
        seeds: dict[str, bytes] = {}
        for saved in ancestors:
            assert saved.record is not None
            for write in sorted(saved.writes, reverse=True):
                if write.channel in writes and write.channel not in seeds:
                    writes[write.channel].append(write)
            seeds = {k: v for k, v in saved.record.values.items() if k in writes} | seeds
            if len(seeds) == len(writes):
                break
        codec = self._thread.codec(self._serde)
        codec.fetch_all([*seeds.values(), *(w.value for each in writes.values() for w in each)])
        found = {
            channel: DeltaChannelHistory(
                writes=[(w.task_id, channel, codec.decode(w.value)) for w in reversed(each)]
            )
            for channel, each in writes.items()
        }
        for channel, seed in seeds.items():
            found[channel]["seed"] = codec.decode(seed)
        return found

    def _loaded(self, typed: tuple[str, bytes]) -> Any:
        type_name, data = typed
        return self._serde.loads_typed((type_name, data))


def delta_channels_in(metadata: CheckpointMetadata) -> set[str]:
    """Return the delta channels for which a checkpoint needs its ancestors."""
    return set(metadata.get("counters_since_delta_snapshot") or ())
