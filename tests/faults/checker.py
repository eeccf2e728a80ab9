"""Holds what clients saw against the model: each conversation is one append-only log.

Every text is unique, so the final log tells where each write took effect. `began` and `ended` are
ticks of one counter that all clients share.
"""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

from tests.faults.state_model import StateRead, Take, state_violations


@dataclass(frozen=True)
class State:
    etag: str
    last_sequence: int


@dataclass(frozen=True)
class Append:
    began: int
    ended: int
    texts: list[str]
    expected: State | None
    # Empty if it was refused for its etag.
    sequences: list[int]

    @property
    def reached(self):
        return max(self.sequences, default=0)


@dataclass(frozen=True)
class Read:
    began: int
    ended: int
    after: int
    messages: list[tuple[int, str]]
    reached: int


def violations(history, log):
    """Return an example of each kind of violation. `log` is the final (sequence, text) pairs."""
    appends = [event for event in history if isinstance(event, Append)]
    reads = [event for event in history if isinstance(event, Read)]
    return dict(
        [
            *_check_contents(appends, log),
            *_check_reads(reads, log),
            *_check_real_time(history),
            *_check_etags(appends, [event for event in history if isinstance(event, Take)]),
            *state_violations(history, log),
        ]
    )


def _check_contents(appends, log):
    copies, stored = Counter(text for _, text in log), dict(log)
    if [sequence for sequence, _ in log] != list(range(1, len(log) + 1)):
        yield "gap", log
    acknowledged = set()
    for append in (append for append in appends if append.sequences):
        acknowledged.update(append.texts)
        first = append.sequences[0]
        if not all(copies[text] for text in append.texts):
            yield "lost", append
        elif any(copies[text] > 1 for text in append.texts):
            yield "repeated", append
        elif [stored.get(sequence) for sequence in append.sequences] != append.texts:
            yield "misplaced", append
        elif append.sequences != list(range(first, first + len(append.texts))):
            yield "interleaved", append
    for text in copies.keys() - acknowledged:
        yield "refused but stored", text


def _check_reads(reads, log):
    for read in reads:
        if read.messages != log[read.after : read.reached] or read.reached > len(log):
            yield "wrong read", read


def _check_real_time(history):
    """What any call had seen or written before another began, that one must come after."""
    by_end = sorted(history, key=lambda event: event.ended)
    ends = [event.ended for event in by_end]
    reached = [0, *accumulate((event.reached for event in by_end), max)]
    for event in history:
        known = reached[bisect_left(ends, event.began)]
        if isinstance(event, Read | StateRead) and event.reached < known:
            yield "stale read", (event, known)
        if isinstance(event, Append) and event.sequences and event.sequences[0] <= known:
            yield "out of order", (event, known)


def _check_etags(appends, takes):
    writer_of = {sequence: append for append in appends for sequence in append.sequences}
    winners = {}
    for append in (append for append in appends if append.expected):
        place = append.expected.last_sequence + 1
        if not append.sequences:
            # A take changes the etag too.
            rivals = [t for t in takes if t.has_won and t.seen.reached == place - 1]
            rivals += [writer_of[place]] if place in writer_of else []
            if all(rival.began > append.ended for rival in rivals):
                yield "refused without a rival", append
        elif winners.setdefault(append.expected.etag, append) is not append:
            yield "two winners", (winners[append.expected.etag], append)
        elif append.sequences[0] != place:
            yield "won with an old etag", append
