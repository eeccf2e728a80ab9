"""Removes some of a thread's checkpoints, and the nodes that only they needed."""

import os
from collections import Counter
from collections.abc import Callable, Iterable

from langgraph.checkpoint.serde.base import SerializerProtocol

from memorystore import StateChange
from memorystore.adapters._langgraph import nodes, records
from memorystore.adapters._langgraph.history import History, delta_channels_in
from memorystore.adapters._langgraph.records import Saved
from memorystore.adapters._langgraph.thread import KEYS_PER_CALL, Thread, ThreadChanged

# Given all that a thread has saved, newest first, returns what to keep.
Choice = Callable[[list[Saved]], list[Saved]]

# A write may remove 10,000 keys by prefix, and a checkpoint has one for each of its tasks.
_CHECKPOINTS_PER_CALL = 200
_ROOT = records.namespace_prefix("")


def newest_of_each_namespace(count: int, saved: list[Saved]) -> list[Saved]:
    """Also keep writes that are newer than those, since their checkpoint may be on its way."""
    seen, kept = Counter[str](), []
    for each in saved:
        if seen[each.namespace_prefix] < count:
            kept.append(each)
            seen[each.namespace_prefix] += each.record is not None
    return kept


def newest(count: int, saved: list[Saved]) -> list[Saved]:
    """Like `newest_of_each_namespace`, but drop the subgraphs that ran before what is kept.

    Each call of a subgraph has its own namespace, with a ":" before a task's id. A subgraph that
    remembers its state from call to call has none, and is kept.
    """
    kept = newest_of_each_namespace(count, saved)
    oldest = min((each.id for each in kept if each.namespace_prefix == _ROOT), default="")
    return [
        each
        for each in kept
        if each.id >= oldest or (each.record and ":" not in each.record.namespace)
    ]


def prune(
    thread: Thread, serde: SerializerProtocol, owner: str, choose: Choice, *, is_thorough: bool
) -> int:
    """Remove what is not chosen. Return how many more checkpoints delta channels need to keep.

    If `is_thorough`, this also finds the nodes of writes that a crash has left unfinished.
    """
    head, history = thread.head, History(thread, serde, owner)
    saved = history.everything()
    if thread.head is not head:
        raise ThreadChanged
    if head is None:
        return 0
    chosen = choose(saved)
    kept = _with_needed_ancestors(chosen, saved, history)
    removed = [each for each in saved if each.prefix not in kept]
    if not (removed or is_thorough):
        return len(kept) - len(chosen)

    roots = [*_children_of(kept.values()), *([head.logged] if head.logged else [])]
    live = nodes.reachable(roots, thread.fetch)
    if is_thorough:
        listing = thread.client.list_state(
            thread.id, prefix=records.NODES_PREFIX, keys_only=True, page_size=1000
        )
        candidates = {records.reference_in(entry.key) for entry in listing}
    else:
        candidates = (
            nodes.reachable(_children_of(removed), thread.fetch) | thread.known.nodes.keys()
        )

    # The records go first, newest to oldest, so that what a crash leaves behind can still be read.
    changes = [StateChange(key=each.prefix, remove_prefix=True) for each in removed]
    changes += [StateChange(key=records.node_key(each), remove=True) for each in candidates - live]
    thread.known.keep_only(live)
    while changes:
        count = _CHECKPOINTS_PER_CALL if changes[0].remove_prefix else KEYS_PER_CALL
        some, changes = changes[:count], changes[count:]
        if some[-1].remove:
            head = head._replace(generation=os.urandom(8))
        thread.commit(thread.codec(serde), "", head, some)
    return len(kept) - len(chosen)


def _with_needed_ancestors(
    chosen: list[Saved], saved: list[Saved], history: History
) -> dict[str, Saved]:
    """Add the ancestors that hold a delta channel's last snapshot, or the writes since."""
    kept = {each.prefix: each for each in chosen}
    needs: dict[str, set[str]] = {}
    for each in saved:  # Children come before their parents.
        if (record := each.record) is None:
            continue
        channels = needs.get(each.prefix, set())
        if each.prefix in kept:
            channels |= delta_channels_in(history.metadata_of(record))
        elif channels:
            kept[each.prefix] = each
        if record.parent_id:
            parent = records.checkpoint_prefix(record.namespace, record.parent_id)
            needs.setdefault(parent, set()).update(channels - record.values.keys())
    return kept


def _children_of(saved: Iterable[Saved]) -> list[nodes.Child]:
    return [child for each in saved for child in each.children()]
