import asyncio

from memorystore_server.model.access import Caller
from memorystore_server.store.search_turns import SearchTurns


async def test_few_searches_run_at_once_and_no_tenant_has_every_turn():
    turns, running, end = SearchTurns(), [], asyncio.Event()

    async def search(tenant):
        async with turns.take(Caller(tenant)):
            running.append(tenant)
            await end.wait()

    searches = asyncio.gather(*map(search, "a" * 50 + "b" + "c" * 50))
    await asyncio.sleep(0)
    assert "".join(running) == "aaabcc"
    end.set()
    await searches
    assert len(running) == 101
