"""The two ways to find candidates: an engine's text index, or a bounded scan."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import MAX_SEQUENCE, HeadRecord, Position, Span, TextIndex
from memorystore_server.model.access import Caller
from memorystore_server.model.head import State
from memorystore_server.model.rows import Entry, entries_of
from memorystore_server.model.search_terms import query_terms, terms_of
from memorystore_server.operations.pages import PageTokens
from memorystore_server.operations.search.matching import Search
from memorystore_server.store.store import Store

Place = TypeVar("Place")

_CANDIDATES_PER_READ = 128
# What one call scans at most.
_SCAN_CONVERSATIONS, _SCAN_ROWS, _SCAN_BYTES = 100, 5000, 16 << 20
_LATEST = 2**63 - 1


async def search_messages(
    store: Store, caller: Caller, request: api.SearchMessagesRequest
) -> api.SearchMessagesResponse:
    search = Search(request)
    scope = _Scope(store, caller.tenant, caller.owner(request.owner))
    if request.conversation_id:
        scope.only = (await store.engine.read(caller.key(request.conversation_id))).head
        if not store.visible(caller, scope.only):
            return search.response
    if not any(search.words):
        return search.response
    token = request.page_token
    request.ClearField("page_token")
    request.ClearField("page_size")
    asked = request.SerializeToString(deterministic=True)
    if index := store.engine.text_index:
        await _look_up(index, scope, search, PageTokens("<q", asked), token)
    else:
        await _scan(scope, search, PageTokens("<q16sQq16sQ", asked), token)
    return search.response


class _Scope:
    """The conversations that a search may look into."""

    def __init__(self, store: Store, tenant: str, owner: str) -> None:
        self.store = store
        self.tenant = tenant
        self.owner = owner
        self.only: HeadRecord | None = None
        self._now = store.clock.now()

    def includes(self, head: HeadRecord) -> bool:
        return (
            head.key.tenant == self.tenant
            and self.owner in ("", head.owner)
            and (self.only is None or head.log == self.only.log)
            and State.if_live(head, self.store.defaults, self._now) is not None
        )

    async def heads_from(self, start: Position) -> AsyncIterator[HeadRecord]:
        if self.only:
            yield self.only
            return
        # A listing starts after a position, so name the one just before this.
        after = Position(start.active_time, (int.from_bytes(start.log) + 1).to_bytes(16))
        for head in await self.store.engine.list_heads(
            self.tenant,
            self.owner or None,
            after=None if start.active_time == _LATEST else after,
            newest_first=True,
            limit=_SCAN_CONVERSATIONS + 1,
        ):
            yield head


def _offer_all(search: Search, found: Iterable[tuple[Place, str, Entry]]) -> Place | None:
    """Return the place of the first hit that the page has no room for."""
    return next((place for place, id, entry in found if not search.offer(id, entry)), None)


async def _look_up(
    index: TextIndex, scope: _Scope, search: Search, tokens: PageTokens, token: str
) -> None:
    [below] = tokens.read(token) if token else [_LATEST]
    if not token:
        await index.index_all(terms_of)
    log = scope.only.log if scope.only else None
    all_of, any_of = query_terms(scope.tenant, search.words, scope.owner, log)
    while candidates := await index.find(all_of, any_of, below=below, limit=_CANDIDATES_PER_READ):
        found = (
            (rank, head.key.id, entries_of([row])[0])
            for rank, head, row in candidates
            if scope.includes(head)
        )
        if rank := await asyncio.to_thread(_offer_all, search, found):
            search.response.next_page_token = tokens.make(rank + 1)
            return
        below = candidates[-1].rank


async def _scan(scope: _Scope, search: Search, tokens: PageTokens, token: str) -> None:
    """Search one stretch of the most recently active conversations, newest written first.

    A token holds where its stretch starts, then the first hit in it that is still to be returned.
    """
    top = (_LATEST, bytes(16), MAX_SEQUENCE)
    place = tokens.read(token) if token else top + top
    start, ceiling = place[:3], place[3:]
    found: list[tuple[tuple[int, bytes, int], str, Entry]] = []
    following = None
    conversations, room = 0, _SCAN_BYTES
    async for head in scope.heads_from(Position(*start[:2])):
        through = min(start[2], MAX_SEQUENCE) if head.log == start[1] else MAX_SEQUENCE
        if (conversations := conversations + 1) <= _SCAN_CONVERSATIONS:
            if not scope.includes(head):
                continue
            span = Span(0, through, _SCAN_ROWS - len(found), room, newest_first=True)
            reading = await scope.store.engine.read(head.key, span)
            if not reading.rows or not reading.head or reading.head.log != head.log:
                continue
            if start == top:  # Or appends between two pages would move the stretch's end.
                start = (_LATEST, head.log, reading.rows[0][0])
            for entry in entries_of(reading.rows):
                found.append(((entry.written, head.log, entry.sequence), head.key.id, entry))
            room -= sum(len(data) for _, data in reading.rows)
            if len(found) < _SCAN_ROWS and room > 0:
                continue
            through = reading.rows[-1][0] - 1
        following = (head.active_time, head.log, through)
        break

    found = sorted((item for item in found if item[0] <= ceiling), reverse=True)
    if hit := await asyncio.to_thread(_offer_all, search, found):
        search.response.next_page_token = tokens.make(*start, *hit)
    elif following:
        search.response.next_page_token = tokens.make(*following, *top)
