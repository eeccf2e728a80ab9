"""Reads and changes the partition that holds a conversation.

One query sees a partition at one moment, but a read takes several: one for the head, and one for
each page of rows. Commits can land in between. Two static columns, returned with every query, let
the reader check that the rows still match the head:

    rewritten   The version of the last commit that did more to the log than append. Here that
                includes trims, as well as edits, deletions and starting a new log.
    newest      The highest sequence that the log has had.

Suppose that the head is read with rewritten=7 and newest=40, so the reader asks for rows up to 40.
If a page comes back with rewritten=7 and newest=42, there have only been appends, and the page is
good. If it comes back with rewritten=9, rows may have changed, and the read starts again.
"""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from memorystore_server.engines._packing import digest, pack_head, unpack_head
from memorystore_server.engines._row_parts import (
    PAGE_PARTS,
    Part,
    PartRange,
    part_count,
    part_range,
    read_rows,
    split_rows,
)
from memorystore_server.engines.cassandra.connection import Connection, Statement
from memorystore_server.engines.protocol import (
    RECEIPT_SECONDS,
    Change,
    HeadRecord,
    Key,
    Reading,
    Span,
)
from memorystore_server.errors import too_large

# Values of the `section` column. _RECEIPT is followed by the receipt's id, and _LOG by the log id.
HEAD, _SLOTS, _RECEIPT, _LOG = b"h", b"s", b"r", b"l"
# The `place` column orders the values within a section, such as the rows of a log. The sections of
# the head, the slots and a receipt hold just one value each, which always has this place.
_SINGLE_PLACE = b"\0"

_RECEIPT_TTL = RECEIPT_SECONDS + 60
_PARTITIONS_PER_QUERY = 20
# Cassandra's protocol counts the statements of a batch in 16 bits.
_MAX_STATEMENTS = 2**16 - 1
# An allowance for the bytes that each statement adds to a batch, beyond the values bound to it.
_STATEMENT_BYTES = 64


class _LogMarkers(NamedTuple):
    """The static columns `rewritten` and `newest`, as one query saw them."""

    rewritten: int | None
    newest: int

    def still_has_rows_of(self, earlier: "_LogMarkers") -> bool:
        """Tell whether the log is unchanged, or has only been appended to, since `earlier`.

        A lower `newest` means that this query reached replicas that still lack a commit that
        the earlier query saw, so rows could be missing.
        """
        return self.rewritten == earlier.rewritten and self.newest >= earlier.newest


class Partitions:
    """The queries on the `data` table. A `conversation` argument is a partition's key."""

    def __init__(self, connection: Connection, table: str) -> None:
        self._connection = connection
        partition = "WHERE conversation = ?"
        section = f"{partition} AND section = ?"
        key_range = f"{section} AND place >= ? AND place <= ?"
        parts = f"SELECT place, data, rewritten, newest FROM {table} {key_range} ORDER BY section"
        insert = f"INSERT INTO {table} (conversation, section, place, data) VALUES (?, ?, ?, ?)"
        self._cql = {
            "sections": f"SELECT section, data, rewritten, newest FROM {table} {partition} "
            "AND section IN ?",
            "newest_parts": f"{parts} ASC, place DESC LIMIT ?",
            "oldest_parts": f"{parts} DESC, place ASC LIMIT ?",
            "heads": f"SELECT conversation, data FROM {table} "
            "WHERE conversation IN ? AND section = ?",
            # `section` is selected only because Cassandra refuses a query that filters on a
            # clustering column and selects nothing but static columns and the partition key.
            "versions": f"SELECT conversation, version, section FROM {table} "
            "WHERE conversation IN ? AND section = ?",
            "swap_version": f"UPDATE {table} SET version = ? {partition} IF version = ?",
            "set_rewritten": f"UPDATE {table} SET rewritten = ? {partition}",
            "set_newest": f"UPDATE {table} SET newest = ? {partition}",
            "insert": insert,
            "insert_receipt": f"{insert} IF NOT EXISTS USING TTL {_RECEIPT_TTL}",
            "delete_section": f"DELETE FROM {table} {section}",
            "delete_parts": f"DELETE FROM {table} {key_range}",
        }

    async def prepare(self) -> None:
        await self._connection.prepare(self._cql.values())

    async def read(
        self, key: Key, span: Span | None, slots: bool, receipts: Sequence[bytes]
    ) -> Reading:
        """Read the head and then the rows. Start again if the rows changed in between."""
        conversation = digest(*key)
        wanted = [HEAD, *([_SLOTS] if slots else []), *(_RECEIPT + each for each in receipts)]
        first_page = None
        while True:
            found, markers = await self._sections(conversation, wanted)
            head = unpack_head(found[HEAD]) if HEAD in found else None
            known = {each: found[_RECEIPT + each] for each in receipts if _RECEIPT + each in found}
            reading = Reading(head, [], found.get(_SLOTS, b""), known)
            if head is None or span is None:
                return reading
            pages = _PageReader(self, conversation, head.log, span.newest_first)
            existing = span._replace(through=min(span.through, markers.newest))
            rows = await read_rows(existing, head.floor, pages.fetch, first_page)
            if all(later.still_has_rows_of(markers) for later in pages.markers_seen):
                return reading._replace(rows=rows)
            # Each further query is another chance for a commit to interfere, so a read of many
            # pages might never succeed while every write trims the log. Make the next attempt's
            # first page large enough for all of the rows.
            first_page = pages.parts_read + PAGE_PARTS

    async def page(
        self,
        conversation: bytes,
        log_id: bytes,
        newest_first: bool,
        key_range: PartRange,
        count: int,
    ) -> tuple[list[Part], _LogMarkers]:
        """Return up to `count` parts of a log, and the markers that were current with them."""
        cql = self._cql["newest_parts" if newest_first else "oldest_parts"]
        found = await self._connection.run(cql, conversation, _LOG + log_id, *key_range, count)
        if not found:
            # An empty result carries no static columns, so the markers take another query.
            return [], (await self._sections(conversation, [HEAD]))[1]
        *_, rewritten, newest = found[0]
        return [(part_key, data) for part_key, data, *_ in found], _LogMarkers(
            rewritten, newest or 0
        )

    async def heads(self, conversations: Collection[bytes]) -> dict[bytes, HeadRecord]:
        found = await self._query_head_sections("heads", conversations)
        return {conversation: unpack_head(packed) for conversation, packed in found}

    async def versions(self, conversations: Collection[bytes]) -> dict[bytes, int]:
        return dict(await self._query_head_sections("versions", conversations))

    async def settled_version(self, conversation: bytes) -> int | None:
        """Return the head's version, or None, by a serial read.

        A commit that timed out may still take effect later. A serial read makes Cassandra complete
        it or rule it out first.
        """
        found = await self._connection.run(self._cql["versions"], [conversation], HEAD, serial=True)
        return found[0][1] if found else None

    def batch_for(self, change: Change, for_state: list[Statement]) -> list[Statement]:
        """Return the conditional batch for a change, or raise LIMIT_EXCEEDED if it is too large."""
        statements = [
            Statement(self._cql[name], values) for name, *values in _statements_for(change)
        ] + for_state
        values = (
            value
            for statement in statements
            for value in statement.values
            if isinstance(value, bytes)
        )
        size = sum(map(len, values)) + _STATEMENT_BYTES * len(statements)
        # Leave 4 KiB for the request's header and for what Paxos adds to the write.
        limit = self._connection.max_write_bytes - 4096
        if size > limit or len(statements) > _MAX_STATEMENTS:
            raise too_large(
                f"the write takes {size:,} bytes in {len(statements):,} statements as stored, and "
                f"Cassandra takes {limit:,} in {_MAX_STATEMENTS:,}; send less at a time"
            )
        return statements

    async def _sections(
        self, conversation: bytes, wanted: list[bytes]
    ) -> tuple[dict[bytes, bytes], _LogMarkers]:
        """Return the data of each wanted section that exists, and the log's markers."""
        found = await self._connection.run(self._cql["sections"], conversation, wanted)
        rewritten, newest = found[0][2:] if found else (None, None)
        return {section: data for section, data, *_ in found}, _LogMarkers(rewritten, newest or 0)

    async def _query_head_sections(
        self, name: str, conversations: Collection[bytes]
    ) -> list[tuple[bytes, Any]]:
        """Run the query "heads" or "versions" on many partitions, a few in each request.

        Return a pair of the partition's key and the selected value for each head that exists.
        """
        every = list(conversations)
        groups = (
            every[i : i + _PARTITIONS_PER_QUERY]
            for i in range(0, len(every), _PARTITIONS_PER_QUERY)
        )
        answers = await asyncio.gather(
            *(self._connection.run(self._cql[name], group, HEAD) for group in groups)
        )
        return [(conversation, value) for rows in answers for conversation, value, *_ in rows]


