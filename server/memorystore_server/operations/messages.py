"""The RPCs that change a conversation's messages."""

import asyncio
from collections.abc import Sequence

from memorystore.v1 import memory_store_pb2 as api
from memorystore.v1.conversation_pb2 import OVERFLOW_TRIM
from memorystore.v1.message_pb2 import ROLE_SYSTEM, ChatMessage
from memorystore_server.errors import Reason, StoreError, invalid
from memorystore_server.model.access import Caller
from memorystore_server.model.admission import Incoming, admit, admit_all
from memorystore_server.model.storage_pb2 import Outcome
from memorystore_server.model.validation import check_at_least, check_message_count, check_settings
from memorystore_server.operations import windows
from memorystore_server.operations.guarded_write import GuardedWrite
from memorystore_server.store.draft import Draft
from memorystore_server.store.store import Store
from memorystore_server.store.trim import trim

_INLINE_BYTES = 64 << 10


async def append_messages(
    store: Store, caller: Caller, request: api.AppendMessagesRequest
) -> api.AppendMessagesResponse:
    options = None
    if request.HasField("window_options"):
        options = request.window_options
        windows.check_options(options)
        request.ClearField("window_options")  # It is no part of what a retry must repeat.
    write = GuardedWrite(store, caller, request)
    owner = caller.owner(request.owner)
    if request.HasField("settings"):
        check_settings(request.settings, store.config)
    messages = await _admit(store, write, request.messages)

    async def apply(draft: Draft) -> Outcome | None:
        if draft.live:
            draft.claim(owner)
        elif request.must_exist:
            raise StoreError(
                Reason.CONVERSATION_NOT_FOUND,
                "conversation_id is unknown or has expired, and must_exist is set",
            )
        elif messages:
            draft.create(owner)
            draft.set_settings(request.settings)
        return await _add(draft, messages)

    response = api.AppendMessagesResponse()
    outcome = await write.run(apply, None if options else response.conversation, shares_commit=True)
    response.sequences.extend(_sequences(outcome))
    if options:
        await windows.read_window(store, caller, write.key, options, response)
    return response


async def replace_messages(
    store: Store, caller: Caller, request: api.ReplaceMessagesRequest
) -> api.ReplaceMessagesResponse:
    write = GuardedWrite(store, caller, request)
    owner = caller.owner(request.owner)
    check_at_least("after_sequence", request.after_sequence, 0)
    messages = await _admit(store, write, request.messages)

    async def apply(draft: Draft) -> Outcome | None:
        if draft.live:
            draft.claim(owner)
            if messages and request.after_sequence < draft.state.floor - 1:
                # What it replaces may be gone already, with a summary of it still on its way.
                await draft.rewrite(request.after_sequence + 1)
            await draft.drop_after(request.after_sequence)
            if not request.HasField("after_sequence"):
                await draft.drop_system_message()
        elif messages:
            draft.create(owner)
        return await _add(draft, messages)

    response = api.ReplaceMessagesResponse()
    response.sequences.extend(_sequences(await write.run(apply, response.conversation)))
    return response


async def update_message(
    store: Store, caller: Caller, request: api.UpdateMessageRequest
) -> api.UpdateMessageResponse:
    write = GuardedWrite(store, caller, request)
    check_at_least("sequence", request.sequence, 1)
    if write.size <= _INLINE_BYTES:
        incoming = admit(request.message, store.config)
    else:
        incoming = await asyncio.to_thread(admit, request.message, store.config)
    message = incoming.message
    if message.role == ROLE_SYSTEM:
        raise invalid("message.role cannot be ROLE_SYSTEM in the log; use ROLE_DEVELOPER")

    async def apply(draft: Draft) -> None:
        old = await draft.stored.get(request.sequence) if draft.live else None
        if old is None:
            raise StoreError(Reason.MESSAGE_NOT_FOUND, "no stored message has this sequence")
        stored = old.message()
        message.sequence = old.sequence
        message.create_time.CopyFrom(stored.create_time)
        if message != stored:
            body = message.SerializeToString()
            flags, tokens = incoming.flags, incoming.tokens
            await draft.edit(old._replace(flags=flags, tokens=tokens, written=draft.now, body=body))

    response = api.UpdateMessageResponse()
    await write.run(apply, response.conversation)
    return response


async def remove_messages(
    store: Store, caller: Caller, request: api.RemoveMessagesRequest
) -> api.RemoveMessagesResponse:
    write = GuardedWrite(store, caller, request)
    match target := request.WhichOneof("target"):
        case None:
            raise invalid("set one of oldest, newest, sequences, log, system_message and summary")
        case "oldest" | "newest":
            check_at_least(target, getattr(request, target), 1)
        case "sequences":
            check_message_count("sequences.values", len(request.sequences.values), store.config)
            check_at_least("sequences.values", min(request.sequences.values, default=1), 1)
        case _ if not getattr(request, target):
            raise invalid(f"{target} must be true if it is set")

    async def apply(draft: Draft) -> Outcome | None:
        return Outcome(removed_count=await _remove(draft, request)) if draft.live else None

    response = api.RemoveMessagesResponse()
    response.removed_count = (await write.run(apply, response.conversation)).removed_count
    return response


async def _remove(draft: Draft, request: api.RemoveMessagesRequest) -> int:
    total = draft.state.head.message_count
    match request.WhichOneof("target"):
        case "oldest" if total:
            count = min(request.oldest, total)
            draft.drop_oldest(count, await draft.stored.nth(count) if count < total else None)
            return count
        case "newest" if total:
            first = await draft.stored.nth(min(request.newest, total) - 1, newest_first=True)
            return await draft.drop_after(first - 1)
        case "sequences":
            if found := await draft.stored.among(request.sequences.values):
                await draft.drop(found)
            return len(found)
        case "log":
            return await draft.drop_after(0)
        case "system_message":
            await draft.drop_system_message()
        case "summary":
            await draft.drop_summary()
    return 0


async def _admit(
    store: Store, write: GuardedWrite, messages: Sequence[ChatMessage]
) -> list[Incoming]:
    if write.size <= _INLINE_BYTES:
        return admit_all(messages, store.config)
    return await asyncio.to_thread(admit_all, messages, store.config)


async def _add(draft: Draft, messages: list[Incoming]) -> Outcome | None:
    if not messages:
        return None
    sequences = await draft.append(messages)
    if draft.state.policy.overflow == OVERFLOW_TRIM:
        await trim(draft)
    return Outcome(first_sequence=sequences.start, added_count=len(sequences))


def _sequences(outcome: Outcome) -> range:
    return range(outcome.first_sequence, outcome.first_sequence + outcome.added_count)
