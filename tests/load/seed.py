"""Fills stores with made-up conversations: words drawn by Zipf's law, 400 bytes a message."""

import asyncio
import random
import string
import sys
import tempfile
from contextlib import closing
from functools import cache
from itertools import accumulate
from pathlib import Path

from memorystore import Part, ToolCall, assistant, tool_result, user
from memorystore.v1.memory_store_pb2 import AppendMessagesRequest
from memorystore_server import Config
from memorystore_server.model.access import Caller
from memorystore_server.operations.messages import append_messages
from memorystore_server.store.store import opened_store
from memorystore_server.store.text_work import TextWork
from tests.load.references import baseline

LENGTH = 100  # Messages in each conversation.
OWNER = "bench"
RARE_WORD, RARE_COUNT = "aardvark", 10


@cache
def turns():
    chance = random.Random(1)
    words = ["".join(chance.choices(string.ascii_lowercase, k=2 + n % 7)) for n in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text():
        return " ".join(chance.choices(words, cum_weights=weights, k=200))[:400]

    return [message for _ in range(2500) for message in (user(text()), assistant(text()))]


def messages_of(number, count=LENGTH):
    start = number * count % len(turns())
    return turns()[start : start + count]


def conversations(messages):
    """Yield appends for `bench-0` and so on, of which a few hold the rare word."""
    count = messages // LENGTH
    for number in range(count):
        request = AppendMessagesRequest(
            conversation_id=f"bench-{number}", owner=OWNER, messages=messages_of(number)
        )
        if number % max(1, count // RARE_COUNT) == 0:
            request.messages[0].parts[0].text += f" {RARE_WORD}"
        yield request


def shapes():
    """Yield appends for a short log, a long one, one long turn, and an owner of ten."""
    yield AppendMessagesRequest(conversation_id="bench-short", messages=messages_of(0))
    for number in range(100_000 // LENGTH):
        yield AppendMessagesRequest(conversation_id="bench-long", messages=messages_of(number))
    for id, steps in ("bench-short-turn", 50), ("bench-long-turn", 10_000):
        yield AppendMessagesRequest(conversation_id=id, messages=turns()[:1])
        for start in range(0, steps, 50):
            messages = [m for step in range(start, start + 50) for m in _step(step)]
            yield AppendMessagesRequest(conversation_id=id, messages=messages)
    yield from few()


def few():
    for number in range(10):
        yield AppendMessagesRequest(
            conversation_id=f"bench-few-{number}", owner="bench-few", messages=messages_of(0, 2)
        )


def _step(number):
    text = turns()[number % 1000].parts[0].text
    call = ToolCall(id=f"call-{number}", name="look_up", arguments=f'{{"q": "{text}"}}')
    return assistant(Part(tool_call=call)), tool_result(call.id, text)


def fill(settings, requests):
    """Append without the network, and bring the search index up to date."""

    async def run():
        async with opened_store(Config(**settings)) as store:

            async def append_some():
                for request in requests:
                    await append_messages(store, Caller(), request)

            await asyncio.gather(*(append_some() for _ in range(16)))
            if index := store.engine.text_index:
                await index.catch_up(None, TextWork(store.helpers).documents_of)

    asyncio.run(run())


def sqlite_file(directory, name, requests):
    """Return a filled file. One from an earlier run in the same directory is used again."""
    return _once(directory / f"{name}.db", lambda path: fill({"db": str(path)}, requests))


def baseline_file(directory, messages):
    def write(path):
        rows = [baseline.as_json(message) for message in turns()]
        with closing(baseline.connect(path)) as db, db:
            db.executemany(
                "INSERT INTO messages VALUES (?, ?, ?)",
                (
                    (f"bench-{n // LENGTH}", n % LENGTH + 1, rows[n % len(rows)])
                    for n in range(messages)
                ),
            )

    return _once(directory / f"baseline-{messages}.db", write)


def _once(path, write):
    if not path.exists():
        print(f"Filling {path.name} ...", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            write(partial := Path(directory, path.name))
            partial.rename(path)
    with path.open("rb") as file:  # Every server starts with its data in the page cache.
        while file.read(1 << 24):
            pass
    return path
