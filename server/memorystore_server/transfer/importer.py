"""An import: checks a source's records, and writes them many conversations at a time."""

import asyncio
import random
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

from memorystore.v1.conversation_pb2 import OVERFLOW_SUMMARIZE, Settings
from memorystore.v1.message_pb2 import ROLE_SYSTEM
from memorystore_server.config import Config
from memorystore_server.engines.protocol import MAX_SEQUENCE
from memorystore_server.errors import Reason, SetupError, StoreError, invalid
from memorystore_server.model import validation
from memorystore_server.model.access import Caller
from memorystore_server.model.admission import admit
from memorystore_server.model.clock import set_time
from memorystore_server.model.rows import Entry
from memorystore_server.store.store import Store
from memorystore_server.transfer.chunks import Arrival, Chunk, digest_after
from memorystore_server.transfer.records import EXPIRED, Heading, OnProgress, Row, Skip, Source

# What is held in memory and then committed. A server beside the import waits for one such group.
_GROUP_MESSAGES, _GROUP_BYTES, _GROUP_CHUNKS = 2_000, 2 << 20, 250
_LAST_SEQUENCE = MAX_SEQUENCE // 2  # Leaves room to append.
_FAILURES = Reason.STORAGE_UNAVAILABLE, Reason.STORAGE_FULL


@dataclass(frozen=True)
class Options:
    # Replaces the source's one tenant.
    tenant: str | None = None
    # For conversations that have none.
    owner: str = ""
    keep_expiry: bool = False
    dry_run: bool = False


@dataclass
class Imported:
    # Those that were created or changed.
    conversations: int = 0
    messages: int = 0
    present_conversations: int = 0
    skipped_rows: int = 0
    skipped_conversations: int = 0


