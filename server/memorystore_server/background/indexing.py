"""Adds new messages to the search index, some time after their commits."""

from memorystore_server.model.search_terms import terms_of
from memorystore_server.store.store import Store

# The share of a busy server's time that indexing may take. It can be this small because a search
# does not depend on it: a search first indexes whatever is still waiting.
_INDEX_SHARE = 0.02


async def index_new_messages(store: Store) -> None:
    if index := store.engine.text_index:
        await store.throttle.repeat(lambda: index.index_some(terms_of), _INDEX_SHARE)
