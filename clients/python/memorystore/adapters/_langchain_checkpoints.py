"""Reads a LangGraph thread's checkpoints, for what the agent's state alone does not tell.

The state shows that a message has changed, but not who changed it. A caller's edit belongs in the
store, whereas middleware that trims or summarises changes only what the model sees. Nor does a
state show that the thread has other branches. The checkpoints record both.
"""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.constants import START
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite

from memorystore.adapters._langchain_progress import (
    STATE_KEY,
    Progress,
    differences,
    digests,
    last_write,
)

# LangGraph passes these to each node, and has no public accessor for them.
_SAVER_KEY = "__pregel_checkpointer"
_DURABILITY_KEY = "__pregel_durability"
# The task id under which LangGraph saves the update of a caller's `Command`.
_CALLERS_TASK = "00000000-0000-0000-0000-000000000000"

_PAGE_SIZE = 8
# A thread that had no middleware before has no progress anywhere, so the search for one is bounded.
_MOST_SEARCHED = 64
_SAVE_WAIT_SECONDS = 5.0


class Checkpoints:
    """The checkpoints of the thread that is running. With no checkpointer, there are none."""

    def __init__(self, config: RunnableConfig, loop: asyncio.AbstractEventLoop | None) -> None:
        """
        Args:
            config: The running node's configuration.
            loop: In an async run, its event loop. The methods must be called on another thread.
        """
        options = config.get("configurable", {})
        saver = options.get(_SAVER_KEY)
        self._saver = saver if isinstance(saver, BaseCheckpointSaver) else None
        self._loop = loop
        self._node_config = config
        # A node's namespace is that of its graph, then "|" if that is not empty, then its own name.
        namespace = options.get("checkpoint_ns", "").rpartition("|")[0]
        self._thread = {"thread_id": options.get("thread_id"), "checkpoint_ns": namespace}
        self._saves_each_step = options.get(_DURABILITY_KEY) != "exit"
        metadata = config.get("metadata", {})
        self._step: int = metadata.get("langgraph_step", 0)
        self._names_checkpoint = bool(metadata.get("checkpoint_id"))
        self.exist = self._saver is not None
        # The checkpoint from which the node runs. Ids rise with time.
        self.current_id: str = options.get("checkpoint_map", {}).get(namespace, "")

    def take_over_log(self, conversation_id: str) -> None:
        """Keep a `MemoryStoreSaver` from storing the same messages in the same conversation."""
        is_same = str(self._thread["thread_id"]) == conversation_id
        # The saver is not imported, since it needs a newer LangGraph than the middleware does.
        if is_same and (leave_log := getattr(self._saver, "_leave_log_to_middleware", None)):
            leave_log(self._node_config)

    def newest_progress(self) -> Progress | None:
        """Return the progress of the thread's last write, on whichever branch that was."""
        for _, saved in zip(range(_MOST_SEARCHED), self._newest_first(), strict=False):
            if (progress := _progress_in(saved)) and progress["synced_at"]:
                return progress
        return None

    def other_branches(self, progress: Progress) -> list[Progress]:
        """Return the progress of each write that the thread made after the given one."""
        others = []
        for saved in self._newest_first():
            if saved.checkpoint["id"] <= progress["synced_at"]:
                break
            other = _progress_in(saved)
            if other and other["synced_at"] > progress["synced_at"]:
                others.append(other)
        return others

    def were_chosen(self, synced_at: str) -> bool:
        """Tell whether the caller chose a checkpoint to go on from, after the write at `synced_at`.

        A thread also branches when two of its runs overlap, but then neither is abandoned.
        """
        if self._names_checkpoint:
            return True
        saved = self._current()
        while saved and _synced_at(saved) == synced_at:
            if saved.metadata.get("source") in ("update", "fork"):
                return True
            saved = self._get(saved.parent_config) if saved.parent_config else None
        return False

    def changed_by_caller(
        self, synced_at: str, messages: Sequence[BaseMessage]
    ) -> tuple[set[str], set[str]]:
        """Return the ids that the caller changed after the write at `synced_at`, and those removed.

        A caller changes messages with `update_state`, with a run's input, or with a `Command`.
        """
        now, changed, removed = digests(messages), set[str](), set[str]()

        def compare(before: dict[str, str], after: dict[str, str]) -> None:
            changed.update(differences(before, after))
            removed.update(before.keys() - after.keys())

        saved = self._current()
        if saved and not self._saves_each_step:
            # The input is in no checkpoint yet. Two steps take it in, so if this is the third since
            # the last checkpoint, no other middleware has run, and any difference is the caller's.
            is_first_node = self._step == saved.metadata.get("step", 0) + 3
            if is_first_node and _synced_at(saved) == synced_at:
                compare(_digests_in(saved), now)
        while saved and _synced_at(saved) == synced_at:
            parent = self._get(saved.parent_config) if saved.parent_config else None
            if parent and saved.metadata.get("source") == "update":
                compare(_digests_in(parent), _digests_in(saved))
            if named := dict(_written_by_caller(saved)):
                before = _digests_in(saved)
                if REMOVE_ALL_MESSAGES in named:
                    named = dict.fromkeys(before, True) | named
                removed.update(key for key, is_removal in named.items() if is_removal)
                changed.update(differences(before, now) & named.keys())
            saved = parent
        removed -= {*now, REMOVE_ALL_MESSAGES}
        return changed | removed, removed

    def _current(self) -> CheckpointTuple | None:
        """Return the checkpoint from which the node runs or, if it is not saved, the newest."""
        if not self.exist:
            return None
        # By default LangGraph saves a checkpoint in the background, while the next step runs.
        deadline = time.monotonic() + (_SAVE_WAIT_SECONDS if self._saves_each_step else 0)
        while not (saved := self._get(self._config(checkpoint_id=self.current_id))):
            if time.monotonic() >= deadline:
                return self._get(self._config())
            time.sleep(0.005)
        return saved

    def _newest_first(self) -> Iterator[CheckpointTuple]:
        before = None
        while page := self._list(before):
            yield from page
            before = page[-1].config

    def _config(self, **more: str) -> RunnableConfig:
        """Keep the caller's own keys, since a saver may tell the thread's owner from them."""
        options = self._node_config.get("configurable", {})
        own = {k: v for k, v in options.items() if not k.startswith(("checkpoint_", "__"))}
        metadata = self._node_config.get("metadata", {})
        return {"configurable": {**own, **self._thread, **more}, "metadata": metadata}

    def _get(self, config: RunnableConfig) -> CheckpointTuple | None:
        assert self._saver is not None
        if self._loop is None:
            return self._saver.get_tuple(config)
        return asyncio.run_coroutine_threadsafe(self._saver.aget_tuple(config), self._loop).result()

    def _list(self, before: RunnableConfig | None) -> list[CheckpointTuple]:
        saver, config = self._saver, self._config()
        if saver is None:
            return []

        async def page() -> list[CheckpointTuple]:
            return [saved async for saved in saver.alist(config, before=before, limit=_PAGE_SIZE)]

        try:
            if self._loop is None:
                found = list(saver.list(config, before=before, limit=_PAGE_SIZE))
            else:
                found = asyncio.run_coroutine_threadsafe(page(), self._loop).result()
        except NotImplementedError:
            return []  # An agent runs without this method, so a custom checkpointer may lack it.
        # A checkpointer that keeps only the newest checkpoint may ignore `before`.
        end = before["configurable"]["checkpoint_id"] if before else None
        return [saved for saved in found if end is None or saved.checkpoint["id"] < end]


def _progress_in(saved: CheckpointTuple) -> Progress | None:
    progress = saved.checkpoint["channel_values"].get(STATE_KEY)
    return progress if progress and "writer" in progress else None


def _synced_at(saved: CheckpointTuple) -> str:
    return last_write(saved.checkpoint["channel_values"].get(STATE_KEY))


def _digests_in(saved: CheckpointTuple) -> dict[str, str]:
    messages = saved.checkpoint["channel_values"].get("messages")
    return digests(messages) if isinstance(messages, list) else {}


def _written_by_caller(saved: CheckpointTuple) -> Iterator[tuple[str, bool]]:
    """Yield each message id in the input or `Command` after a checkpoint, and if it is removed."""
    given = saved.checkpoint["channel_values"].get(START)
    writes = [_field(given, "messages")]
    for task, channel, value in saved.pending_writes or ():
        if (task, channel) == (_CALLERS_TASK, "messages"):
            writes.append(value)
    for write in writes:
        if isinstance(write, Overwrite):
            yield REMOVE_ALL_MESSAGES, True
            write = write.value
        for message in write if isinstance(write, list) else [write]:
            if isinstance(message_id := _field(message, "id"), str):
                yield message_id, "remove" in (_field(message, "type"), _field(message, "role"))


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
