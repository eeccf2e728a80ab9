"""GetServerInfo: what this server supports, and what the caller may do."""

from google.protobuf.descriptor import MethodDescriptor

from memorystore._version import __version__
from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.contract import SERVICE, is_write
from memorystore_server.model.access import Caller
from memorystore_server.store.state_reader import has_state_store
from memorystore_server.store.store import Store

# A server ignores request fields that it does not know. So each field that was added after the
# first release, and that must not be ignored, has a name here for the clients to ask about.
FEATURES = ("keep_system_messages", "window_provider")
# These need the feature "state", which an engine may lack.
_STATE_METHODS = "UpdateState", "GetState", "ListState"


async def get_server_info(
    store: Store, caller: Caller, request: api.GetServerInfoRequest
) -> api.GetServerInfoResponse:
    return api.GetServerInfoResponse(
        version=__version__,
        features=[*FEATURES, "state"] if has_state_store(store.engine) else FEATURES,
        tenant=caller.tenant,
        owner=caller.user,
        allowed_methods=[method.name for method in SERVICE.methods if _may_call(caller, method)],
    )


def _may_call(caller: Caller, method: MethodDescriptor) -> bool:
    if method.name in _STATE_METHODS and not caller.reaches_state:
        return False
    return not (caller.read_only and is_write(method))
