"""Deciding which candidates are hits, and collecting those into a page."""

from collections.abc import Iterable
from typing import TypeVar

from memorystore.v1 import memory_store_pb2 as api
from memorystore.v1.message_pb2 import Role
from memorystore_server.errors import invalid
from memorystore_server.model.rows import Entry
from memorystore_server.model.validation import check_length, check_time
from memorystore_server.model.words import searchable_text, snippet, words_of
from memorystore_server.operations.pages import PAGE_BYTES, page_size

Place = TypeVar("Place")

MAX_QUERY_BYTES = 2048
# What a hit holds beside its message, at most: the conversation's id and the snippet.
_HIT_OVERHEAD_BYTES = 1500


class HitPage:
    """One page of a search: the request's validated filters, and the hits found so far."""

    def __init__(self, request: api.SearchMessagesRequest) -> None:
        if not request.query.strip():
            raise invalid("query is required")
        check_length("query", request.query, MAX_QUERY_BYTES)
        self._roles = set(request.roles)
        if not self._roles <= set(Role.values()) - {0}:
            raise invalid("roles must hold known roles only")
        check_time("start_time", request.start_time)
        check_time("end_time", request.end_time)
        has = request.HasField
        self._start = request.start_time.ToNanoseconds() if has("start_time") else -(10**30)
        self._end = request.end_time.ToNanoseconds() if has("end_time") else 10**30
        self._size = page_size(request.page_size)
        self._room = PAGE_BYTES
        self.words = words_of(request.query)
        self.response = api.SearchMessagesResponse()

    def add_hits(self, candidates: Iterable[tuple[Place, str, Entry]]) -> Place | None:
        """Add the candidates that are hits, until the page is full.

        Each candidate comes with its place in the search's order and its conversation's id. Return
        the place of the first hit that did not fit, or None if all did.
        """
        for place, conversation_id, entry in candidates:
            if not self._add_if_hit(conversation_id, entry):
                return place
        return None

    def _add_if_hit(self, conversation_id: str, entry: Entry) -> bool:
        """Return False only for a hit that the page has no room for."""
        message = entry.message()
        if self._roles and message.role not in self._roles:
            return True
        if not self._start <= message.create_time.ToNanoseconds() < self._end:
            return True
        text = searchable_text(message)
        if not words_of(text).contain(self.words):
            return True
        hits = self.response.hits
        self._room -= len(entry.body) + _HIT_OVERHEAD_BYTES
        if len(hits) == self._size or (hits and self._room < 0):
            return False
        hits.add(
            conversation_id=conversation_id, message=message, snippet=snippet(text, self.words)
        )
        return True