class _PageReader:
    """Fetches pages of one log for `read_rows`, and records the markers that came with each."""

    def __init__(
        self, partitions: Partitions, conversation: bytes, log_id: bytes, newest_first: bool
    ) -> None:
        self._page = partial(partitions.page, conversation, log_id, newest_first)
        self.markers_seen: list[_LogMarkers] = []
        self.parts_read = 0

    async def fetch(self, key_range: PartRange, count: int) -> list[Part]:
        parts, markers = await self._page(key_range, count)
        self.markers_seen.append(markers)
        self.parts_read += len(parts)
        return parts


def _statements_for(change: Change) -> Iterator[tuple[Any, ...]]:
    """Yield a change's statements, each as its name in `Partitions._cql` followed by its values.

    All statements of a batch have the same timestamp, and at equal timestamps a deletion beats a
    write, whatever their order. So no statement here may delete a value that another one writes.
    """
    conversation, before, after = digest(*change.key), change.before, change.after
    yield "swap_version", after and after.version, conversation, before and before.version
    for receipt in change.receipts:
        yield "insert_receipt", conversation, _RECEIPT + receipt.id, _SINGLE_PLACE, receipt.data
    if before == after:
        return

    same_log = before and after and before.log == after.log
    removed = [
        *change.erased,
        *([(0, change.discarded_through)] if change.discarded_through else []),
    ]
    if not same_log or removed or change.edited:
        yield "set_rewritten", after and after.version, conversation
    if not same_log or change.added:
        yield "set_newest", change.added[-1][0] if change.added else None, conversation

    if before and not same_log:
        yield "delete_section", conversation, _LOG + before.log
    if after is None:
        yield "delete_section", conversation, HEAD
        yield "delete_section", conversation, _SLOTS
        return

    log_section = _LOG + after.log
    yield "insert", conversation, HEAD, _SINGLE_PLACE, pack_head(after)
    if change.slots is not None:
        yield "insert", conversation, _SLOTS, _SINGLE_PLACE, change.slots
    for first, last in removed if same_log else ():
        yield "delete_parts", conversation, log_section, *part_range(first, last)
    # An edited row's parts are overwritten below. Delete only the old parts beyond its new length.
    for sequence, data in change.edited:
        surplus = part_range(sequence, sequence, from_part=part_count(data))
        yield "delete_parts", conversation, log_section, *surplus
    for part_key, data in split_rows([*change.edited, *change.added]):
        yield "insert", conversation, log_section, part_key, data
