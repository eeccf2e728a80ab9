"""Decides where the text of a stored row is split into words, for indexing and for searches.

A small row is worked on in the event loop, which is given back every so often. A large one goes to
a helper process, since even on a thread it would hold Python's global lock for seconds.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from memorystore_server.engines.protocol import Document, HeadRecord
from memorystore_server.model.access import Caller
from memorystore_server.model.cost import is_small
from memorystore_server.model.search_terms import document_of
from memorystore_server.store.helpers import Helpers

Result = TypeVar("Result")
logger = logging.getLogger(__name__)

# Splitting text costs far more than parsing it: a few milliseconds for this much Chinese.
_LARGEST_INLINE_BYTES = 16 << 10
# The event loop is given back after this much work. A row costs this much beside its size.
_SLICE_BYTES, _ROW_BYTES = 3 << 10, 200


class TextWork:
    """The work on rows' text for one call or, without a caller, for a background job."""

    def __init__(self, helpers: Helpers, caller: Caller | None = None) -> None:
        self._helpers = helpers
        self._caller = caller
        self._slice = 0

    async def run(self, function: Callable[..., Result], subject: object, row: bytes) -> Result:
        """Return `function(subject, row)`, computed in the place that suits the row's size."""
        if not _is_inline(row):
            helpers = self._helpers
            if self._caller:
                return await helpers.call(self._caller, function, subject, row)
            return await asyncio.to_thread(lambda: helpers.call_blocking(function, subject, row))
        self._slice += len(row) + _ROW_BYTES
        if self._slice > _SLICE_BYTES:
            self._slice = 0
            await asyncio.sleep(0)
        return function(subject, row)

    async def documents_of(self, rows: Sequence[tuple[HeadRecord, bytes]]) -> list[Document]:
        """This is the `DocumentsOf` for an index that has the methods of `BoundedIndex`."""
        return [_or_empty(await self.run(document_of, head, row), head) for head, row in rows]

    def terms_of(self, head: HeadRecord, row: bytes) -> set[int]:
        """This is the `TermsOf` for any other index. It blocks.

        The first release returned a set, so an index that was written for it may rely on that.
        """
        if _is_inline(row):
            document = document_of(head, row)
        else:
            document = self._helpers.call_blocking(document_of, head, row)
        return set(_or_empty(document, head).terms)


def warn_of_damage(record: HeadRecord, part: str) -> None:
    tenant, conversation_id = record.key
    logger.warning(
        "search skips a damaged %s of conversation %r in tenant %r", part, conversation_id, tenant
    )


def _is_inline(row: bytes) -> bool:
    return len(row) <= _LARGEST_INLINE_BYTES and is_small([row])


def _or_empty(document: Document | None, head: HeadRecord) -> Document:
    if document is None:
        warn_of_damage(head, "message")
    return document or Document(())
