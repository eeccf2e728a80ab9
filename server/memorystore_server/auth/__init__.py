"""Turns the `authorization` header of a call, on either port, into a caller."""

from typing import TYPE_CHECKING

from memorystore_server.auth.keys import PREFIX, KeyRing
from memorystore_server.config import Config
from memorystore_server.errors import Reason, StoreError
from memorystore_server.model.access import Caller

if TYPE_CHECKING:
    from memorystore_server.auth.tokens import Tokens


class Credentials:
    def __init__(self, config: Config) -> None:
        self._keys = KeyRing(config.keys_file) if config.keys_file else None
        self._tokens: Tokens | None = None
        if config.jwt_public_key or config.jwt_jwks_url:
            # PyJWT and cryptography are slow to import, and most servers need neither.
            from memorystore_server.auth import tokens

            self._tokens = tokens.Tokens(config)
        self.are_required = bool(self._keys or self._tokens)

    async def open(self) -> None:
        if self._tokens:
            await self._tokens.signers.open()

    async def keep_fresh(self) -> None:
        if self._tokens:
            await self._tokens.signers.keep_fresh()

    async def identify(self, authorization: str) -> Caller:
        """Return who is calling. Nobody passes without a credential, even if none is required."""
        scheme, _, credential = authorization.partition(" ")
        credential = credential.strip()
        if scheme.lower() != "bearer" or not credential or not credential.isascii():
            raise _refusal("a credential is required; send one header 'authorization: Bearer ...'")
        if self._tokens and not credential.startswith(PREFIX):
            return self._tokens.recall(credential) or await self._tokens.verify(credential)
        if self._keys and (caller := self._keys.find(credential)):
            return caller
        raise _refusal("the credential is not one that this server accepts, or was revoked")


def _refusal(message: str) -> StoreError:
    return StoreError(Reason.INVALID_CREDENTIAL, message)
