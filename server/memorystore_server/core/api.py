"""The function behind each RPC. Each takes a store, a caller and the request."""

from collections.abc import Callable
from typing import Any

from memorystore_server.core import (
    conversation_writes,
    listing,
    message_writes,
    owners,
    search,
    summaries,
    watch,
    windows,
)
from memorystore_server.core.access import Caller
from memorystore_server.core.store import Store

# The result is awaited or, for a stream, iterated.
Operation = Callable[[Store, Caller, Any], Any]

OPERATIONS: dict[str, Operation] = {
    "AppendMessages": message_writes.append_messages,
    "GetWindow": windows.get_window,
    "ListMessages": listing.list_messages,
    "UpdateMessage": message_writes.update_message,
    "ReplaceMessages": message_writes.replace_messages,
    "RemoveMessages": message_writes.remove_messages,
    "SaveSummary": summaries.save_summary,
    "GetConversation": listing.get_conversation,
    "UpdateConversation": conversation_writes.update_conversation,
    "DeleteConversation": conversation_writes.delete_conversation,
    "ForkConversation": conversation_writes.fork_conversation,
    "WatchConversation": watch.watch_conversation,
    "ListConversations": listing.list_conversations,
    "SearchMessages": search.search_messages,
    "ExportOwner": owners.export_owner,
    "EraseOwner": owners.erase_owner,
}
