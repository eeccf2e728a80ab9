"""Copies a branch of one conversation to a new conversation."""

from contextlib import suppress

from memorystore import AsyncClient, StateChange, errors
from memorystore.adapters._pydantic_ai.branches import Branches, all_labelled, in_batches


async def fork(
    client: AsyncClient,
    conversation_id: str,
    *,
    source_id: str,
    head_id: str,
    owner: str,
    etag: str,
    record: StateChange,
) -> str:
    """Copy the entries up to `head_id`, store the record, and return the copy's etag.

    `etag` is empty unless the new id names an empty conversation. This raises `LookupError` if the
    source no longer has the entry. A conversation that was created for a failed copy is deleted.
    """
    source, branches = await client.get_conversation(source_id), Branches(client, source_id)
    is_new = not etag
    head = await anext((each async for each in branches.newest_first() if each.id == head_id), None)
    try:
        # The server copies only from the log, and only to a new conversation of the same owner.
        if head and head.sequence and is_new and source.owner == owner:
            copy = await client.fork_conversation(
                conversation_id, source_conversation_id=source_id, through_sequence=head.sequence
            )
            etag = copy.etag
            newest = await anext(Branches(client, conversation_id).newest_first(10), None)
            if not newest or newest.id != head_id:
                raise LookupError(head_id)
            written = await client.update_state(conversation_id, [record], expected_etag=etag)
            return written.conversation.etag
        batches = in_batches(await branches.up_to(head_id))
        for batch in batches:
            appended = await client.append_messages(
                conversation_id,
                all_labelled(batch),
                owner=owner,
                settings=source.settings,
                state_changes=[record] if batch is batches[-1] else [],
                expected_etag=etag,
            )
            etag = appended.conversation.etag
    except BaseException as error:
        if is_new and etag:
            # The etag keeps this from deleting what somebody else has written meanwhile.
            with suppress(errors.MemoryStoreError):
                await client.delete_conversation(conversation_id, expected_etag=etag)
        if isinstance(error, errors.AlreadyExistsError | errors.NotFoundError):
            raise LookupError(head_id) from error
        raise
    return etag
