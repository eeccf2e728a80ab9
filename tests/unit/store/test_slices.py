"""Long work on a draft or a log lets other tasks run between its slices. Counted, never timed."""

import asyncio

import pytest

from memorystore_server import Config
from memorystore_server.engines.protocol import Reading
from memorystore_server.model.admission import admit_all
from memorystore_server.model.policy import Policy
from memorystore_server.store.draft import Draft
from memorystore_server.store.trim import trim
from tests.support.api import system, turns, user
from tests.support.heads import KEY

CONFIG = Config()
DEFAULTS = Policy.default(CONFIG)


class NeverWaits:
    """An engine that holds the result of one change, and answers without yielding."""

    def __init__(self, change):
        self.head, self._rows = change.after, change.added

    async def read(self, _key, span):
        rows = [row for row in self._rows if span.after < row[0] <= span.through]
        taken, room = [], span.max_bytes
        for row in (rows[::-1] if span.newest_first else rows)[: span.limit]:
            if room > 0:
                taken.append(row)
                room -= len(row[1])
        return Reading(self.head, taken, b"", {})


async def pauses_in(work):
    """Return how often other tasks could run during the work."""
    task, count = asyncio.ensure_future(work), -1
    while not task.done():
        await asyncio.sleep(0)
        count += 1
    task.result()
    return count


def new_draft():
    draft = Draft(None, CONFIG, DEFAULTS, KEY, None, now=1)
    draft.create("")
    return draft


async def draft_on(messages):
    first = new_draft()
    await first.append(admit_all(messages, CONFIG))
    engine = NeverWaits(first.change())
    return Draft(engine, CONFIG, DEFAULTS, KEY, engine.head, now=2)


async def test_a_small_append_and_its_trim_never_pause():
    draft = await draft_on(turns(10))
    assert await pauses_in(draft.append(admit_all(turns(1), CONFIG))) == 0
    assert await pauses_in(trim(draft)) == 0
    assert draft.head.floor == 3


@pytest.mark.parametrize(
    ("make", "count"),
    [(lambda: user("a"), 3000), (lambda: system("a"), 3000), (lambda: user(" " * 300_000), 11)],
)
async def test_an_append_of_many_or_large_messages_pauses(make, count):
    messages = admit_all([make() for _ in range(count)], CONFIG)
    assert await pauses_in(new_draft().append(messages)) >= 10


async def test_a_trim_of_many_new_messages_pauses():
    draft = new_draft()
    await draft.append(admit_all(turns(1500), CONFIG))
    assert await pauses_in(trim(draft)) >= 10
    assert [at for at, _ in draft.change().added] == list(range(2981, 3001))


@pytest.mark.parametrize("messages", [lambda: turns(4000), lambda: [user(" " * (1 << 20))] * 9])
async def test_a_scan_of_many_or_large_rows_pauses(messages):
    draft = await draft_on(messages())

    async def scan():
        async for _ in draft.stored_log.scan(0, 10_000, newest_first=True):
            pass

    assert await pauses_in(scan()) >= 8


async def test_consecutive_sequences_are_removed_as_one_range():
    draft = await draft_on(turns(10))
    await draft.drop([1, 3, 4, 5, 8, 19, 20])
    assert sorted(draft.change().erased) == [(1, 1), (3, 5), (8, 8), (19, 20)]
