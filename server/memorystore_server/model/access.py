"""Who may touch what. Every decision about access is made here."""

from typing import NamedTuple

from memorystore_server.engines.protocol import Key
from memorystore_server.errors import Reason, StoreError, invalid
from memorystore_server.model.validation import check_length

DEFAULT_TENANT = "default"


class Caller(NamedTuple):
    """A service of a tenant or, with `user`, an end user who reaches only their own data."""

    tenant: str = DEFAULT_TENANT
    user: str | None = None
    read_only: bool = False

    def check_may_write(self) -> None:
        if self.read_only:
            raise StoreError(Reason.NOT_ALLOWED, "this key is read-only")

    def key(self, conversation_id: str, field: str = "conversation_id") -> Key:
        if not conversation_id:
            raise invalid(f"{field} is required")
        check_length(field, conversation_id)
        return Key(self.tenant, conversation_id)

    def check_may_touch(self, owner: str) -> None:
        """Check access to an existing conversation of that owner, or of none."""
        if self.user is not None and owner != self.user:
            raise StoreError(Reason.NOT_ALLOWED, "this conversation is not yours")

    def owner(self, named: str) -> str:
        """Return whom a request is about. Empty, for a service that names nobody."""
        check_length("owner", named)
        if self.user is None:
            return named
        if named and named != self.user:
            raise StoreError(Reason.NOT_ALLOWED, "owner must be empty or the token's subject")
        return self.user

    def required_owner(self, named: str) -> str:
        if owner := self.owner(named):
            return owner
        raise invalid("owner is required")
