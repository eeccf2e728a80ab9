"""Where a window starts. A cut is the index of the first entry that it keeps."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby, pairwise

from memorystore.v1.window_pb2 import (
    REASONING_FILTER_NEWEST_TURN,
    REASONING_FILTER_NONE,
    ContextWindow,
    WindowOptions,
)
from memorystore_server import formats
from memorystore_server.engines.protocol import Row
from memorystore_server.model.admission import tokens_of
from memorystore_server.model.head import State
from memorystore_server.model.rows import (
    HAS_CALLS,
    HAS_REASONING,
    HAS_RESULTS,
    IS_ASSISTANT,
    STARTS_TURN,
    Entry,
    entries_of,
)
from memorystore_server.model.storage_pb2 import Head, Slots
from memorystore_server.operations.windows.budget import Budget
from memorystore_server.operations.windows.repair import repair

_NO_HEAD = Head()
_LONGEST_RESPONSE = 64


class Selection:
    """Chooses a window from the newest rows of a log, which come newest first."""

    def __init__(
        self,
        state: State | None,
        rows: list[Row],
        slots: bytes,
        options: WindowOptions,
        budget: Budget,
    ) -> None:
        self._head = head = state.head if state else _NO_HEAD
        self._options = options
        self._budget = budget
        self._slots = Slots.FromString(slots if state else b"")
        if options.omit_system_message:
            self._slots.ClearField("system_message")
            self._slots.system_tokens = 0
        self._total = head.message_count - head.summarized_count
        self._entries = entries = entries_of(reversed(rows[: self._total]))
        self._is_whole_log = len(entries) == self._total
        # The newest turn's user message, if the rows do not reach back to it.
        self._opener: Entry | None = None
        if options.reasoning in (REASONING_FILTER_NONE, REASONING_FILTER_NEWEST_TURN):
            self._entries = [self._filtered(entry) for entry in entries]

    def unread_turn_start(self) -> int:
        start = self._head.turn_start
        if self._entries and self._head.summary_through < start < self._entries[0].sequence:
            return start
        return 0

    def set_opener(self, entry: Entry | None) -> None:
        self._opener = entry and self._filtered(entry)

    def has_spent_its_turns(self) -> bool:
        """Tell whether older rows can belong to the window only if none of them starts a turn."""
        if self._is_whole_log or self._budget.turns > len(self._entries):
            return False
        return sum(entry.flags & STARTS_TURN for entry in self._entries) == self._budget.turns

    def look_no_further(self) -> None:
        messages = min(self._budget.messages, len(self._entries))
        self._budget = self._budget._replace(messages=messages)

    def fill(self, window: ContextWindow) -> bool:
        """Fill in the window, or return False if older rows are needed to choose it."""
        entries, budget = self._entries, self._budget
        if not budget.messages or not self._total:
            self._assemble(window, [])
            window.over_budget = not budget.holds(window)
            return True

        first = self._first_that_fits([])
        if not first and not self._is_whole_log and len(entries) < budget.messages:
            return False
        cuts = [at for at in range(first, len(entries)) if entries[at].flags & STARTS_TURN]
        if not first and self._is_whole_log:
            cuts.insert(0, 0)
        if cuts and self._fill_largest(window, [], cuts):
            return True
        return self._fill_from_newest_turn(window)

    def _fill_from_newest_turn(self, window: ContextWindow) -> bool:
        """The newest turn does not fit: keep its user message and its newest steps."""
        entries = self._entries
        opener, start = [self._opener] if self._opener else [], 0
        for at, entry in enumerate(entries):
            if entry.sequence == self._head.turn_start:
                opener, start = [entry], at + 1
        is_whole_turn = start > 0 or self._is_whole_log
        cuts = _step_starts(entries, start, is_whole_turn)
        if not cuts and not is_whole_turn:
            return False
        first = max(start, self._first_that_fits(opener))
        if not first and not is_whole_turn and entries[0].flags & IS_ASSISTANT:
            return False  # Only the row before it tells whether a step starts there.
        if not cuts:  # The model has not answered yet.
            cuts = list(range(start, len(entries))) or [start]
        fitting = [cut for cut in cuts if cut >= first]
        holds = self._fill_largest(window, opener, fitting or cuts[-1:])
        window.over_budget = not (holds and fitting)
        return True

    def _first_that_fits(self, opener: Sequence[Entry]) -> int:
        messages, turns, tokens, size = self._budget
        tokens -= self._slots.system_tokens + self._slots.summary_tokens
        for entry in opener:
            messages, tokens, size = messages - 1, tokens - entry.tokens, size - len(entry.body)
        entries = self._entries
        oldest = max(0, len(entries) - messages)
        for at in range(len(entries) - 1, oldest - 1, -1):
            _, flags, cost, _, _, body = entries[at]
            tokens -= cost
            size -= len(body)
            turns -= flags & STARTS_TURN
            if tokens < 0 or size < 0 or turns < 0:
                return at + 1
        return oldest

    def _fill_largest(self, window: ContextWindow, opener: list[Entry], cuts: list[int]) -> bool:
        """Fill in the largest window that still fits once it is repaired and rendered."""

        def fits(cut: int) -> bool:
            self._assemble(window, opener + self._entries[cut:])
            return self._budget.holds(window)

        if fits(self._anchored(cuts)):
            return True
        return fits(self._anchored(cuts[bisect_left(cuts, True, hi=len(cuts) - 1, key=fits) :]))

    def _anchored(self, cuts: list[int]) -> int:
        """Return the first cut at or after the next multiple of the stride."""
        stride, entries = self._options.stride, self._entries
        if not stride or len(cuts) == 1 or (cuts[0] == 0 and self._is_whole_log):
            return cuts[0]
        anchor = entries[cuts[0]].sequence
        anchor += -(anchor - 1) % stride
        return next((cut for cut in cuts if entries[cut].sequence >= anchor), cuts[0])

    def _assemble(self, window: ContextWindow, entries: list[Entry]) -> None:
        slots = self._slots
        window.Clear()
        if slots.HasField("system_message"):
            window.system_message.CopyFrom(slots.system_message)
        if slots.HasField("summary"):
            window.summary.CopyFrom(slots.summary)
        tokens, count = repair(entries, window)
        window.token_count = slots.system_tokens + slots.summary_tokens + tokens
        window.omitted_count = self._total - count
        if format := self._options.format:
            emptied = [entry.sequence for entry in entries if not entry.body]
            formats.render_window(format, window, emptied)

    def _filtered(self, entry: Entry) -> Entry:
        """Apply the reasoning filter. An entry of which nothing is left has no body."""
        filter = self._options.reasoning
        if entry.flags & HAS_REASONING and (
            filter == REASONING_FILTER_NONE
            or (filter == REASONING_FILTER_NEWEST_TURN and entry.sequence < self._head.turn_start)
        ):
            message = formats.without_reasoning(entry.message())
            if message is None:
                return entry._replace(tokens=0, body=b"")
            return entry._replace(tokens=tokens_of(message), body=message.SerializeToString())
        return entry


def _step_starts(entries: list[Entry], start: int, knows_what_precedes: bool) -> list[int]:
    """Return where each model response begins.

    Assistant messages in a row are one response, unless they are all plain or more than any model
    writes at once: a conversation among agents alone would otherwise be a single step without end.
    """
    starts = []
    indexes = range(start, len(entries))
    for is_response, group in groupby(indexes, lambda at: entries[at].flags & IS_ASSISTANT):
        if is_response:
            run = list(group)
            if any(entries[at].flags & (HAS_CALLS | HAS_REASONING | HAS_RESULTS) for at in run):
                run[1:] = _cuts_within(entries, run) if len(run) > _LONGEST_RESPONSE else []
            starts += run if knows_what_precedes or run[0] > 0 else run[1:]
    return starts


def _cuts_within(entries: list[Entry], run: list[int]) -> list[int]:
    """Return the places after a finished text, where no call is parted from what it needs."""
    is_answered = run[-1] + 1 < len(entries) and entries[run[-1] + 1].flags & HAS_RESULTS
    cuts = []
    for before, at in pairwise(run):
        if is_answered and entries[before].flags & HAS_CALLS:
            break
        last_parts = entries[before].message().parts[-1:]
        if any(part.HasField("text") for part in last_parts) and not entries[at].flags & HAS_CALLS:
            cuts.append(at)
    return cuts
