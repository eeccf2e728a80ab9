"""Limits how many searches read at once, since each holds several MiB of rows while it does."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from memorystore_server.model.access import Caller
from memorystore_server.store.turns import Turns

# One tenant may hold only some of the turns, so that its searches leave room for other tenants'.
_TURNS, _TURNS_OF_A_TENANT = 6, 3


class SearchTurns:
    """A search waits first for one of its tenant's turns, and then for one of the server's."""

    def __init__(self) -> None:
        self._all = Turns(_TURNS)
        self._by_tenant: WeakValueDictionary[str, Turns] = WeakValueDictionary()

    @asynccontextmanager
    async def take(self, caller: Caller) -> AsyncIterator[None]:
        own = self._by_tenant.setdefault(caller.tenant, Turns(_TURNS_OF_A_TENANT))
        async with own.take(caller), self._all.take(caller):
            yield
