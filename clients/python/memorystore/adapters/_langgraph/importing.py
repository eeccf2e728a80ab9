"""Copies a thread's checkpoints as another saver lists them."""

from collections.abc import Iterable
from functools import partial

from langgraph.checkpoint.base import WRITES_IDX_MAP, CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol

from memorystore.adapters._langchain_progress import STATE_KEY
from memorystore.adapters._langgraph.writing import (
    Place,
    copy_newest_to_log,
    write_checkpoint,
    write_task,
)


def import_checkpoints(
    target: Place,
    serde: SerializerProtocol,
    saved: Iterable[CheckpointTuple],
    messages_key: str | None,
) -> int:
    """Store checkpoints in any order, and return their number. The log is written at the end."""
    thread, count, had_middleware = target.thread, 0, False
    for each in saved:
        thread.attempt(partial(_store, target, serde, each))
        count += 1
        had_middleware |= STATE_KEY in each.checkpoint["channel_values"]

    def update_log(key: str, _: bool) -> None:
        head = thread.head
        if head and had_middleware and not head.logged and thread.conversation.message_count:
            # The middleware has written this log all along, so the messages are there already.
            thread.commit(thread.codec(serde), target.owner, head._replace(has_middleware=True))
        else:
            copy_newest_to_log(target, serde, key)

    if messages_key:
        thread.attempt(partial(update_log, messages_key))
    return count


def _store(
    target: Place, serde: SerializerProtocol, saved: CheckpointTuple, is_repeated: bool
) -> None:
    place = _place_of(target, saved)
    at_checkpoint = place._replace(checkpoint_id=saved.checkpoint["id"])
    by_task: dict[str, list[tuple[str, object]]] = {}
    for task_id, channel, value in saved.pending_writes or ():
        by_task.setdefault(task_id, []).append((channel, value))
    # A listing does not tell the tasks' paths, by which their writes are ordered. Their numbers
    # keep that order.
    for number, (task_id, writes) in enumerate(by_task.items()):
        # Errors and interrupts are listed first, and must not push the others from their positions.
        writes.sort(key=lambda write: write[0] in WRITES_IDX_MAP)
        write_task(at_checkpoint, serde, writes, task_id, f"{number:08}", may_exist=is_repeated)
    write_checkpoint(place, serde, saved.checkpoint, saved.metadata, None)


def _place_of(target: Place, saved: CheckpointTuple) -> Place:
    parent = saved.parent_config["configurable"] if saved.parent_config else {}
    namespace = saved.config["configurable"].get("checkpoint_ns", "")
    return target._replace(namespace=namespace, checkpoint_id=parent.get("checkpoint_id"))
