"""Reading a whole MemoryStore database, on any engine, while servers go on writing to it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import replace
from itertools import islice
from typing import Any

import apsw

from memorystore.v1.conversation_pb2 import Conversation
from memorystore.v1.message_pb2 import ChatMessage
from memorystore_server.config import Config
from memorystore_server.engines import Engine, engine_for, scheme_of
from memorystore_server.engines.protocol import MAX_SEQUENCE, Key, Reading, Span
from memorystore_server.engines.protocol import Row as StoredRow
from memorystore_server.engines.sqlite import SqliteEngine
from memorystore_server.engines.sqlite.location import path_of
from memorystore_server.errors import SetupError
from memorystore_server.model.clock import set_time
from memorystore_server.model.head import State
from memorystore_server.model.rows import HEADER_BYTES
from memorystore_server.model.storage_pb2 import Head, Slots
from memorystore_server.store.removal import heads_oldest_first
from memorystore_server.store.store import Store
from memorystore_server.transfer.records import EXPIRED, Heading, Record, Row, Source, shown
from memorystore_server.transfer.sql import reading_sqlite

# Most conversations come whole with their head, and several are read at once.
_FIRST_SPAN = Span(0, MAX_SEQUENCE, 500, 256 << 10)
_READS_AT_ONCE = 16
_LATER_ROWS, _LATER_BYTES = 2_000, 4 << 20
_ATTEMPTS = 20


@asynccontextmanager
async def reading_store(config: Config) -> AsyncIterator[Store]:
    """Open a database without creating anything in it, or changing its journal mode."""
    options = replace(config.engine_options(), initialize_schema=False)
    with ExitStack() as resources:
        if scheme_of(config.db) == "sqlite":
            connection = resources.enter_context(reading_sqlite(path_of(config.db)))
            engine: Engine = SqliteEngine(connection, options)
        else:
            engine = engine_for(config.db, options)
        await engine.open()
        try:
            yield Store(engine, config)
        finally:
            await engine.close()


async def tenants_of(store: Store) -> list[str]:
    engine = store.engine
    return [
        tenant
        for tenant in sorted(await engine.tenants())
        if await engine.list_heads(tenant, None, after=None, newest_first=False, limit=1)
    ]


class StoreSource(Source):
    """Yields each live conversation once, as it was at one moment."""

    def __init__(self, store: Store, tenants: list[str], owner: str | None = None) -> None:
        super().__init__(f"MemoryStore, tables {store.config.table_name}_*", tenants)
        self._store = store
        self._owner = owner

    async def records(self) -> AsyncGenerator[Record, None]:
        # A temporary database, which spills to disk and so keeps memory flat.
        with closing(apsw.Connection("")) as scratch:
            scratch.execute(
                "PRAGMA journal_mode = OFF; BEGIN;"
                "CREATE TABLE keys (tenant TEXT, id TEXT, count, UNIQUE (tenant, id));"
                "CREATE TABLE log (sequence INTEGER PRIMARY KEY, data BLOB)"
            ).fetchall()
            await self._list_keys(scratch)
            listed = scratch.execute("SELECT tenant, id FROM keys ORDER BY rowid")
            while keys := [Key(str(t), str(i)) for t, i in islice(listed, _READS_AT_ONCE)]:
                for reading in await asyncio.gather(*map(self._read, keys)):
                    if whole := await self._whole(reading, scratch):
                        heading, rows = whole
                        yield heading
                        for sequence, data in rows:
                            self.done += 1
                            message = ChatMessage.FromString(data[HEADER_BYTES:])
                            yield Row(f"sequence {sequence}", message)

    async def _list_keys(self, scratch: apsw.Connection) -> None:
        """List them first, because a conversation that is written to meanwhile is listed again."""
        for tenant in self.tenants:
            async for head in heads_oldest_first(self._store, tenant, self._owner):
                count = Head.FromString(head.data).message_count
                scratch.execute("REPLACE INTO keys VALUES (?, ?, ?)", (*head.key, count))
        self.total = scratch.execute("SELECT coalesce(sum(count), 0) FROM keys").get

    async def _read(self, key: Key) -> Reading:
        return await self._store.engine.read(key, _FIRST_SPAN, slots=True)

    async def _whole(
        self, reading: Reading, scratch: apsw.Connection
    ) -> tuple[Heading, Iterable[StoredRow]] | None:
        store = self._store
        for _ in range(_ATTEMPTS):
            state = State.if_live(reading.head, store.defaults, store.clock.now())
            if reading.head and state is None:
                self.notes[EXPIRED] += 1
            if state is None or self._owner not in (None, state.owner):
                return None
            heading = _heading(state, Slots.FromString(reading.slots))
            if len(reading.rows) == state.head.message_count:
                return heading, reading.rows
            if await self._spool(state, reading.rows, scratch):
                rows: Any = scratch.execute("SELECT sequence, data FROM log ORDER BY sequence")
                return heading, rows
            reading = await self._read(state.key)
        raise SetupError(
            f"conversation {shown(heading.conversation.id)} is rewritten faster than it can be "
            "read; try again when it is quiet"
        )

    async def _spool(self, state: State, rows: list[StoredRow], scratch: apsw.Connection) -> bool:
        """Copy a long log aside, and tell whether it held still meanwhile."""
        scratch.execute("DELETE FROM log")
        last = state.head.last_sequence
        while rows:
            scratch.executemany("INSERT INTO log VALUES (?, ?)", rows)
            if (after := rows[-1][0]) >= last:
                return True
            span = Span(after, last, _LATER_ROWS, _LATER_BYTES)
            head, rows, _, _ = await self._store.engine.read(state.key, span)
            if not head or Head.FromString(head.data).epoch != state.head.epoch:
                return False
            if head.floor > after + 1:
                return False
        return False


def _heading(state: State, slots: Slots) -> Heading:
    head = state.head
    conversation = Conversation(id=state.key.id, owner=state.owner, title=head.title)
    conversation.metadata.update(head.metadata)
    if head.settings.ByteSize():
        conversation.settings.CopyFrom(head.settings)
    set_time(conversation.create_time, head.create_time)
    set_time(conversation.last_message_time, state.active_time)
    return Heading(
        state.key.tenant,
        conversation,
        slots.system_message if slots.HasField("system_message") else None,
        slots.summary if slots.HasField("summary") else None,
        head.issued_sequence + 1,
    )
