"""Which conversations a search may look into."""

from memorystore_server.engines.protocol import HeadRecord
from memorystore_server.model.head import Head
from memorystore_server.store.store import Store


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

    def includes(self, record: HeadRecord) -> bool:
        return (
            record.key.tenant == self.tenant
            and self.owner in ("", record.owner)
            and (self.only is None or record.log == self.only.log)
            and Head.if_live(record, self.store.defaults, self._now) is not None
        )
