"""Reads and writes one thread's entries, and remembers which of its nodes are stored."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NoReturn, TypeVar

import grpc
from langgraph.checkpoint.serde.base import SerializerProtocol

from memorystore import ChatMessage, Client, Conversation, StateChange, StateEntry, errors
from memorystore.adapters._langgraph import records
from memorystore.adapters._langgraph.nodes import Child
from memorystore.adapters._langgraph.records import HEAD_KEY, Head
from memorystore.adapters._langgraph.values import Codec, Known
from memorystore.adapters._owner import check_owner

Result = TypeVar("Result")

# One call carries at most this many keys, and about this much data.
KEYS_PER_CALL = 2000
BYTES_PER_CALL = 2 << 20
_FULL_PAGE = 200
_MOST_CACHED_THREADS = 2000
_MOST_CACHED_BYTES = 64 << 20


class ThreadChanged(Exception):
    """Another process has written to the thread. What was being done must start again."""


class Thread:
    """One thread, as this process last saw it. Use it only within `attempt`.

    Attributes:
        known: Replaced by an empty one whenever another process has removed nodes.
        head: None if nothing is stored.
        conversation: As of the last call. While its etag is current, so is `head`.
    """

    def __init__(self, client: Client, thread_id: str) -> None:
        self.client = client
        self.id = thread_id
        self._lock = threading.RLock()
        self.head: Head | None = None
        self.known = Known()
        self.conversation = Conversation()
        self._head_version = ""
        self._is_read = False

    def codec(self, serde: SerializerProtocol) -> Codec:
        return Codec(serde, self.known, self.fetch)

    def attempt(self, work: Callable[[bool], Result]) -> Result:
        """Call `work` until no other write gets in its way. It is told if it is being repeated."""
        with self._lock:
            is_repeated = False
            while True:
                try:
                    if is_repeated or not self._is_read:
                        self.refresh()
                    return work(is_repeated)
                except (ThreadChanged, errors.AbortedError):
                    is_repeated = True

    def refresh(self) -> None:
        """Read the head again."""
        response = self.client.get_state(self.id, [HEAD_KEY])
        found = response.entries[0] if response.entries else None
        head = records.unpack_head(found.value) if found else None
        if (head and head.generation) != (self.head and self.head.generation):
            self.known = Known()
        self.head, self._head_version = head, found.version if found else ""
        self.conversation, self._is_read = response.conversation, True

    def entries(
        self, prefix: str, owner: str, *, below: str = "", first_page: int = _FULL_PAGE
    ) -> Iterator[StateEntry]:
        """Yield the entries under a prefix, from the highest key downwards.

        Raise `ThreadChanged` if nodes have been removed since the head was read. So all that the
        entries refer to was stored while this head was current.
        """
        size, known = first_page, self.known
        while True:
            listing = self.client.list_state(
                self.id, prefix=prefix, after_key=below, descending=True, page_size=size
            )
            page = next(listing.pages())
            check_owner(page.conversation, owner)
            if page.conversation.etag != self.conversation.etag:
                self.refresh()
                if self.known is not known:
                    raise ThreadChanged
            yield from page.entries
            if not page.next_page_token:
                return
            below, size = page.entries[-1].key, _FULL_PAGE

    def fetch(self, references: Iterable[Child]) -> dict[Child, bytes]:
        """Add nodes to those that are known, and return all of those."""
        known = self.known
        keys = [records.node_key(each) for each in references if each not in known.nodes]
        while keys:
            asked, keys = keys[:KEYS_PER_CALL], keys[KEYS_PER_CALL:]
            response = self.client.get_state(self.id, asked)
            known.add_nodes({records.reference_in(e.key): e.value for e in response.entries})
            keys += response.remaining_keys
            if len(response.entries) + len(response.remaining_keys) < len(asked):
                self._explain_missing_node()
        return known.nodes

    def _explain_missing_node(self) -> NoReturn:
        known = self.known
        self.refresh()
        if self.known is not known:
            raise ThreadChanged  # It was pruned or deleted since its records were read.
        raise errors.DataLossError(
            f"DATA_DAMAGED: a checkpoint of thread {self.id!r} lacks some of its data",
            grpc.StatusCode.DATA_LOSS,
            "DATA_DAMAGED",
        )

    def commit(
        self,
        codec: Codec,
        owner: str,
        head: Head,
        changes: Sequence[StateChange] = (),
        messages: Sequence[ChatMessage] = (),
    ) -> None:
        """Store a head together with changes and messages, and the nodes that they need.

        If the nodes are too many for one write, some go ahead. Nothing refers to them until the
        last write, so a crash leaves no trace that can be read.
        """
        batch: list[StateChange] = []
        size = 0
        for reference, node in codec.unstored_nodes().items():
            if len(batch) == KEYS_PER_CALL or size >= BYTES_PER_CALL:
                self._send(owner, self.head or Head(head.birth, head.generation), batch, ())
                batch, size = [], 0
            batch.append(StateChange(key=records.node_key(reference), value=node))
            size += len(node)
        self._send(owner, head, [*batch, *changes], messages)
        codec.note_stored()

    def _send(
        self, owner: str, head: Head, changes: list[StateChange], messages: Sequence[ChatMessage]
    ) -> None:
        swap = StateChange(
            key=HEAD_KEY, value=records.pack(head), expected_version=self._head_version
        )
        response = self.client.append_messages(
            self.id, messages, owner=owner, state_changes=[swap, *changes]
        )
        self.head, self._head_version = head, response.state_versions[0]
        self.conversation = response.conversation


class Threads:
    """The threads that were used last, up to a number and an amount of memory."""

    def __init__(self, client: Client) -> None:
        self._new = partial(Thread, client)
        self._lock = threading.Lock()
        # Each thread, with the size that it had when it was last handed out.
        self._threads: OrderedDict[str, tuple[Thread, int]] = OrderedDict()
        self._size = 0

    def get(self, thread_id: str) -> Thread:
        with self._lock:
            is_cached = thread_id in self._threads
            thread, size = self._threads.pop(thread_id) if is_cached else (self._new(thread_id), 0)
            self._size += thread.known.size - size
            while self._threads and (
                self._size > _MOST_CACHED_BYTES or len(self._threads) >= _MOST_CACHED_THREADS
            ):
                _, (_, evicted_size) = self._threads.popitem(last=False)
                self._size -= evicted_size
            self._threads[thread_id] = thread, thread.known.size
            return thread
