"""Who may read or change which conversation. The operations leave that decision to this module."""

from typing import NamedTuple

from memorystore_server.engines.protocol import Key
from memorystore_server.errors import Reason, StoreError, invalid
from memorystore_server.model.validation import check_length

# The tenant of every call to a server that requires no credentials.
DEFAULT_TENANT = "default"


class Caller(NamedTuple):
    """Who is making a call, as their credential says.

    An API key belongs to a service, which reaches every conversation of its tenant. A JWT belongs
    to an end user, who reaches only the conversations that they own.
    """

    tenant: str = DEFAULT_TENANT
    # The JWT's subject, or None for a service.
    user: str | None = None
    read_only: bool = False
    # An agent trusts its state, so an end user reaches it only if the operator allows that.
    reaches_state: bool = True

    def check_may_reach_state(self) -> None:
        if not self.reaches_state:
            raise StoreError(
                Reason.NOT_ALLOWED, "a token reaches state only on a server with --jwt-state"
            )

    def check_may_write(self) -> None:
        if self.read_only:
            raise StoreError(Reason.NOT_ALLOWED, "this key is read-only")

    def key(self, conversation_id: str, field: str = "conversation_id") -> Key:
        """Check a conversation id, and return its storage key within the caller's tenant.

        Every id in a request becomes a key here, so no request can name another tenant's data.
        `field` is what an error calls the id.
        """
        if not conversation_id:
            raise invalid(f"{field} is required")
        check_length(field, conversation_id)
        return Key(self.tenant, conversation_id)

    def check_may_touch(self, owner: str) -> None:
        """Refuse an end user an existing conversation that has another owner, or no owner."""
        if self.user is not None and owner != self.user:
            raise StoreError(Reason.NOT_ALLOWED, "this conversation is not yours")

    def owner(self, named: str) -> str:
        """Return the owner that a request is about, given the request's `owner` field.

        For an end user that is always the user. A service may name anybody, or leave it empty.
        """
        check_length("owner", named)
        if self.user is None:
            return named
        if named and named != self.user:
            raise StoreError(Reason.NOT_ALLOWED, "owner must be empty or the token's subject")
        return self.user

    def required_owner(self, named: str) -> str:
        """Like `owner`, for a request that makes no sense without one, such as EraseOwner."""
        if owner := self.owner(named):
            return owner
        raise invalid("owner is required")
