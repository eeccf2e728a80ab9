"""The operation behind each RPC. An RPC of the contract that is missing here stops start-up."""

from collections.abc import Callable
from typing import Any

from memorystore_server.model.access import Caller
from memorystore_server.operations import (
    conversations,
    erasure,
    fork,
    listing,
    messages,
    owners,
    search,
    server_info,
    state,
    summaries,
    watch,
    windows,
)
from memorystore_server.store.store import Store

# Calling an operation gives a coroutine or, for a streaming RPC, an async generator. A response
# is a protobuf message, or bytes if it was encoded already. Those of a stream are always bytes.
# A write whose response may be large returns a function that reads it, which is safe to repeat.
Operation = Callable[[Store, Caller, Any], Any]

OPERATIONS: dict[str, Operation] = {
    "AppendMessages": messages.append_messages,
    "GetWindow": windows.get_window,
    "ListMessages": listing.list_messages,
    "UpdateMessage": messages.update_message,
    "ReplaceMessages": messages.replace_messages,
    "RemoveMessages": messages.remove_messages,
    "SaveSummary": summaries.save_summary,
    "UpdateState": state.update_state,
    "GetState": state.get_state,
    "ListState": state.list_state,
    "GetConversation": conversations.get_conversation,
    "UpdateConversation": conversations.update_conversation,
    "DeleteConversation": conversations.delete_conversation,
    "ForkConversation": fork.fork_conversation,
    "WatchConversation": watch.watch_conversation,
    "ListConversations": listing.list_conversations,
    "SearchMessages": search.search_messages,
    "ExportOwner": owners.export_owner,
    "EraseOwner": erasure.erase_owner,
    "GetServerInfo": server_info.get_server_info,
}
