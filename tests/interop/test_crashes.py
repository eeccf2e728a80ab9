"""Four languages append to one conversation while the server is killed again and again."""

from collections import Counter
from contextlib import ExitStack, closing

import pytest

from memorystore import Client, text_of
from tests.interop import agents
from tests.interop.agents import LANGUAGES
from tests.support.processes import ServerProcess

KILLS = 5

pytestmark = pytest.mark.timeout(120, func_only=True)


@pytest.fixture
def server(tmp_path):
    with ServerProcess("--db", tmp_path / "store.db") as server:
        yield server


@pytest.fixture
def writers(server, tmp_path):
    with ExitStack() as stack:
        processes = {}
        for language in LANGUAGES:
            output = stack.enter_context(open(tmp_path / language, "w"))
            process = agents.start(language, server.address, "count", "shared", stdout=output)
            processes[language] = stack.enter_context(process)
            stack.callback(process.kill)
        yield processes


def wait_until_all_are_writing(store, writers):
    """Only what follows the watch's snapshot counts, so all four have found this server."""
    written = Counter()
    with closing(store.watch_conversation("shared", tail=0)) as events:
        for event in events:
            assert all(process.poll() is None for process in writers.values())
            written.update(text_of(message).split()[0] for message in event.messages)
            if all(written[language] >= 20 for language in LANGUAGES):
                return


def test_nothing_is_lost_repeated_or_reordered(server, writers, tmp_path):
    with Client(server.address) as store:
        for _ in range(KILLS):
            wait_until_all_are_writing(store, writers)
            server.kill()
            server.start()
        wait_until_all_are_writing(store, writers)
        store.update_conversation("shared", title="stop")
        assert [process.wait(60) for process in writers.values()] == [0] * len(LANGUAGES)
        stored = [(m.sequence, text_of(m)) for m in store.list_messages("shared", page_size=1000)]

    acknowledged = []
    for language in LANGUAGES:
        sequences = [int(line) for line in (tmp_path / language).read_text().split()]
        assert sequences == sorted(sequences)
        acknowledged += [(each, f"{language} {number}") for number, each in enumerate(sequences)]
    assert stored == sorted(acknowledged)
    assert [sequence for sequence, _ in stored] == list(range(1, len(stored) + 1))
