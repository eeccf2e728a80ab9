"""Recognises the databases of other conversation stores, such as Spring AI's or LangChain's.

The importer uses this to choose a reader. The SQLite engine uses it to avoid creating its tables in
another store's file.
"""

from collections.abc import Iterable

# For each store, the columns that identify its table of messages.
COLUMNS = {
    "ballerina": {"id", "message_key", "message_role", "message_json", "created_at"},
    "spring": {"conversation_id", "content", "type", "timestamp"},
    "openai-agents": {"id", "session_id", "message_data"},
    "langchain": {"id", "session_id", "message"},
}


def store_with(columns: Iterable[str]) -> str | None:
    """Return the name of the store whose message table has these columns, or None."""
    present = {column.lower() for column in columns}
    return next((store for store, needed in COLUMNS.items() if needed <= present), None)
