"""The RPCs that change a conversation as a whole."""

import asyncio

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import MAX_SEQUENCE, Key, Span
from memorystore_server.errors import Reason, StoreError
from memorystore_server.model.access import Caller
from memorystore_server.model.head import State
from memorystore_server.model.rows import entries_of
from memorystore_server.model.storage_pb2 import Outcome, Slots
from memorystore_server.model.validation import (
    MAX_TITLE_BYTES,
    check_at_least,
    check_length,
    check_message_count,
    check_metadata,
    check_settings,
    check_write_size,
)
from memorystore_server.operations.guarded_write import GuardedWrite
from memorystore_server.store.draft import Draft
from memorystore_server.store.removal import purge
from memorystore_server.store.store import Store


async def update_conversation(
    store: Store, caller: Caller, request: api.UpdateConversationRequest
) -> api.UpdateConversationResponse:
    write = GuardedWrite(store, caller, request)
    owner = caller.owner(request.owner)
    check_length("title", request.title, MAX_TITLE_BYTES)
    check_settings(request.settings, store.config)

    async def apply(draft: Draft) -> None:
        head = (draft.live or draft.create(owner)).head
        draft.claim(owner)
        if request.HasField("settings"):
            draft.set_settings(request.settings)
        if request.HasField("title") and request.title != head.title:
            head.title = request.title
            draft.mark_changed()
        removed = set(request.remove_metadata)
        metadata = {key: value for key, value in head.metadata.items() if key not in removed}
        metadata.update(request.set_metadata)
        if metadata != dict(head.metadata):
            check_metadata("the conversation's metadata", metadata, store.config)
            head.metadata.clear()
            head.metadata.update(metadata)
            draft.mark_changed()

    response = api.UpdateConversationResponse()
    await write.run(apply, response.conversation)
    return response


async def delete_conversation(
    store: Store, caller: Caller, request: api.DeleteConversationRequest
) -> api.DeleteConversationResponse:
    async def apply(draft: Draft) -> Outcome:
        count = draft.live.head.message_count if draft.live else 0
        draft.delete()
        return Outcome(removed_count=count)

    outcome = await GuardedWrite(store, caller, request).run(apply, None)
    return api.DeleteConversationResponse(removed_count=outcome.removed_count)


async def fork_conversation(
    store: Store, caller: Caller, request: api.ForkConversationRequest
) -> api.ForkConversationResponse:
    write = GuardedWrite(store, caller, request, has_etag=False)
    source_key = caller.key(request.source_conversation_id, "source_conversation_id")
    check_at_least("through_sequence", request.through_sequence, 0)
    through = request.through_sequence if request.HasField("through_sequence") else MAX_SEQUENCE
    logs: dict[Key, bytes] = {}

    async def apply(draft: Draft) -> None:
        if draft.live:
            raise StoreError(
                Reason.CONVERSATION_EXISTS, "conversation_id is in use; fork to a new id"
            )
        source = await _copy(store, caller, source_key, min(through, MAX_SEQUENCE), draft)
        logs.update({source_key: source.log, write.key: draft.state.log})

    async def undo_if_orphaned(draft: Draft, _receipts: object) -> bool:
        # An erasure looks for forks after it has removed their source, and may have looked
        # before this one was committed.
        if draft.before is None or draft.before.log != logs.get(write.key):
            return False
        source = (await store.engine.read(source_key)).head
        if source and source.log == logs[source_key]:
            return False
        draft.delete()
        return True

    response = api.ForkConversationResponse()
    # Both are queued at once, so that the check runs even if the caller has gone by then.
    _, is_undone = await asyncio.gather(
        write.run(apply, response.conversation),
        asyncio.shield(store.writer.submit(write.key, undo_if_orphaned)),
    )
    if is_undone:
        await purge(store)
        await store.engine.scrub()
        raise _no_source()
    return response


async def _copy(store: Store, caller: Caller, key: Key, through: int, draft: Draft) -> State:
    config = store.config
    span = Span(0, through, config.max_write_messages + 1, config.max_write_bytes + 1)
    record, rows, slots_data, _ = await store.engine.read(key, span, slots=True)
    if (source := store.visible(caller, record)) is None:
        raise _no_source()
    check_message_count("the source, up to through_sequence,", len(rows), config)
    size = sum(len(data) for _, data in rows)
    check_write_size("the source, up to through_sequence,", size, config)

    state = draft.create(source.owner)
    head = state.head
    head.origin = source.head.origin or source.log
    draft.set_settings(source.head.settings)
    draft.add_entries([entry._replace(written=draft.now) for entry in entries_of(rows)])
    (await draft.slots()).CopyFrom(Slots.FromString(slots_data))
    head.summary_through = source.head.summary_through
    head.summarized_count = source.head.summarized_count
    if head.summary_through > through:
        await draft.drop_summary()
    if not rows:
        # The summary may stand for messages that were trimmed; new ones must come after it.
        head.issued_sequence = head.summary_through
        state.floor = head.issued_sequence + 1
    return source


def _no_source() -> StoreError:
    return StoreError(
        Reason.CONVERSATION_NOT_FOUND, "source_conversation_id is unknown or has expired"
    )
