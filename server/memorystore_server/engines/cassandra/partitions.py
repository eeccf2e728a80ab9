"""Reads and changes the partition that holds a conversation."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from memorystore_server.engines._packing import digest, pack_head, unpack_head
from memorystore_server.engines._parts import (
    PAGE_PARTS,
    Part,
    Places,
    part_count,
    places,
    split,
    take_rows,
)
from memorystore_server.engines.cassandra.connection import Connection, Step
from memorystore_server.engines.protocol import (
    RECEIPT_SECONDS,
    Change,
    HeadRecord,
    Key,
    Reading,
    Span,
)
from memorystore_server.errors import too_large

# Sections. A receipt's goes on with its id, and a log's with its name.
_HEAD, _SLOTS, _RECEIPT, _LOG = b"h", b"s", b"r", b"l"
# The place within a section of one row.
_ONLY = b"\0"

_RECEIPT_TTL = RECEIPT_SECONDS + 60
_PARTITIONS_A_QUERY = 20
_MAX_STATEMENTS = 2**16 - 1
# What a statement adds to a request or a mutation, beside its values.
_STATEMENT_BYTES = 64


class _LogState(NamedTuple):
    """The static columns that tell whether rows read later still belong to a head."""

    rewritten: int | None
    newest: int

    def holds(self, earlier: "_LogState") -> bool:
        return self.rewritten == earlier.rewritten and self.newest >= earlier.newest


class Partitions:
    def __init__(self, connection: Connection, table: str) -> None:
        self._connection = connection
        whole = "WHERE conversation = ?"
        section = f"{whole} AND section = ?"
        among = f"{section} AND place >= ? AND place <= ?"
        parts = f"SELECT place, data, rewritten, newest FROM {table} {among} ORDER BY section"
        insert = f"INSERT INTO {table} (conversation, section, place, data) VALUES (?, ?, ?, ?)"
        self._cql = {
            "sections": f"SELECT section, data, rewritten, newest FROM {table} {whole} "
            "AND section IN ?",
            "newest_parts": f"{parts} ASC, place DESC LIMIT ?",
            "oldest_parts": f"{parts} DESC, place ASC LIMIT ?",
            "heads": f"SELECT conversation, data FROM {table} "
            "WHERE conversation IN ? AND section = ?",
            # A query that names a section must select more than static columns.
            "versions": f"SELECT conversation, version, section FROM {table} "
            "WHERE conversation IN ? AND section = ?",
            "swap_version": f"UPDATE {table} SET version = ? {whole} IF version = ?",
            "set_rewritten": f"UPDATE {table} SET rewritten = ? {whole}",
            "set_newest": f"UPDATE {table} SET newest = ? {whole}",
            "insert": insert,
            "insert_receipt": f"{insert} IF NOT EXISTS USING TTL {_RECEIPT_TTL}",
            "delete_section": f"DELETE FROM {table} {section}",
            "delete_parts": f"DELETE FROM {table} {among}",
        }

    async def prepare(self) -> None:
        await self._connection.prepare(self._cql.values())

    async def read(
        self, key: Key, span: Span | None, slots: bool, receipts: Sequence[bytes]
    ) -> Reading:
        """Read the head and then the rows, again if the log was rewritten in between."""
        conversation = digest(*key)
        wanted = [_HEAD, *([_SLOTS] if slots else []), *(_RECEIPT + each for each in receipts)]
        first_page = None
        while True:
            found, state = await self._sections(conversation, wanted)
            head = unpack_head(found[_HEAD]) if _HEAD in found else None
            known = {each: found[_RECEIPT + each] for each in receipts if _RECEIPT + each in found}
            reading = Reading(head, [], found.get(_SLOTS, b""), known)
            if head is None or span is None:
                return reading
            pages = _Pages(self, conversation, head.log, span.newest_first)
            existing = span._replace(through=min(span.through, state.newest))
            rows = await take_rows(existing, head.floor, pages.fetch, first_page)
            if all(later.holds(state) for later in pages.states):
                return reading._replace(rows=rows)
            # One page is atomic. Many would never get through while each write trims the log.
            first_page = pages.parts + PAGE_PARTS

    async def page(
        self, conversation: bytes, log: bytes, newest_first: bool, among: Places, count: int
    ) -> tuple[list[Part], _LogState]:
        cql = self._cql["newest_parts" if newest_first else "oldest_parts"]
        found = await self._connection.run(cql, conversation, _LOG + log, *among, count)
        if not found:
            return [], (await self._sections(conversation, [_HEAD]))[1]
        *_, rewritten, newest = found[0]
        return [(place, data) for place, data, *_ in found], _LogState(rewritten, newest or 0)

    async def heads(self, conversations: Collection[bytes]) -> dict[bytes, HeadRecord]:
        found = await self._of_each("heads", conversations)
        return {conversation: unpack_head(packed) for conversation, packed in found}

    async def versions(self, conversations: Collection[bytes]) -> dict[bytes, int]:
        return dict(await self._of_each("versions", conversations))

    async def settled_version(self, conversation: bytes) -> int | None:
        """Return the version once a commit that timed out has been completed or ruled out."""
        found = await self._connection.run(
            self._cql["versions"], [conversation], _HEAD, serial=True
        )
        return found[0][1] if found else None

    def batch_for(self, change: Change) -> list[Step]:
        """Return the conditional batch of a change, unless Cassandra would refuse its size."""
        steps = [Step(self._cql[name], values) for name, *values in _steps(change)]
        values = (value for step in steps for value in step.values if isinstance(value, bytes))
        size = sum(map(len, values)) + _STATEMENT_BYTES * len(steps)
        # The rest is for the request's header and the ballot.
        limit = self._connection.max_write_bytes - 4096
        if size > limit or len(steps) > _MAX_STATEMENTS:
            raise too_large(
                f"the write takes {size:,} bytes in {len(steps):,} statements as stored, and "
                f"Cassandra takes {limit:,} in {_MAX_STATEMENTS:,}; send less at a time"
            )
        return steps

    async def _sections(
        self, conversation: bytes, wanted: list[bytes]
    ) -> tuple[dict[bytes, bytes], _LogState]:
        found = await self._connection.run(self._cql["sections"], conversation, wanted)
        rewritten, newest = found[0][2:] if found else (None, None)
        return {section: data for section, data, *_ in found}, _LogState(rewritten, newest or 0)

    async def _of_each(
        self, name: str, conversations: Collection[bytes]
    ) -> list[tuple[bytes, Any]]:
        every = list(conversations)
        groups = (
            every[i : i + _PARTITIONS_A_QUERY] for i in range(0, len(every), _PARTITIONS_A_QUERY)
        )
        answers = await asyncio.gather(
            *(self._connection.run(self._cql[name], group, _HEAD) for group in groups)
        )
        return [(conversation, value) for rows in answers for conversation, value, *_ in rows]


class _Pages:
    """Fetches a log's parts, and remembers the states that they came from."""

    def __init__(
        self, partitions: Partitions, conversation: bytes, log: bytes, newest_first: bool
    ) -> None:
        self._page = partial(partitions.page, conversation, log, newest_first)
        self.states: list[_LogState] = []
        self.parts = 0

    async def fetch(self, among: Places, count: int) -> list[Part]:
        parts, state = await self._page(among, count)
        self.states.append(state)
        self.parts += len(parts)
        return parts


def _steps(change: Change) -> Iterator[tuple[Any, ...]]:
    """Yield statements by name, each with its values.

    They share one timestamp, at which a deletion wins. So none deletes what another writes.
    """
    conversation, before, after = digest(*change.key), change.before, change.after
    yield "swap_version", after and after.version, conversation, before and before.version
    for receipt in change.receipts:
        yield "insert_receipt", conversation, _RECEIPT + receipt.id, _ONLY, receipt.data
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
        yield "delete_section", conversation, _HEAD
        yield "delete_section", conversation, _SLOTS
        return

    log = _LOG + after.log
    yield "insert", conversation, _HEAD, _ONLY, pack_head(after)
    if change.slots is not None:
        yield "insert", conversation, _SLOTS, _ONLY, change.slots
    for first, last in removed if same_log else ():
        yield "delete_parts", conversation, log, *places(first, last)
    for sequence, data in change.edited:
        surplus = places(sequence, sequence, from_part=part_count(data))
        yield "delete_parts", conversation, log, *surplus
    for place, data in split([*change.edited, *change.added]):
        yield "insert", conversation, log, place, data
