"""The function behind each RPC. Each takes a store, a caller and the request."""

from collections.abc import Callable
from typing import Any

from memorystore_server.model.access import Caller
from memorystore_server.operations import (
    conversations,
    listing,
    messages,
    owners,
    search,
    summaries,
    watch,
    windows,
)
from memorystore_server.store.store import Store

# The result is awaited or, for a stream, iterated.
Operation = Callable[[Store, Caller, Any], Any]

OPERATIONS: dict[str, Operation] = {
    "AppendMessages": messages.append_messages,
    "GetWindow": windows.get_window,
    "ListMessages": listing.list_messages,
    "UpdateMessage": messages.update_message,
    "ReplaceMessages": messages.replace_messages,
    "RemoveMessages": messages.remove_messages,
    "SaveSummary": summaries.save_summary,
    "GetConversation": listing.get_conversation,
    "UpdateConversation": conversations.update_conversation,
    "DeleteConversation": conversations.delete_conversation,
    "ForkConversation": conversations.fork_conversation,
    "WatchConversation": watch.watch_conversation,
    "ListConversations": listing.list_conversations,
    "SearchMessages": search.search_messages,
    "ExportOwner": owners.export_owner,
    "EraseOwner": owners.erase_owner,
}
