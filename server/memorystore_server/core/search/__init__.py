"""SearchMessages. An index or a scan proposes messages, and the same check confirms them."""

from memorystore_server.core.search.searching import search_messages
from memorystore_server.core.search.terms import terms_of

__all__ = ["search_messages", "terms_of"]
