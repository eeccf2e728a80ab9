"""SaveSummary: store a summary that the caller's own model has written."""

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.errors import invalid
from memorystore_server.model.access import Caller
from memorystore_server.model.etag import Etag
from memorystore_server.model.validation import check_at_least
from memorystore_server.operations.guarded_write import GuardedWrite
from memorystore_server.store.draft import Draft
from memorystore_server.store.store import Store
from memorystore_server.store.summary import put_summary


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
        await put_summary(store, draft, request.text, request.through_sequence, base)

    response = api.SaveSummaryResponse()
    await write.run(apply, response.conversation)
    return response
