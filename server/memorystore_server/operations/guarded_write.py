"""The checks that every write RPC shares: access, the request id and the etag."""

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
    """One write request, on its way to the write queue.

    `run` makes three checks against the head that the commit will replace, in this order:

    1. The caller may reach the conversation.
    2. If the request id has a receipt, this is a retry. It gets the first answer again, and
       nothing is written.
    3. `expected_etag`, if set, is the conversation's etag. This comes last, because the retry of a
       write that succeeded carries an etag that the write itself has outdated.

    A retry is recognised by a hash of the request as it arrived. So create this object before
    anything changes the request, as admitting its messages does.
    """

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
            # A caller may read a newer etag before it retries, so the hash leaves the etag out.
            request.ClearField("expected_etag")
        content = request.SerializeToString(deterministic=True)
        self.size = len(content)
        check_write_size("the request", self.size, store.config)
        self._receipt_id = self._fingerprint = b""
        if request_id := request.request_id:
            check_length("request_id", request_id)
            # The lengths keep the tenant "a" with the id "bc" apart from "ab" with the id "c".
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
        """Queue the write. `apply` makes its edits, and is called only if the checks pass.

        `conversation`, if given, is filled in with the conversation as it is after the write.
        """

        async def edit(draft: Draft, receipts: dict[bytes, bytes]) -> Outcome:
            if draft.live:
                self._caller.check_may_touch(draft.live.owner)
            if (receipt := receipts.get(self._receipt_id)) is not None:
                outcome = self._outcome_of_first_try(receipt)
            else:
                if self._etag is not None:
                    self._check_etag(draft)
                outcome = await apply(draft) or Outcome()
                if self._receipt_id:
                    outcome.fingerprint = self._fingerprint
                    # A retry may be waiting in this very batch, so it must find the receipt too.
                    receipts[self._receipt_id] = receipt = outcome.SerializeToString()
                    draft.receipts.append(Receipt(self._receipt_id, receipt, draft.now))
            if conversation is not None:
                conversation.Clear()
                describe(conversation, self.key, draft.live, self._store.defaults)
            return outcome

        return self._store.writes.submit(
            self.key,
            edit,
            receipt_id=self._receipt_id,
            size=self.size,
            shares_commit=shares_commit,
        )

    def _outcome_of_first_try(self, receipt: bytes) -> Outcome:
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
