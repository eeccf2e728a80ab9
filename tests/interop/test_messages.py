"""What one language writes, every other reads as the messages that it builds itself."""

from itertools import permutations

import pytest

import memorystore_server
from memorystore import Client
from tests.interop import agents
from tests.interop.agents import LANGUAGES
from tests.interop.agents.python.samples import samples

# The first build may download for longer than a test is allowed.
pytestmark = pytest.mark.timeout(120, func_only=True)


@pytest.fixture(scope="module")
def address():
    with memorystore_server.running(db=":memory:") as server:
        for writer in LANGUAGES:
            agents.run(writer, server.address, "write", f"by-{writer}")
        yield server.address


@pytest.mark.parametrize(("writer", "reader"), list(permutations(LANGUAGES, 2)))
def test_messages_read_back_the_same(address, writer, reader):
    agents.run(reader, address, "check", f"by-{writer}")


@pytest.mark.parametrize("reader", LANGUAGES)
def test_a_check_notices_one_wrong_byte(address, reader):
    messages = samples()
    photo = messages[3].parts[0].media
    photo.data = photo.data[:-1] + bytes([photo.data[-1] ^ 1])
    with Client(address) as store:
        store.append_messages(f"damaged-{reader}", messages)

    with pytest.raises(RuntimeError, match="message 3 differs"):
        agents.run(reader, address, "check", f"damaged-{reader}")
