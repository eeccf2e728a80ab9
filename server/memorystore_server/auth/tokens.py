"""End users' JWTs."""

import hashlib
import time
from collections import OrderedDict
from typing import Any

import jwt

from memorystore_server.auth.names import NAME_RULE, is_name
from memorystore_server.auth.signers import PemSigner, PublishedSigners
from memorystore_server.config import Config
from memorystore_server.errors import Reason, StoreError
from memorystore_server.model.access import DEFAULT_TENANT, Caller

_REMEMBERED_TOKENS = 50_000
# For `nbf` alone, as the issuer's clock may be ahead. Expiry has no leeway.
_LEEWAY_SECONDS = 30
# PyJWT's own messages may quote the token.
_CAUSES: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidIssuerError: "names another issuer",
    jwt.InvalidAudienceError: "names another audience",
    jwt.MissingRequiredClaimError: "lacks one of the claims iss, aud, exp and sub",
}
_MALFORMED = jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError


class Tokens:
    def __init__(self, config: Config) -> None:
        self._config = config
        # The caller and the expiry, by the token's hash.
        self._verified: OrderedDict[bytes, tuple[Caller, int]] = OrderedDict()
        self.signers = (
            PemSigner(config.jwt_public_key)
            if config.jwt_public_key
            else PublishedSigners(config.jwt_jwks_url or "", on_change=self._verified.clear)
        )

    def recall(self, token: str) -> Caller | None:
        found = self._verified.get(hashlib.sha256(token.encode()).digest())
        return found[0] if found and time.time() < found[1] else None

    async def verify(self, token: str) -> Caller:
        try:
            claims = await self._claims(token)
        except _MALFORMED as error:
            raise _refusal(_CAUSES.get(type(error), "is not a valid JWT")) from None
        if time.time() >= (expiry := int(claims["exp"])):
            raise _refusal("has expired")
        tenant_claim = self._config.jwt_tenant_claim
        tenant = claims.get(tenant_claim) if tenant_claim else DEFAULT_TENANT
        if not is_name(claims["sub"]):
            raise _refusal(f"needs a claim sub that is {NAME_RULE}")
        if not is_name(tenant):
            raise _refusal(f"needs a claim {tenant_claim} that is {NAME_RULE}")
        caller = Caller(tenant, claims["sub"])
        if len(self._verified) >= _REMEMBERED_TOKENS:
            self._verified.popitem(last=False)
        self._verified[hashlib.sha256(token.encode()).digest()] = caller, expiry
        return caller

    async def _claims(self, token: str) -> dict[str, Any]:
        for signer in await self.signers.named(jwt.get_unverified_header(token).get("kid")):
            try:
                return jwt.decode(
                    token,
                    signer.key,
                    algorithms=signer.algorithms,
                    issuer=self._config.jwt_issuer,
                    audience=self._config.jwt_audience,
                    leeway=_LEEWAY_SECONDS,
                    options={"require": ["iss", "aud", "exp", "sub"], "verify_iat": False},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
                continue
        raise _refusal("is not signed by a key that this server trusts")


def _refusal(cause: str) -> StoreError:
    return StoreError(Reason.INVALID_CREDENTIAL, f"the token {cause}")
