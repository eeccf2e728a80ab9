"""Finding a search's candidates in the engine's text index."""

import asyncio

from memorystore_server.engines.protocol import TextIndex
from memorystore_server.model.rows import entries_of
from memorystore_server.model.search_terms import query_terms, terms_of
from memorystore_server.operations.pages import PageTokens
from memorystore_server.operations.search.hits import HitPage
from memorystore_server.operations.search.scope import Scope

_CANDIDATES_PER_READ = 128
# The cursor is a rank in the index: the next page holds the hits that rank below it.
_CURSOR_LAYOUT = "<q"
_ABOVE_ALL_RANKS = 2**63 - 1


async def look_up(index: TextIndex, scope: Scope, page: HitPage, search: bytes, token: str) -> None:
    """Fill a page from the index, with the most recently written messages first."""
    tokens = PageTokens(_CURSOR_LAYOUT, search)
    [below] = tokens.read(token) if token else [_ABOVE_ALL_RANKS]
    if not token:
        # The index is written in the background. A search must see every acknowledged write, so it
        # first indexes whatever is still waiting.
        await index.index_all(terms_of)
    log_id = scope.only.log if scope.only else None
    all_of, any_of = query_terms(scope.tenant, page.words, scope.owner, log_id)
    while candidates := await index.find(all_of, any_of, below=below, limit=_CANDIDATES_PER_READ):
        in_scope = (
            (rank, record.key.id, entries_of([row])[0])
            for rank, record, row in candidates
            if scope.includes(record)
        )
        if next_rank := await asyncio.to_thread(page.add_hits, in_scope):
            page.response.next_page_token = tokens.make(next_rank + 1)
            return
        below = candidates[-1].rank
