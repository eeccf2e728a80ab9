"""GetWindow: reads the newest rows of a log, and no more of them than the window needs."""

import asyncio

from memorystore.v1 import memory_store_pb2 as api
from memorystore.v1.window_pb2 import WindowOptions
from memorystore_server.engines.protocol import MAX_SEQUENCE, Key, Span
from memorystore_server.model.access import Caller
from memorystore_server.model.head import describe
from memorystore_server.model.rows import size_of
from memorystore_server.operations.windows.budget import UNLIMITED, Budget, check_options
from memorystore_server.operations.windows.selection import Selection
from memorystore_server.store.log_reader import LogReader, Stale
from memorystore_server.store.store import Store

# The first read fetches this many rows if the budget does not limit the number of messages.
_FIRST_ROWS = 64
# If it does, the first read fetches that number, up to this.
_MOST_FIRST_ROWS = 256
# A window of more rows is put together on a thread, so as not to block the event loop.
_INLINE_ROWS = 512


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
        # If the rows were too few, the next read fetches all of them again, and more. Adding to an
        # earlier read would fail after each trim or rewrite, so a busy writer could starve it.
        span = Span(0, MAX_SEQUENCE, limit, max_bytes, newest_first=True)
        record, rows, slots, _ = await store.engine.read(key, span if limit else None, slots=True)
        head = store.visible_head(caller, record)
        if head and head.policy.capacity != store.defaults.capacity:
            budget = Budget.of(options, head.policy.capacity)
        selection = Selection(head, rows, slots, options, budget)
        try:
            if head and (sequence := selection.unread_turn_start()):
                selection.set_opener(await LogReader(store.engine, head).get(sequence))
            elif head and rows and selection.has_enough_turns():
                log, (oldest_read, _) = LogReader(store.engine, head), rows[-1]
                if await log.has_turn_start(head.data.summary_through, oldest_read - 1):
                    selection.look_no_further()
        except Stale:
            continue
        if len(rows) <= _INLINE_ROWS:
            is_filled = selection.fill(response.window)
        else:
            is_filled = await asyncio.to_thread(selection.fill, response.window)
        if is_filled:
            describe(response.conversation, key, head, store.defaults)
            return
        if len(rows) < limit:  # The read stopped at its byte limit, and not at its row limit.
            max_bytes = 2 * max(max_bytes, size_of(rows))
        else:
            limit = min(limit * 4, budget.messages) if limit < budget.messages else limit * 2
