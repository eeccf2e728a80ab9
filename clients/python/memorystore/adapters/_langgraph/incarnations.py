"""Keeps a run from bringing back a thread that was erased, deleted or has expired under it.

A checkpoint holds all of a thread's messages, so one late write would undo an erasure. LangGraph
does not tell a saver which run a write belongs to, but each write names the checkpoint that it
follows. So the saver remembers in which incarnation of a thread it saw each checkpoint, and drops
a write that follows one from an earlier incarnation.
"""

import logging
import threading
from collections import OrderedDict
from collections.abc import Iterable

from memorystore.adapters._langgraph.thread import Thread

logger = logging.getLogger("memorystore")

_MOST_REMEMBERED = 50_000
# In place of a checkpoint's id, this stands for whatever the thread's newest run may yet write.
_NEWEST_RUN = ""
# In place of a birth, this marks a run that has been warned.
_ENDED = b""


class Incarnations:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The `Head.birth` under which a checkpoint was seen, by thread id and checkpoint id.
        self._births: OrderedDict[tuple[str, str], bytes] = OrderedDict()

    def saw(self, thread: Thread, checkpoint_id: str) -> None:
        if thread.head:
            self._note(thread, [checkpoint_id, _NEWEST_RUN], thread.head.birth)

    def saw_nothing(self, thread: Thread) -> None:
        """Note that a run starts from an empty thread, and so may create it."""
        with self._lock:
            self._births.pop((thread.id, _NEWEST_RUN), None)

    def is_late(self, thread: Thread, follows: list[str], checkpoint_id: str | None = None) -> bool:
        """Tell whether to drop a write that follows some checkpoints, and may itself be one."""
        with self._lock:
            births = {self._births.get((thread.id, each)) for each in follows} - {None}
            if follows and not births and thread.head is None:
                # A task's writes can overtake the checkpoint that they follow.
                births = {self._births.get((thread.id, _NEWEST_RUN))} - {None}
        if births <= {thread.head.birth if thread.head else None}:
            return False
        if _ENDED not in births:
            logger.warning(
                "Thread %r was erased, deleted or has expired during a run. The rest of that run "
                "is not stored.",
                thread.id,
            )
        self._note(thread, [*follows, *filter(None, [checkpoint_id])], _ENDED)
        return True

    def _note(self, thread: Thread, checkpoint_ids: Iterable[str], birth: bytes) -> None:
        with self._lock:
            for each in checkpoint_ids:
                self._births[thread.id, each] = birth
                self._births.move_to_end((thread.id, each))
            while len(self._births) > _MOST_REMEMBERED:
                self._births.popitem(last=False)
