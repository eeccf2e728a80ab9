"""The stores that users come from, known by the columns of their message table."""

from collections.abc import Iterable

COLUMNS = {
    "ballerina": {"id", "message_key", "message_role", "message_json", "created_at"},
    "spring": {"conversation_id", "content", "type", "timestamp"},
    "openai-agents": {"id", "session_id", "message_data"},
    "langchain": {"id", "session_id", "message"},
}


def store_with(columns: Iterable[str]) -> str | None:
    """Name the store that keeps its messages in a table of these columns."""
    present = {column.lower() for column in columns}
    return next((store for store, needed in COLUMNS.items() if needed <= present), None)
