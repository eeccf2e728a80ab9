"""Looking at what an engine stores of a conversation, and damaging it, behind the server's back."""

from memorystore_server.embedded import _run_on_loop
from memorystore_server.engines.protocol import MAX_SEQUENCE, Change, Key, Span
from memorystore_server.model.access import DEFAULT_TENANT
from tests.support.heads import next_head


def stored(chat):
    """Return the engine's reading of a conversation, whether or not callers can see it."""
    span = Span(0, MAX_SEQUENCE, 1000, 1 << 20)
    return _run_on_loop(chat.api.engine.read(Key(DEFAULT_TENANT, chat.id), span, slots=True))


def tamper(chat, *, data=None, **fields):
    """Commit these fields of a `Change`, and leave the head as it is unless `data` replaces it."""
    before = stored(chat).head
    data = before.data if data is None else data
    after = next_head(before, active_time=before.active_time, data=data)
    assert _run_on_loop(chat.api.engine.commit(Change(before.key, before, after, **fields)))
