"""Keeps a run from bringing back a thread that was erased, deleted or has expired under it.

A checkpoint holds all of a thread's messages, so one late write would undo an erasure. A thread
that is removed and then created again under the same id is a new incarnation, with a new random
`Head.birth`. The saver remembers in which incarnation each run began, and in which it saw each
checkpoint. Once an incarnation has ended, it drops the writes of those runs, and any write that
follows one of those checkpoints.
"""

import logging
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable

from langchain_core.runnables import RunnableConfig

from memorystore.adapters._langgraph.thread import Thread

logger = logging.getLogger("memorystore")

_MOST_REMEMBERED = 50_000
# In place of a birth, this marks a checkpoint of a run that has been warned.
_ENDED = b""


def run_of(config: RunnableConfig) -> Hashable | None:
    """Return the `RunControl` of a call's run, which the run shares with all its subgraphs.

    Checkpoints alone would not do. With `durability="exit"`, a subgraph's writes name only
    checkpoints that the saver has not been given yet.
    """
    return getattr(config["configurable"].get("__pregel_runtime"), "control", None)


class Incarnations:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The `Head.birth` under which a run or a checkpoint's id was seen, in each thread.
        self._births: OrderedDict[tuple[str, Hashable], bytes | None] = OrderedDict()

    def saw(self, thread: Thread, *seen: Hashable | None) -> None:
        """Note that some runs or checkpoints belong to the thread as it is now."""
        self._note(thread, seen, thread.head.birth if thread.head else None)

    def is_late(
        self,
        thread: Thread,
        run: Hashable | None,
        follows: list[str],
        checkpoint_id: str | None = None,
    ) -> bool:
        """Tell whether to drop a write that follows some checkpoints, and may itself be one."""
        with self._lock:
            births = {self._births.get((thread.id, each)) for each in (run, *follows)} - {None}
        if births <= {thread.head.birth if thread.head else None}:
            return False
        if _ENDED not in births:
            logger.warning(
                "Thread %r was erased, deleted or has expired during a run. The rest of that run "
                "is not stored.",
                thread.id,
            )
        self._note(thread, [*follows, checkpoint_id], _ENDED)
        return True

    def _note(self, thread: Thread, seen: Iterable[Hashable | None], birth: bytes | None) -> None:
        with self._lock:
            for each in filter(None, seen):
                self._births[thread.id, each] = birth
                self._births.move_to_end((thread.id, each))
            while len(self._births) > _MOST_REMEMBERED:
                self._births.popitem(last=False)
