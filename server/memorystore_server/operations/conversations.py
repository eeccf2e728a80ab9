"""The RPCs about one conversation as a whole: get, update and delete."""

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.model.access import Caller
from memorystore_server.model.head import describe
from memorystore_server.model.storage_pb2 import Outcome
from memorystore_server.model.validation import (
    MAX_TITLE_BYTES,
    check_key_count,
    check_length,
    check_metadata,
    check_settings,
)
from memorystore_server.operations.guarded_write import GuardedWrite
from memorystore_server.store.draft import Draft
from memorystore_server.store.store import Store


async def get_conversation(
    store: Store, caller: Caller, request: api.GetConversationRequest
) -> api.GetConversationResponse:
    key = caller.key(request.conversation_id)
    head = store.visible_head(caller, (await store.engine.read(key)).head)
    response = api.GetConversationResponse()
    describe(response.conversation, key, head, store.defaults)
    return response


async def update_conversation(
    store: Store, caller: Caller, request: api.UpdateConversationRequest
) -> api.UpdateConversationResponse:
    check_key_count("set_metadata", len(request.set_metadata), store.config)
    check_key_count("remove_metadata", len(request.remove_metadata), store.config)
    write = GuardedWrite(store, caller, request)
    owner = caller.owner(request.owner)
    check_length("title", request.title, MAX_TITLE_BYTES)
    check_settings(request.settings, store.config)

    async def apply(draft: Draft) -> None:
        data = (draft.live or draft.create(owner)).data
        draft.claim(owner)
        if request.HasField("settings"):
            draft.set_settings(request.settings)
        if request.HasField("title") and request.title != data.title:
            data.title = request.title
            draft.mark_changed()
        removed = set(request.remove_metadata)
        metadata = {key: value for key, value in data.metadata.items() if key not in removed}
        metadata.update(request.set_metadata)
        if metadata != dict(data.metadata):
            check_metadata("the conversation's metadata", metadata, store.config)
            data.metadata.clear()
            data.metadata.update(metadata)
            draft.mark_changed()

    response = api.UpdateConversationResponse()
    await write.run(apply, response.conversation)
    return response


async def delete_conversation(
    store: Store, caller: Caller, request: api.DeleteConversationRequest
) -> api.DeleteConversationResponse:
    async def apply(draft: Draft) -> Outcome:
        count = draft.live.data.message_count if draft.live else 0
        draft.delete()
        return Outcome(removed_count=count)

    outcome = await GuardedWrite(store, caller, request).run(apply, None, accepts_damage=True)
    return api.DeleteConversationResponse(removed_count=outcome.removed_count)