class Importer:
    def __init__(
        self, store: Store, source: Source, options: Options, on_skip: Callable[[Skip], None]
    ) -> None:
        self._store = store
        self._source = source
        self._options = options
        self._on_skip = on_skip
        self._imported = Imported()
        self._stamp = random.SystemRandom().getrandbits(32)
        self._source_tenant = source.tenants[0] if source.tenants else None
        # The conversation being read, unless it was refused, and the chunks that wait.
        self._chunk: Chunk | None = None
        self._group: list[Chunk] = []
        self._group_messages = self._group_bytes = 0

    async def run(self, on_progress: OnProgress) -> Imported:
        source = self._source
        async with aclosing(source.records()) as records:
            async for record in records:
                if isinstance(record, Row):
                    self._take(record)
                elif isinstance(record, Heading):
                    self._end_conversation()
                    self._begin_conversation(record)
                else:
                    self._skip_row(record)
                if (
                    self._group_messages >= _GROUP_MESSAGES
                    or self._group_bytes >= _GROUP_BYTES
                    or len(self._group) >= _GROUP_CHUNKS
                ):
                    await self._write_group()
                    on_progress(source.done, source.total)
        self._end_conversation()
        await self._write_group()
        return self._imported

    def _begin_conversation(self, heading: Heading) -> None:
        conversation, options, store = heading.conversation, self._options, self._store
        conversation.owner = conversation.owner or options.owner
        self._source_tenant = self._source_tenant or heading.tenant
        try:
            if options.tenant and heading.tenant != self._source_tenant:
                raise invalid("it is a second tenant's, and --tenant would merge the two")
            key = Caller(options.tenant or heading.tenant).key(conversation.id, "the id")
            _check_heading(heading, store.config)
        except StoreError as error:
            self._skip_conversation(conversation.id, error)
            return
        # Taken here, in the source's order, so that listings keep that order.
        active_time = now = store.clock.tick()
        if options.keep_expiry and conversation.HasField("last_message_time"):
            active_time = max(1, min(now, conversation.last_message_time.ToMicroseconds()))
            if 0 < store.defaults.overridden_by(conversation.settings).ttl <= now - active_time:
                self._source.notes[EXPIRED] += 1
                return
        data = conversation.SerializeToString(deterministic=True) + b"%d" % heading.next_sequence
        if heading.summary:
            data += heading.summary.SerializeToString()
        self._group_bytes += len(data)
        self._chunk = Chunk(Arrival(key, heading, digest_after(b"", data), active_time))
        if system_message := heading.system_message:
            heading.system_message = None
            self._take(Row("the system message", system_message))

    def _take(self, row: Row) -> None:
        if (chunk := self._chunk) is None:
            return
        try:
            self._add(row, chunk)
        except StoreError as error:
            self._skip_row(Skip(chunk.arrival.key.id, row.place, str(error)))

    def _add(self, row: Row, chunk: Chunk) -> None:
        _, message, time, native = row
        arrival, config = chunk.arrival, self._store.config
        heading = arrival.heading
        data = message.SerializeToString(deterministic=True)
        if (size := len(data) + (len(native[1]) if native else 0)) > config.max_write_bytes:
            # Parts that were filled in from `native` double what a write may carry.
            validation.check_write_size("the message", size // 2, config)
        sequence = message.sequence or arrival.last_sequence + 1
        incoming = admit(message, config)
        if native:
            message.native.format, message.native.json = native
        if time is None:
            time = arrival.active_time
        elif not arrival.last_sequence and not heading.conversation.HasField("create_time"):
            set_time(heading.conversation.create_time, time)
        if message.role == ROLE_SYSTEM:
            heading.system_message = incoming.placed(0, time)
            arrival.heading_digest = digest_after(arrival.heading_digest, data)
            self._group_bytes += size
            return
        if not arrival.last_sequence < sequence <= _LAST_SEQUENCE:
            raise invalid(f"sequence must rise with each message, up to {_LAST_SEQUENCE}")
        body = incoming.placed(sequence, time).SerializeToString()
        chunk.entries.append(
            Entry(sequence, incoming.flags, incoming.tokens, self._stamp, arrival.active_time, body)
        )
        chunk.digests.append(digest_after(chunk.digests[-1], data))
        arrival.last_sequence = sequence
        if heading.summary and sequence <= heading.summary.through_sequence:
            arrival.summarized_count += 1
        self._group_messages += 1
        self._group_bytes += len(body)

    def _end_conversation(self) -> None:
        if self._chunk:
            self._chunk.is_last = True
            self._group.append(self._chunk)
            self._chunk = None

    async def _write_group(self) -> None:
        if self._chunk and self._chunk.entries:
            self._group.append(self._chunk)
            self._chunk = self._chunk.following()
        chunks = [chunk for chunk in self._group if not chunk.arrival.is_refused]
        self._group, self._group_messages, self._group_bytes = [], 0, 0
        submit, dry_run = self._store.writer.submit, self._options.dry_run
        writes = [submit(c.arrival.key, c.rehearse if dry_run else c.write) for c in chunks]
        outcomes = await asyncio.gather(*writes, return_exceptions=True)
        for chunk, outcome in zip(chunks, outcomes, strict=True):
            self._count(chunk, outcome)

    def _count(self, chunk: Chunk, outcome: int | BaseException | None) -> None:
        arrival, imported = chunk.arrival, self._imported
        if isinstance(outcome, StoreError):
            if outcome.reason in _FAILURES:
                cause = str(outcome).partition(";")[0]
                raise SetupError(f"{cause}; once that is mended, run the import again to go on")
            arrival.is_refused = True
            self._skip_conversation(arrival.key.id, outcome)
        elif isinstance(outcome, BaseException):
            raise outcome
        elif outcome is not None:
            imported.conversations += not arrival.is_changed
            imported.messages += outcome
            arrival.is_changed = True
        elif chunk.is_last and not arrival.is_changed:
            imported.present_conversations += 1

    def _skip_row(self, skip: Skip) -> None:
        self._imported.skipped_rows += 1
        self._on_skip(skip)

    def _skip_conversation(self, conversation_id: str, error: StoreError) -> None:
        self._imported.skipped_conversations += 1
        self._on_skip(Skip(conversation_id, "", str(error)))


def _check_heading(heading: Heading, config: Config) -> None:
    conversation, summary = heading.conversation, heading.summary
    if config.require_owner and not conversation.owner:
        raise invalid("it has no owner; name one with --owner")
    validation.check_length("tenant", heading.tenant)
    validation.check_length("owner", conversation.owner)
    validation.check_length("title", conversation.title, validation.MAX_TITLE_BYTES)
    validation.check_metadata("metadata", conversation.metadata, config)
    validation.check_time("create_time", conversation.create_time)
    validation.check_time("last_message_time", conversation.last_message_time)
    settings = Settings()
    settings.CopyFrom(conversation.settings)
    if settings.overflow == OVERFLOW_SUMMARIZE:
        settings.ClearField("overflow")  # The server needs a model for it; an import does not.
    validation.check_settings(settings, config)
    if not 0 <= heading.next_sequence <= _LAST_SEQUENCE:
        raise invalid(f"next_sequence must lie between 1 and {_LAST_SEQUENCE}")
    if heading.system_message and heading.system_message.role != ROLE_SYSTEM:
        raise invalid("system_message must have ROLE_SYSTEM")
    if summary:
        validation.check_write_size("the summary", summary.ByteSize(), config)
        validation.check_time("summary.create_time", summary.create_time)
        if not (summary.text.strip() and 1 <= summary.through_sequence <= _LAST_SEQUENCE):
            raise invalid("a summary needs its text and its through_sequence")
