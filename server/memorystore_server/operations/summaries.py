"""SaveSummary."""

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.errors import Reason, StoreError, invalid
from memorystore_server.formats import estimate_text_tokens
from memorystore_server.formats.pairing import OpenCalls
from memorystore_server.model.access import Caller
from memorystore_server.model.clock import set_time
from memorystore_server.model.etag import Etag
from memorystore_server.model.rows import HAS_CALLS, HAS_RESULTS, STARTS_TURN
from memorystore_server.model.validation import check_at_least
from memorystore_server.operations.guarded_write import GuardedWrite
from memorystore_server.store.draft import Draft
from memorystore_server.store.store import Store


async def save_summary(
    store: Store, caller: Caller, request: api.SaveSummaryRequest
) -> api.SaveSummaryResponse:
    write = GuardedWrite(store, caller, request, has_etag=False)
    if not request.text.strip():
        raise invalid("text is required; to drop a summary, use RemoveMessages")
    if not request.base_etag:
        raise invalid("base_etag is required: the etag that came with the summarised messages")
    check_at_least("through_sequence", request.through_sequence, 1)
    base = Etag.parse(request.base_etag)

    async def apply(draft: Draft) -> None:
        await put_summary(draft, request.text, request.through_sequence, base)

    response = api.SaveSummaryResponse()
    await write.run(apply, response.conversation)
    return response


async def put_summary(draft: Draft, text: str, through: int, base: Etag | None) -> None:
    if not (draft.live and base and await draft.stored.grew_from(base)):
        raise StoreError(
            Reason.ETAG_MISMATCH,
            "the log was rewritten or deleted since base_etag; read it and summarise it again",
        )
    head = draft.state.head
    if through < head.summary_through:
        raise invalid(f"through_sequence lies before the present summary's, {head.summary_through}")
    if through != head.summary_through and not await _ends_turn(draft, through):
        raise invalid(
            "through_sequence must be a message that ends a turn: "
            "the one before a user message, or the newest if no call is open"
        )
    slots = await draft.slots()
    if (text, through) == (slots.summary.text, head.summary_through):
        return
    head.summarized_count += await draft.stored.count(head.summary_through, through)
    head.summary_through = slots.summary.through_sequence = through
    slots.summary.text = text
    set_time(slots.summary.create_time, draft.now)
    slots.summary_tokens = estimate_text_tokens(text)
    draft.mark_changed()


async def _ends_turn(draft: Draft, sequence: int) -> bool:
    state, log = draft.state, draft.stored
    if sequence < state.floor:
        return True  # It was trimmed while the summary was being written.
    if not await log.count(sequence - 1, sequence):
        return False
    async for following in log.scan(sequence, state.head.last_sequence):
        return bool(following.flags & STARTS_TURN)
    calls = OpenCalls[int]()
    async for entry in log.scan(state.head.turn_start, sequence):
        if entry.flags & (HAS_CALLS | HAS_RESULTS):
            for part in entry.message().parts:
                if part.HasField("tool_result"):
                    calls.answer(part.tool_result)
                elif part.HasField("tool_call") and entry.flags & HAS_CALLS:
                    calls.add(part.tool_call, entry.sequence, entry.sequence)
    return not calls.unanswered()
