"""Reading the message table of another store, on SQLite or PostgreSQL."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from memorystore.v1.conversation_pb2 import Conversation
from memorystore.v1.message_pb2 import ChatMessage
from memorystore_server.formats.jsontext import FormatError, Object, mend_surrogates, parse_object
from memorystore_server.model.access import DEFAULT_TENANT
from memorystore_server.model.clock import set_time
from memorystore_server.transfer.records import (
    EMPTY_KEY_ID,
    BadRow,
    Heading,
    Record,
    Row,
    Skip,
    Source,
    shown,
)
from memorystore_server.transfer.sql import Database, quoted

_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_EARLIEST, _LATEST = ((time - _EPOCH) // _MICROSECOND for time in (datetime.min, datetime.max))
_OWNER_COLUMNS = {"conversation_id", "owner"}


@dataclass(frozen=True)
class Layout:
    """A store's columns, in lower case, and how one of its rows becomes a message."""

    title: str
    key: str
    # The first of these that the table has orders a conversation.
    order: tuple[str, ...]
    content: str
    # Takes the content, the role and whether the row is its conversation's first.
    read: Callable[[str, str, bool], ChatMessage]
    # The format under which the content, which `read` has parsed, is also kept as `native`.
    native_format: str | None = None
    role: str | None = None
    time: str | None = None
    # Times without a zone are the writer's local time, rather than UTC.
    has_local_times: bool = False
    # The table in which applications keep owners.
    owners: str | None = None
    # The endings of the names of the store's other tables, which are not imported.
    left_behind: tuple[str, ...] = ()


def parse_row(text: str) -> Object:
    try:
        return parse_object(mend_surrogates(text))
    except FormatError as error:
        raise BadRow(f"the message {error}") from None


