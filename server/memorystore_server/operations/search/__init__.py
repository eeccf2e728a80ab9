"""SearchMessages. An index or a scan proposes messages, and the same check confirms them."""

from memorystore_server.model.search_terms import terms_of
from memorystore_server.operations.search.searching import search_messages

__all__ = ["search_messages", "terms_of"]
