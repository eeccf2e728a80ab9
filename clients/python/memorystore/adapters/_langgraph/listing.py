"""Lists a thread's checkpoints lazily, so that only those that are asked for are decoded."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol

from memorystore.adapters._langgraph.history import History
from memorystore.adapters._langgraph.records import Saved
from memorystore.adapters._langgraph.thread import Thread

_CHECKPOINTS_PER_READ = 32


def checkpoints_of(
    thread: Thread,
    owner: str,
    serde: SerializerProtocol,
    *,
    namespace: str | None = None,
    checkpoint_id: str | None = None,
    before_id: str | None = None,
    wanted: Mapping[str, Any] | None = None,
) -> Iterator[CheckpointTuple]:
    """Yield checkpoints whose metadata has all that is `wanted`, newest first.

    A namespace of None stands for all. The thread is free for other calls between two checkpoints.
    """
    history = History(thread, serde, owner)

    def is_wanted(saved: Saved) -> bool:
        if not saved.record or checkpoint_id not in (None, saved.id):
            return False
        if before_id and saved.id >= before_id:
            return False
        return not wanted or _has_all(history.metadata_of(saved.record), wanted)

    for generation, saved in _records_of(thread, history, namespace, checkpoint_id, before_id):

        def decode(
            _: bool, read_in: object = generation, saved: Saved = saved
        ) -> CheckpointTuple | None:
            assert saved.record is not None
            is_current = read_in == (thread.head and thread.head.generation)
            found = saved if is_current else history.find(saved.record.namespace, saved.id)
            return history.tuple_of(found) if found else None

        if is_wanted(saved) and (decoded := thread.attempt(decode)):
            yield decoded


def _records_of(
    thread: Thread,
    history: History,
    namespace: str | None,
    checkpoint_id: str | None,
    before_id: str | None,
) -> Iterator[tuple[bytes | None, Saved]]:
    """Yield records, each with the generation in which it was read. It may be pruned afterwards."""

    def read(_: bool) -> tuple[list[Saved], bytes | None]:
        if namespace is None:
            page = history.everything()
        elif checkpoint_id:
            page = list(filter(None, [history.find(namespace, checkpoint_id)]))
        else:
            page = list(islice(history.newest_first(namespace, before_id), _CHECKPOINTS_PER_READ))
        return page, thread.head.generation if thread.head else None

    while True:
        page, generation = thread.attempt(read)
        yield from ((generation, saved) for saved in page)
        if namespace is None or len(page) < _CHECKPOINTS_PER_READ:
            return
        before_id = page[-1].id


def _has_all(metadata: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(metadata.get(name) == value for name, value in wanted.items())