class ForeignSource(Source):
    def __init__(
        self,
        database: Database,
        tables: dict[str, list[str]],
        table: str,
        layout: Layout,
        zone: tzinfo | None,
    ) -> None:
        super().__init__(f"{layout.title}, table {shown(table)}", [DEFAULT_TENANT])
        self._database = database
        self._tables = tables
        self._table = table
        self._layout = layout
        self._zone = zone if layout.has_local_times else UTC
        present = {column.lower() for column in tables[table]}
        self._order = next(column for column in layout.order if column in present)

    async def records(self) -> AsyncGenerator[Record, None]:
        self.total = await self._count(self._table)
        for table in self._tables:
            if table != self._table and table.lower().endswith(self._layout.left_behind):
                self.notes[f"rows left behind in table {shown(table)}"] += await self._count(table)

        encoding = self._database.encoding
        read, format = self._layout.read, self._layout.native_format
        current: bytes | None = None
        name, is_readable, is_first = "", False, False
        async for key, owner, other, order, time, role, content in self._database.rows(
            self._query()
        ):
            if key != current:
                current, is_first = key, True
                name = key.decode(encoding, "backslashreplace") or EMPTY_KEY_ID
                try:
                    heading = self._heading(key, owner, other, time if order is None else None)
                except BadRow as error:
                    is_readable, fault = False, str(error)
                    if order is None:
                        yield Skip(name, "", fault)
                else:
                    is_readable = True
                    yield heading
            if order is None:
                continue
            self.done += 1
            # SQLite lets a column hold anything.
            label = order.decode(encoding, "replace")
            place = f"{self._order} {label if label.isdigit() else shown(label)}"
            try:
                if not is_readable:
                    raise BadRow(fault)
                if content is None:
                    raise BadRow(f"{self._layout.content} is NULL")
                text = content.decode(encoding)
                message = read(text, role.decode(encoding), is_first)
            except BadRow as error:
                yield Skip(name, place, str(error))
            except UnicodeDecodeError:
                yield Skip(name, place, f"the message is not valid {encoding}")
            else:
                yield Row(place, message, self._time(time), (format, text) if format else None)
            is_first = False

    def _heading(
        self, key: bytes, owner: bytes | None, other_owner: bytes | None, time: bytes | None
    ) -> Heading:
        encoding = self._database.encoding
        if owner != other_owner:
            raise BadRow(f"{self._layout.owners} gives the conversation several owners")
        try:
            conversation = Conversation(
                id=key.decode(encoding) or EMPTY_KEY_ID, owner=(owner or b"").decode(encoding)
            )
        except UnicodeDecodeError:
            raise BadRow(f"the key or the owner is not valid {encoding}") from None
        if not key:
            self.notes[f"conversations with an empty key, now {shown(EMPTY_KEY_ID)}"] += 1
        if (created := self._time(time)) is not None:
            set_time(conversation.create_time, created)
        return Heading(DEFAULT_TENANT, conversation)

    def _time(self, value: bytes | None) -> int | None:
        """Read epoch milliseconds or ISO 8601."""
        if value is None:
            return None
        try:
            text = value.decode(self._database.encoding)
            if text.isdigit():
                time = int(text) * 1000
            else:
                time = self._microseconds(datetime.fromisoformat(text))
            if not _EARLIEST <= time <= _LATEST:
                raise ValueError
        except (ValueError, OverflowError):
            self.notes["unreadable times, replaced by that of the import"] += 1
            return None
        return time

    def _microseconds(self, time: datetime) -> int:
        if time.tzinfo:
            offset = time.utcoffset()
            time = time.replace(tzinfo=None)
        elif self._zone:
            offset = self._zone.utcoffset(time)
        else:
            offset = None
            self.notes["times without a zone, read as UTC (see --time-zone)"] += 1
        return (time - _EPOCH - offset if offset else time - _EPOCH) // _MICROSECOND

    async def _count(self, table: str) -> int:
        rows = self._database.rows(f"SELECT count(*) FROM {quoted(table)}")
        [count] = [int(row[0]) async for row in rows]
        return count

    def _query(self) -> str:
        """Select each conversation's row of owners, if it has one, and then its messages."""
        layout, as_bytes = self._layout, self._database.as_bytes
        column = self._columns(self._table)
        order = column(self._order)
        # Where each conversation is numbered by itself, only the time tells which is newer.
        recency = order if self._order == "id" else column(layout.time)
        nothing = as_bytes("''")
        rows = (
            f"SELECT coalesce({as_bytes(column(layout.key))}, {nothing}) AS k, 1 AS kind,"
            f" {order} AS place, {order if self._order == 'id' else self._database.row_id} AS tie,"
            f" {recency} AS recency, {as_bytes('NULL')} AS o1, {as_bytes('NULL')} AS o2,"
            f" coalesce({as_bytes(order)}, {nothing}) AS label,"
            f" {as_bytes(column(layout.time))} AS t,"
            f" coalesce({as_bytes(column(layout.role))}, {nothing}) AS r,"
            f" {as_bytes(column(layout.content))} AS c FROM {quoted(self._table)}"
        )
        if owners := self._owners_table():
            column = self._columns(owners)
            owner = f"CAST({column('owner')} AS text)"
            rows += (
                f" UNION ALL SELECT coalesce({as_bytes(column('conversation_id'))}, {nothing}), 0,"
                f" NULL, NULL, NULL, {as_bytes(f'min({owner})')}, {as_bytes(f'max({owner})')},"
                f" NULL, {as_bytes('min(' + column('created_at') + ')')}, NULL, NULL"
                f" FROM {quoted(owners)} GROUP BY 1"
            )
        return (
            f"SELECT k, o1, o2, label, t, r, c FROM ({rows}) AS found"
            " ORDER BY max(recency) OVER (PARTITION BY k) NULLS FIRST, k, kind, place, tie"
        )

    def _columns(self, table: str) -> Callable[[str | None], str]:
        names: dict[str | None, str] = {name.lower(): quoted(name) for name in self._tables[table]}
        return lambda name: names.get(name, "NULL")

    def _owners_table(self) -> str | None:
        for table, columns in self._tables.items():
            if table.lower() == self._layout.owners:
                if {column.lower() for column in columns} >= _OWNER_COLUMNS:
                    return table
                self.notes[f"tables of owners not read, for want of {sorted(_OWNER_COLUMNS)}"] += 1
        return None
