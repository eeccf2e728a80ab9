"""The saver's two writes: a checkpoint, and a task's pending writes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint, CheckpointMetadata
from langgraph.checkpoint.serde.base import SerializerProtocol

from memorystore import StateChange
from memorystore.adapters._langgraph import records
from memorystore.adapters._langgraph.history import History, delta_channels_in
from memorystore.adapters._langgraph.log_copy import LogCopy, list_in
from memorystore.adapters._langgraph.records import CheckpointRecord, Head, Write
from memorystore.adapters._langgraph.thread import Thread


class Place(NamedTuple):
    """Where in which thread a call of the saver works, and for whom."""

    thread: Thread
    owner: str
    namespace: str
    # The checkpoint that the call's configuration names. A new checkpoint has this as its parent.
    checkpoint_id: str | None


def write_checkpoint(
    place: Place,
    serde: SerializerProtocol,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    messages_key: str | None,
) -> None:
    """Store a checkpoint. With `messages_key`, the log gets the messages in that channel."""
    thread, owner, namespace, parent_id = place
    history = History(thread, serde, owner)
    is_cold = thread.head and not thread.known.nodes
    if is_cold and parent_id and (parent := history.find(namespace, parent_id)):
        history.tuple_of(parent)  # Otherwise all that the parent has stored would be sent again.

    head, codec, values = (
        thread.head or Head.new(),
        thread.codec(serde),
        checkpoint["channel_values"],
    )
    log, messages = LogCopy(thread, codec, owner), None
    if messages_key and not namespace and not head.has_middleware:
        if messages_key in values or messages_key not in delta_channels_in(metadata):
            messages = list_in(values.get(messages_key))
        elif parent_id:
            messages = log.replayed(history, head, messages_key, parent_id)
    record = CheckpointRecord(
        namespace,
        parent_id,
        serde.dumps_typed(metadata),
        serde.dumps_typed({**checkpoint, "channel_values": {}}),
        {channel: codec.encode(value) for channel, value in values.items()},
    )
    key = records.checkpoint_key(namespace, checkpoint["id"])
    changes = [StateChange(key=key, value=records.pack(record))]
    if messages is None:
        thread.commit(codec, owner, head, changes)
    else:
        log.commit(head._replace(logged_at=checkpoint["id"]), messages, changes)


def copy_newest_to_log(place: Place, serde: SerializerProtocol, messages_key: str) -> None:
    """Give the log the messages of the outermost graph's newest checkpoint, if there is one."""
    thread, owner = place.thread, place.owner
    history = History(thread, serde, owner)
    if (found := history.find("", None)) and found.record:
        newest = history.tuple_of(found)
        place = Place(thread, owner, "", found.record.parent_id)
        write_checkpoint(place, serde, newest.checkpoint, newest.metadata, messages_key)
    elif thread.head:
        LogCopy(thread, thread.codec(serde), owner).commit(thread.head._replace(logged_at=None), [])


def write_task(
    place: Place,
    serde: SerializerProtocol,
    writes: Sequence[tuple[str, Any]],
    task_id: str,
    task_path: str,
    *,
    may_exist: bool,
) -> None:
    """Store a task's writes. Unless `may_exist`, the commit fails if the task has written before.

    As in LangGraph's own savers, an ordinary write never replaces a stored one, since later
    checkpoints may be built on that. An error, an interrupt or a resume value does.
    """
    thread, owner, namespace, checkpoint_id = place
    assert checkpoint_id is not None
    key, codec = records.writes_key(namespace, checkpoint_id, task_id), thread.codec(serde)
    entries = thread.client.get_state(thread.id, [key]).entries if may_exist else ()
    stored = {
        each.position: each for entry in entries for each in records.unpack_writes(entry.value)
    }
    for number, (channel, value) in enumerate(writes):
        position = WRITES_IDX_MAP.get(channel, number)
        if position < 0 or position not in stored:
            stored[position] = Write(task_path, task_id, position, channel, codec.encode(value))
    change = StateChange(
        key=key,
        value=records.pack(stored.values()),
        expected_version=entries[0].version if entries else "",
    )
    thread.commit(codec, owner, thread.head or Head.new(), [change])
