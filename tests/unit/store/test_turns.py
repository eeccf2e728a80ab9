import asyncio

from memorystore_server.model.access import Caller
from memorystore_server.store.turns import Turns


async def test_tenants_take_turns_and_so_do_the_users_of_each():
    turns, order = Turns(1), []

    async def work(name, caller):
        async with turns.take(caller):
            order.append(name)

    ann, bob, other = Caller("a", "ann"), Caller("a", "bob"), Caller("b")
    calls = [("ann 1", ann), ("ann 2", ann), ("ann 3", ann), ("bob", bob), ("other", other)]
    async with turns.take(other):
        done = asyncio.gather(*(work(*call) for call in calls))
        await asyncio.sleep(0)
    await done
    assert order == ["ann 1", "other", "bob", "ann 2", "ann 3"]


async def test_a_turn_is_not_lost_to_a_call_that_is_cancelled_before_or_after_it_came():
    turns = Turns(1)

    async def work():
        async with turns.take(Caller()):
            return "done"

    async with turns.take(Caller()):
        early, late, last = (asyncio.create_task(work()) for _ in range(3))
        await asyncio.sleep(0)
        early.cancel()
    late.cancel()
    assert await last == "done"
    assert await work() == "done"
