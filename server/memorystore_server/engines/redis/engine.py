"""The engine protocol on Redis. A read or a commit is one script on one conversation's keys."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Self

from memorystore_server.engines._packing import (
    digest,
    pack_head,
    pack_position,
    position_of,
    unpack_head,
)
from memorystore_server.engines._versions import is_current
from memorystore_server.engines.protocol import (
    RECEIPT_SECONDS,
    Change,
    EngineOptions,
    HeadRecord,
    Key,
    Position,
    Reading,
    Span,
    TextIndex,
)
from memorystore_server.engines.redis import scripts
from memorystore_server.engines.redis.connection import Client, Connection, Word
from memorystore_server.engines.redis.index import EXPIRY, LAST, Index, Intent, scope_of, tag_in
from memorystore_server.errors import StorageFull, StorageUnavailable, StoreError

_VERSION = 1
_PURGED_ROWS = 1000
_SETTLED_INTENTS = 100


class RedisEngine:
    """Keeps the store under keys that start with the table name. `client` may also be a URL."""

    text_index: TextIndex | None = None

    def __init__(self, client: Client | str, options: EngineOptions | None = None) -> None:
        self._options = options or EngineOptions()
        self._name = name = self._options.table_name
        self._connection = Connection(client, self._options)
        self._index = Index(self._connection, name)
        self._schema_key = f"{name}:{{{name}}}:schema"
        # Conversations that may have dead rows, each with the version that preceded the discard.
        self._discards_key = f"{name}:{{{name}}}:discards"

    @classmethod
    def from_url(cls, url: str, options: EngineOptions) -> Self:
        return cls(url, options)

    def schema(self) -> str:
        return f"SETNX {self._schema_key} {_VERSION}\n"

    async def open(self) -> None:
        async with self._connection.opening():
            found = await self._connection.call("GET", self._schema_key)
            if not is_current(int(found) if found else None, _VERSION, self._options):
                await self._connection.call("SETNX", self._schema_key, _VERSION)

    async def close(self) -> None:
        await self._connection.close()

    async def ping(self) -> None:
        await self._connection.call("EXISTS", self._schema_key)

    async def read(
        self,
        key: Key,
        span: Span | None = None,
        *,
        slots: bool = False,
        receipts: Sequence[bytes] = (),
    ) -> Reading:
        home = self._home(_tag(key))
        keys = [home, f"{home}:rows", *(f"{home}:receipt:{id_.hex()}" for id_ in receipts)]
        head, slot_data, rows, found = await self._connection.run(
            scripts.READ, keys, int(slots), *map(int, span or ())
        )
        return Reading(
            unpack_head(head) if head else None,
            [(int(row[:16]), row[16:]) for row in rows],
            slot_data or b"",
            {id_: data for id_, data in zip(receipts, found, strict=True) if data is not None},
        )

    async def commit(self, change: Change) -> bool:
        before, after, tag = change.before, change.after, _tag(change.key)
        intent = Intent.of(tag, before, after)
        if before == after:
            return (await self._apply(tag, intent, change))[0]
        if before and after and before.log == after.log and change.discarded_through:
            await self._connection.call("SADD", self._discards_key, tag + b"%d" % before.version)
        await self._index.announce(intent, change.key.tenant)
        try:
            is_applied, version = await self._apply(tag, intent, change)
        except StorageFull:
            await self._index.settle(intent, before.version if before else 0)
            raise
        # The outcome stands whether or not this works; a sweep would make up for it.
        with suppress(StoreError):
            await self._index.settle(intent, version)
        return is_applied

    async def _apply(self, tag: bytes, intent: Intent, change: Change) -> tuple[bool, int]:
        home = self._home(tag)
        keys = [home, f"{home}:rows", f"{home}:attempt:{intent.attempt.hex()}"]
        keys += [f"{home}:receipt:{receipt.id.hex()}" for receipt in change.receipts]
        outcome, version = await self._connection.run(scripts.COMMIT, keys, *_arguments(change))
        if outcome == b"fenced":
            raise StorageUnavailable("the write took too long")
        return outcome == b"applied", int(version or 0)

    async def versions(self, keys: Sequence[Key]) -> dict[Key, int]:
        found = await self._fields("version", map(_tag, keys))
        return {key: int(version) for key, version in zip(keys, found, strict=True) if version}

    async def tenants(self) -> list[str]:
        return await self._index.tenants()

    async def list_heads(
        self,
        tenant: str,
        owner: str | None,
        *,
        after: Position | None,
        newest_first: bool,
        limit: int,
    ) -> list[HeadRecord]:
        scope = scope_of(tenant, owner or None)
        # The entries of a place sort after the place itself, and before the place with LAST.
        start, end, past = (LAST, bytes(24), b"") if newest_first else (bytes(24), LAST, LAST)
        if after:
            start = pack_position(after)
        found: dict[Key, HeadRecord] = {}
        while len(found) < limit and start != end:
            entries = await self._index.between(scope + start + past, scope + end, limit + 1)
            reached = entries[-1][16:40] if len(entries) > limit else end
            # A head counts where it is now. If that is further on, a later round meets it.
            for head in await self._heads(entries):
                place = position_of(head)
                is_here = reached <= place < start if newest_first else start < place <= reached
                if is_here and owner in (None, head.owner):
                    found.setdefault(head.key, head)
            start = reached
        return sorted(found.values(), key=position_of, reverse=newest_first)[:limit]

    async def expired(self, now: int, limit: int) -> list[HeadRecord]:
        start, end = EXPIRY, EXPIRY + now.to_bytes(8) + LAST
        found: dict[Key, HeadRecord] = {}
        while len(found) < limit and (entries := await self._index.between(start, end, limit)):
            found |= {h.key: h for h in await self._heads(entries) if 0 < h.expire_time <= now}
            start = entries[-1]
        return list(found.values())[:limit]

    async def purge(self) -> bool:
        for note in await self._connection.call("SMEMBERS", self._discards_key):
            home = self._home(note[:16])
            keys = [home, f"{home}:rows"]
            removed, version = await self._connection.run(scripts.PURGE, keys, _PURGED_ROWS)
            if removed:
                return True
            # While the version stands, the commit that left the note may be on its way.
            if version != note[16:]:
                await self._connection.call("SREM", self._discards_key, note)
        return False

    async def drop_receipts(self, before: int) -> bool:
        """Receipts expire by themselves, so this sweeps up after writers that crashed."""
        intents = await self._index.abandoned(_SETTLED_INTENTS)
        for intent in intents:
            home = self._home(tag_in(intent.old[0]))
            keys = [home, f"{home}:attempt:{intent.attempt.hex()}"]
            version = await self._connection.run(scripts.FENCE, keys)
            await self._index.settle(intent, int(version or 0))
        return len(intents) == _SETTLED_INTENTS

    async def scrub(self) -> None:
        """Redis drops removed data from its files when it next rewrites them."""

    def _home(self, tag: bytes) -> str:
        return f"{self._name}:{{{tag.hex()}}}"

    async def _heads(self, entries: list[bytes]) -> list[HeadRecord]:
        packed = await self._fields("head", set(map(tag_in, entries)))
        return [unpack_head(head) for head in packed if head]

    async def _fields(self, field: str, tags: Iterable[bytes]) -> list[bytes | None]:
        calls = (self._connection.call("HGET", self._home(tag), field) for tag in tags)
        return list(await asyncio.gather(*calls))


def _tag(key: Key) -> bytes:
    return digest(*key)[:16]


def _arguments(change: Change) -> list[Word]:
    """Return a change in the order in which the script COMMIT takes it."""
    before, after = change.before, change.after
    words: list[Word] = [before.version if before else "", after.version if after else ""]
    words.append(RECEIPT_SECONDS + 60)
    if after and after != before:
        words += after.floor, pack_head(after), int(not before or before.log != after.log)
        words += (0,) if change.slots is None else (1, change.slots)
        erased = [*change.erased, *((sequence, sequence) for sequence, _ in change.edited)]
        words += len(erased), *(bound for each in erased for bound in each)
        rows = [*change.edited, *change.added]
        words += len(rows), *(b"%016d%b" % row for row in rows)
    return words + [receipt.data for receipt in change.receipts]
