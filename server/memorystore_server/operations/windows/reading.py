"""Reads no more of a log than its window needs."""

import asyncio

from memorystore.v1 import memory_store_pb2 as api
from memorystore.v1.window_pb2 import WindowOptions
from memorystore_server.engines.protocol import MAX_SEQUENCE, Key, Span
from memorystore_server.model.access import Caller
from memorystore_server.model.head import describe
from memorystore_server.operations.windows.budget import UNLIMITED, Budget, check_options
from memorystore_server.operations.windows.selection import Selection
from memorystore_server.store.log_reader import Stale, StoredLog
from memorystore_server.store.store import Store

_FIRST_ROWS = 64  # When no count of messages bounds the window.
_MOST_FIRST_ROWS = 256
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
    """Fill in a response's window and conversation, from one state."""
    budget = Budget.of(options, store.defaults.capacity)
    limit = _FIRST_ROWS if budget.messages == UNLIMITED else min(budget.messages, _MOST_FIRST_ROWS)
    max_bytes = budget.bytes + 1
    while True:
        # Each larger read starts from the newest row again: then no writer can keep it from ending.
        span = Span(0, MAX_SEQUENCE, limit, max_bytes, newest_first=True)
        head, rows, slots, _ = await store.engine.read(key, span if limit else None, slots=True)
        state = store.visible(caller, head)
        if state and state.policy.capacity != store.defaults.capacity:
            budget = Budget.of(options, state.policy.capacity)
        selection = Selection(state, rows, slots, options, budget)
        try:
            if state and (sequence := selection.unread_turn_start()):
                selection.set_opener(await StoredLog(store.engine, state).get(sequence))
            elif state and rows and selection.has_spent_its_turns():
                older = StoredLog(store.engine, state)
                if await older.has_turn_start(state.head.summary_through, rows[-1][0] - 1):
                    selection.look_no_further()
        except Stale:
            continue
        if len(rows) <= _INLINE_ROWS:
            is_filled = selection.fill(response.window)
        else:
            is_filled = await asyncio.to_thread(selection.fill, response.window)
        if is_filled:
            describe(response.conversation, key, state, store.defaults)
            return
        if len(rows) < limit:
            max_bytes = 2 * max(max_bytes, sum(len(data) for _, data in rows))
        else:
            limit = min(limit * 4, budget.messages) if limit < budget.messages else limit * 2
