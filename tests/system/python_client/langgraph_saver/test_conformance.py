"""LangGraph's own suite for checkpointers."""

import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate

from memorystore import AsyncClient, Client
from memorystore.adapters.langgraph import MemoryStoreSaver


@pytest.mark.parametrize("kind", [Client, AsyncClient])
async def test_every_capability_passes(server, owner, kind):
    client = kind(server.address)

    @checkpointer_test(name="MemoryStoreSaver")
    async def saver():
        yield MemoryStoreSaver(client, owner=owner)

    results = (await validate(saver)).results.values()
    if closing := client.close():
        await closing
    assert [failure for each in results for failure in each.failures] == []
    assert all(each.passed for each in results)
    assert sum(each.tests_passed for each in results) >= 58 + 23
