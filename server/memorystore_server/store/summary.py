"""Storing a summary, whether a caller wrote it or the server's own summarizer did."""

from memorystore.v1.conversation_pb2 import Summary
from memorystore_server.errors import Reason, StoreError, invalid
from memorystore_server.formats import estimate_text_tokens
from memorystore_server.formats.pairing import OpenCalls
from memorystore_server.model.access import Caller
from memorystore_server.model.clock import set_time
from memorystore_server.model.cost import SMALL_COST
from memorystore_server.model.etag import Etag
from memorystore_server.model.head import Head
from memorystore_server.model.rows import HAS_CALLS, HAS_RESULTS, STARTS_TURN
from memorystore_server.store.draft import Draft
from memorystore_server.store.log_reader import LogReader
from memorystore_server.store.store import Store
from memorystore_server.store.views import View, run_on_view


async def put_summary(
    store: Store, draft: Draft, text: str, through: int, base: Etag | None
) -> None:
    """Store `text` as the summary of the log up to the sequence `through`.

    `base` is the etag at which the summary's author read the messages. A model takes seconds to
    write a summary, so appends, trims and edits of labels since then are allowed. Any other rewrite
    is not, because the summary might describe a message that has been edited or removed.
    """
    if not (draft.live and base and await draft.stored_log.grew_from(base, labels_may_differ=True)):
        raise StoreError(
            Reason.ETAG_MISMATCH,
            "the log was rewritten or deleted since base_etag; read it and summarise it again",
        )
    data = draft.head.data
    if through < data.summary_through:
        raise invalid(f"through_sequence lies before the present summary's, {data.summary_through}")
    if through != data.summary_through and not await _ends_turn(store, draft, through):
        raise invalid(
            "through_sequence must be a message that ends a turn: "
            "the one before a user message, or the newest if no call is open"
        )
    if (text, through) == ((await draft.slots()).summary.text, data.summary_through):
        return
    summary = Summary(text=text, through_sequence=through)
    set_time(summary.create_time, draft.now)
    newly_covered = await draft.stored_log.count(data.summary_through, through)
    if len(text) <= SMALL_COST:
        tokens = estimate_text_tokens(text)
    else:
        tokens = await store.helpers.call(_caller_of(draft), estimate_text_tokens, text)
    await draft.set_summary(summary, tokens, data.summarized_count + newly_covered)


async def _ends_turn(store: Store, draft: Draft, sequence: int) -> bool:
    """Tell whether a window that starts after this message would start with a new turn."""
    head, log = draft.head, draft.stored_log
    if sequence < head.floor:
        return True  # The message was trimmed while the summary was being written.
    if not await log.count(sequence - 1, sequence):
        return False
    async for following in log.scan(sequence, head.data.last_sequence):
        return bool(following.flags & STARTS_TURN)
    # It is the newest message. Its turn is over unless a tool call still waits for its result.
    return not await run_on_view(store, _caller_of(draft), _has_open_call, head)


async def _has_open_call(view: View, head: Head) -> bool:
    """Tell whether a call of the newest turn has no final result."""
    data, calls = head.data, OpenCalls[int]()
    async for entry in LogReader(view.engine, head).scan(data.turn_start, data.last_sequence):
        if entry.flags & (HAS_CALLS | HAS_RESULTS):
            for part in entry.message().parts:
                if part.HasField("tool_result"):
                    calls.answer(part.tool_result)
                elif part.HasField("tool_call") and entry.flags & HAS_CALLS:
                    calls.add(part.tool_call, entry.sequence, entry.sequence)
    return bool(calls.unanswered())


def _caller_of(draft: Draft) -> Caller:
    """Return in whose turn a helper works. The server's own summarizer has no caller."""
    return Caller(draft.key.tenant, draft.head.owner or None)
