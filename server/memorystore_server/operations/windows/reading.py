"""GetWindow: reads the newest rows of a log, and no more of them than the window needs."""

import asyncio

from memorystore.v1 import memory_store_pb2 as api
from memorystore.v1.window_pb2 import ContextWindow, WindowOptions
from memorystore_server.engines.protocol import MAX_SEQUENCE, Key, Row, Span
from memorystore_server.model.access import Caller
from memorystore_server.model.head import Head, describe
from memorystore_server.model.rows import size_of
from memorystore_server.operations.windows.budget import UNLIMITED, Budget, check_options
from memorystore_server.operations.windows.selection import Selection
from memorystore_server.store.log_reader import LogReader, Stale
from memorystore_server.store.store import Store

# The first read fetches this many rows if the budget does not limit the number of messages.
_FIRST_ROWS = 64
# If it does, the first read fetches that number, up to this.
_MOST_FIRST_ROWS = 256
# The first read grows up to this size if the log keeps changing under the later ones.
_MOST_FIRST_BYTES = 1 << 30
# A window of more rows or bytes is put together on a thread, so as not to block the event loop.
_INLINE_ROWS = 512
_INLINE_BYTES = 1 << 20
# The most bytes in each read after the first.
_PAGE_BYTES = 8 << 20


async def get_window(
    store: Store, caller: Caller, request: api.GetWindowRequest
) -> api.GetWindowResponse:
    key, options = caller.key(request.conversation_id), request.window_options
    check_options(options)
    response = api.GetWindowResponse()
    await read_window(store, caller, key, options, response)
    return response


async def read_window(
    store: Store,
    caller: Caller,
    key: Key,
    options: WindowOptions,
    response: api.GetWindowResponse | api.AppendMessagesResponse,
) -> None:
    """Fill in a response's window and conversation, both as they were at the same moment."""
    budget = Budget.of(options, store.defaults.capacity)
    limit = _FIRST_ROWS if budget.messages == UNLIMITED else min(budget.messages, _MOST_FIRST_ROWS)
    max_bytes = budget.bytes + 1
    while True:
        span = Span(0, MAX_SEQUENCE, limit, max_bytes, newest_first=True)
        record, rows, slots, _ = await store.engine.read(key, span if limit else None, slots=True)
        head = store.visible_head(caller, record)
        if head and head.policy.capacity != store.defaults.capacity:
            budget = Budget.of(options, head.policy.capacity)
        selection = Selection(head, slots, options, budget)
        try:
            is_filled = await _fill(store, head, selection, rows, response.window)
            if not is_filled and head and len(rows) < limit:
                # The read stopped at its byte limit. Old media may make up most of those bytes, and
                # there can be far more of it than memory holds. So read on in pages, and keep
                # of each page only what the window can use.
                log = LogReader(store.engine, head)
                while not is_filled:
                    span = _page_before(span, rows)
                    rows = await log.read(span)
                    is_filled = await _fill(store, head, selection, rows, response.window)
        except Stale:
            max_bytes = min(2 * max_bytes, _MOST_FIRST_BYTES)
            continue
        if is_filled:
            describe(response.conversation, key, head, store.defaults)
            return
        # The rows were too few. The next read fetches all of them again, and more. Adding to an
        # earlier read fails after each trim or rewrite, so a busy writer could starve it. For the
        # same reason, the first read grows above whenever a later one has failed.
        limit = min(limit * 4, budget.messages) if limit < budget.messages else limit * 2


def _page_before(span: Span, rows: list[Row]) -> Span:
    """Return the span to read after one that gave `rows`. Small pages grow, to keep reads few."""
    oldest_read, _ = rows[-1]
    limit = span.limit * 2 if len(rows) == span.limit else span.limit
    return Span(0, oldest_read - 1, limit, min(2 * span.max_bytes, _PAGE_BYTES), newest_first=True)


async def _fill(
    store: Store, head: Head | None, selection: Selection, rows: list[Row], window: ContextWindow
) -> bool:
    """Give the selection more rows, and fill in the window unless it needs still older ones."""
    selection.is_large |= len(rows) > _INLINE_ROWS or size_of(rows) > _INLINE_BYTES
    if selection.is_large:
        await asyncio.to_thread(selection.add_older, rows)
    else:
        selection.add_older(rows)
    if head and (sequence := selection.unread_turn_start()):
        selection.set_opener(await LogReader(store.engine, head).get(sequence))
    elif head and rows and selection.has_enough_turns():
        log, (oldest_read, _) = LogReader(store.engine, head), rows[-1]
        if await log.has_turn_start(head.data.summary_through, oldest_read - 1):
            selection.look_no_further()
    if selection.is_large:
        return await asyncio.to_thread(selection.fill, window)
    return selection.fill(window)
