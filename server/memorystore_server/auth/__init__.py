"""Authentication: turns a request's `authorization` header into a `Caller`.

A credential is either an API key, which stands for a service of a tenant (keys.py), or a JWT, which
stands for one end user (tokens.py). What a caller may then do is decided in model/access.py.
"""

from typing import TYPE_CHECKING

from memorystore_server.auth.keys import PREFIX, KeyRing
from memorystore_server.config import Config
from memorystore_server.errors import Reason, StoreError
from memorystore_server.model.access import Caller

if TYPE_CHECKING:
    from memorystore_server.auth.tokens import Tokens


class Credentials:
    """Checks the credentials of gRPC and HTTP requests against the configured keys and JWT issuer.

    `are_required` is false if the server has neither a key file nor JWT settings.
    """

    def __init__(self, config: Config) -> None:
        self._keys = KeyRing(config.keys_file) if config.keys_file else None
        self._tokens: Tokens | None = None
        if config.jwt_public_key or config.jwt_jwks_url:
            # PyJWT and cryptography are slow to import, so only a server that takes JWTs does it.
            from memorystore_server.auth import tokens

            self._tokens = tokens.Tokens(config)
        self.are_required = bool(self._keys or self._tokens)

    async def open(self) -> None:
        """Fetch the issuer's public keys if they come from a URL. A failure is a `SetupError`."""
        if self._tokens:
            await self._tokens.signers.open()

    async def keep_fresh(self) -> None:
        """Refetch the issuer's public keys until cancelled. Without a JWKS URL, return at once."""
        if self._tokens:
            await self._tokens.signers.keep_fresh()

    async def identify(self, authorization: str) -> Caller:
        """Return the caller that an `authorization` header identifies, or raise `StoreError`.

        This always demands a valid credential. To serve anonymous requests, check `are_required`
        and skip this call.
        """
        scheme, _, credential = authorization.partition(" ")
        credential = credential.strip()
        if scheme.lower() != "bearer" or not credential or not credential.isascii():
            raise _invalid_credential(
                "a credential is required; send one header 'authorization: Bearer ...'"
            )
        if self._tokens and not credential.startswith(PREFIX):
            return self._tokens.recall(credential) or await self._tokens.verify(credential)
        if self._keys and (caller := self._keys.find(credential)):
            return caller
        raise _invalid_credential(
            "the credential is not one that this server accepts, or was revoked"
        )


def _invalid_credential(message: str) -> StoreError:
    return StoreError(Reason.INVALID_CREDENTIAL, message)
