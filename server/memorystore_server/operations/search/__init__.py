"""SearchMessages: find the messages that hold all the words of a query.

Candidates come from the engine's text index if it has one (`lookup.py`), and otherwise from reading
the most recent conversations (`scan.py`). Either way, `hits.py` checks each candidate against the
message itself, so every engine matches by the same rules.
"""

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.model.access import Caller
from memorystore_server.operations.search.hits import HitPage
from memorystore_server.operations.search.lookup import look_up
from memorystore_server.operations.search.scan import scan_stretch
from memorystore_server.operations.search.scope import Scope
from memorystore_server.store.store import Store


async def search_messages(
    store: Store, caller: Caller, request: api.SearchMessagesRequest
) -> api.SearchMessagesResponse:
    page = HitPage(request)
    scope = Scope(store, caller.tenant, caller.owner(request.owner))
    if request.conversation_id:
        scope.only = (await store.engine.read(caller.key(request.conversation_id))).head
        if not store.visible_head(caller, scope.only):
            return page.response
    if not any(page.words):
        return page.response  # The query holds no word, only punctuation for example.
    # A page token is valid only for the search that it came from. That is the whole request but
    # for these two fields.
    token = request.page_token
    request.ClearField("page_token")
    request.ClearField("page_size")
    search = request.SerializeToString(deterministic=True)
    if index := store.engine.text_index:
        await look_up(index, scope, page, search, token)
    else:
        await scan_stretch(scope, page, search, token)
    return page.response
