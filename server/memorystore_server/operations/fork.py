"""ForkConversation: copy a conversation, up to one of its messages, to a new id.

A commit covers one conversation only, so the source can be erased between the moment that it is
read and the moment that the fork is committed. The erasure may then have finished without seeing
the fork, which would keep the erased text. So every fork is followed by a second write, which
deletes the fork if its source has gone.
"""

import asyncio

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import MAX_SEQUENCE, Key, Span
from memorystore_server.errors import Reason, StoreError
from memorystore_server.model.access import Caller
from memorystore_server.model.head import Head
from memorystore_server.model.rows import entries_of, size_of
from memorystore_server.model.storage_pb2 import Slots
from memorystore_server.model.validation import (
    check_at_least,
    check_message_count,
    check_write_size,
)
from memorystore_server.operations.guarded_write import GuardedWrite
from memorystore_server.store.draft import Draft
from memorystore_server.store.removal import purge
from memorystore_server.store.store import Store


async def fork_conversation(
    store: Store, caller: Caller, request: api.ForkConversationRequest
) -> api.ForkConversationResponse:
    write = GuardedWrite(store, caller, request, has_etag=False)
    source_key = caller.key(request.source_conversation_id, "source_conversation_id")
    check_at_least("through_sequence", request.through_sequence, 0)
    through = request.through_sequence if request.HasField("through_sequence") else MAX_SEQUENCE
    # The log ids of the source and the fork, once this call has made the copy.
    log_ids: dict[Key, bytes] = {}

    async def apply(draft: Draft) -> None:
        if draft.live:
            raise StoreError(
                Reason.CONVERSATION_EXISTS, "conversation_id is in use; fork to a new id"
            )
        source = await _copy(store, caller, source_key, min(through, MAX_SEQUENCE), draft)
        log_ids.update({source_key: source.log_id, write.key: draft.head.log_id})

    async def undo_if_source_has_gone(draft: Draft, _receipts: object) -> bool:
        if draft.before is None or draft.before.log != log_ids.get(write.key):
            return False  # This call made no fork, so there is nothing to undo.
        source = (await store.engine.read(source_key)).head
        if source and source.log == log_ids[source_key]:
            return False
        draft.delete()
        return True

    response = api.ForkConversationResponse()
    # Both writes are queued at once, so that the second runs even if the caller has hung up.
    _, is_undone = await asyncio.gather(
        write.run(apply, response.conversation),
        asyncio.shield(store.writes.submit(write.key, undo_if_source_has_gone)),
    )
    if is_undone:
        await purge(store)
        await store.engine.scrub()
        raise _no_source()
    return response


async def _copy(store: Store, caller: Caller, key: Key, through: int, draft: Draft) -> Head:
    """Fill a draft from the conversation at `key`, and return that conversation's head."""
    config = store.config
    # Asking for one more than a write may hold shows whether the source is too large.
    span = Span(0, through, config.max_write_messages + 1, config.max_write_bytes + 1)
    record, rows, slots, _ = await store.engine.read(key, span, slots=True)
    if (source := store.visible_head(caller, record)) is None:
        raise _no_source()
    check_message_count("the source, up to through_sequence,", len(rows), config)
    check_write_size("the source, up to through_sequence,", size_of(rows), config)

    data = draft.create(source.owner).data
    data.origin = source.data.origin or source.log_id
    draft.set_settings(source.data.settings)
    draft.add_entries([entry._replace(write_time=draft.now) for entry in entries_of(rows)])
    draft.replace_slots(Slots.FromString(slots), source.data.summarized_count)
    if data.summary_through > through:
        await draft.drop_summary()
    if not rows:
        # The summary may stand for messages that were trimmed. New messages must come after it.
        draft.skip_sequences_through(data.summary_through)
    return source


def _no_source() -> StoreError:
    return StoreError(
        Reason.CONVERSATION_NOT_FOUND, "source_conversation_id is unknown or has expired"
    )
