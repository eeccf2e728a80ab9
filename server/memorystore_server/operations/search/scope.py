"""Which conversations a search may look into."""

from memorystore_server.engines.protocol import HeadRecord
from memorystore_server.model.head import Head
from memorystore_server.store.store import Store
from memorystore_server.store.text_work import warn_of_damage


class Scope:
    """A tenant's live conversations, narrowed to one owner or one conversation if asked."""

    def __init__(self, store: Store, tenant: str, owner: str) -> None:
        self.store = store
        self.tenant = tenant
        # Empty for all owners.
        self.owner = owner
        # The head of the only conversation to search, if the request names one.
        self.only: HeadRecord | None = None
        self._now = store.clock.now()
        self._verdicts: dict[bytes, bool] = {}

    def includes(self, record: HeadRecord) -> bool:
        return (
            record.key.tenant == self.tenant
            and self.owner in ("", record.owner)
            and (self.only is None or record.log == self.only.log)
            and self._is_searchable(record)
        )

    def _is_searchable(self, record: HeadRecord) -> bool:
        """Tell whether a conversation is live and intact. Its head is parsed once in a call."""
        if record.log not in self._verdicts:
            head = Head.if_live(record, self.store.defaults, self._now)
            if head and head.is_damaged:
                warn_of_damage(record, "head")
            self._verdicts[record.log] = head is not None and not head.is_damaged
        return self._verdicts[record.log]
