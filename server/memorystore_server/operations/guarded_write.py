"""What every write RPC shares: access, then the request id, then the etag, in that order."""

import asyncio
from collections.abc import Awaitable, Callable
from hashlib import sha256
from typing import Any

from memorystore.v1.conversation_pb2 import Conversation
from memorystore_server.engines.protocol import Receipt
from memorystore_server.errors import Reason, StoreError
from memorystore_server.model.access import Caller
from memorystore_server.model.head import describe
from memorystore_server.model.storage_pb2 import Outcome
from memorystore_server.model.validation import check_length, check_write_size
from memorystore_server.store.draft import Draft
from memorystore_server.store.store import Store


class GuardedWrite:
    """Make this before anything changes the request, such as filling in a `native` message."""

    __slots__ = ("_caller", "_etag", "_fingerprint", "_receipt_id", "_store", "key", "size")

    def __init__(
        self, store: Store, caller: Caller, request: Any, *, has_etag: bool = True
    ) -> None:
        self._store = store
        self._caller = caller
        self.key = key = caller.key(request.conversation_id)
        self._etag: str | None = None
        if has_etag and request.HasField("expected_etag"):
            self._etag = request.expected_etag
            request.ClearField("expected_etag")  # A retry may well have read a newer one.
        content = request.SerializeToString(deterministic=True)
        self.size = len(content)
        check_write_size("the request", self.size, store.config)
        self._receipt_id = self._fingerprint = b""
        if request_id := request.request_id:
            check_length("request_id", request_id)
            names = f"{len(key.tenant)}:{key.tenant}{len(key.id)}:{key.id}{request_id}"
            self._receipt_id = sha256(names.encode()).digest()[:16]
            kind = f"{request.DESCRIPTOR.name}:{caller.user or ''}:".encode()
            self._fingerprint = sha256(kind + content).digest()[:16]

    def run(
        self,
        apply: Callable[[Draft], Awaitable[Outcome | None]],
        conversation: Conversation | None,
        *,
        shares_commit: bool = False,
    ) -> asyncio.Future[Outcome]:
        """Apply the write unless it is a repeat, and describe the state right after it."""

        async def decide(draft: Draft, receipts: dict[bytes, bytes]) -> Outcome:
            if draft.live:
                self._caller.check_may_touch(draft.live.owner)
            if (receipt := receipts.get(self._receipt_id)) is not None:
                outcome = self._repeated(receipt)
            else:
                if self._etag is not None:
                    self._check_etag(draft)
                outcome = await apply(draft) or Outcome()
                if self._receipt_id:
                    outcome.fingerprint = self._fingerprint
                    receipts[self._receipt_id] = receipt = outcome.SerializeToString()
                    draft.receipts.append(Receipt(self._receipt_id, receipt, draft.now))
            if conversation is not None:
                conversation.Clear()
                describe(conversation, self.key, draft.live, self._store.defaults)
            return outcome

        return self._store.writer.submit(
            self.key,
            decide,
            receipt_id=self._receipt_id,
            size=self.size,
            shares_commit=shares_commit,
        )

    def _repeated(self, receipt: bytes) -> Outcome:
        outcome = Outcome.FromString(receipt)
        if outcome.fingerprint != self._fingerprint:
            raise StoreError(
                Reason.REQUEST_ID_REUSED,
                "request_id was used for another write to this conversation; give each its own",
            )
        return outcome

    def _check_etag(self, draft: Draft) -> None:
        if self._etag != (str(draft.live.etag) if draft.live else ""):
            raise StoreError(
                Reason.ETAG_MISMATCH,
                "expected_etag is not the conversation's etag; read it again and decide anew",
            )
