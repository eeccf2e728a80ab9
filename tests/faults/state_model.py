"""The model of state that the checker holds clients' histories against.

Each append stores its last text under one key, in the same commit. So after any crash, the key must
hold the newest message's text, and whoever reads it must see the two agree. Clients also try to
take the key: to remove it at the version that they read, which only one of them may achieve.
"""

from dataclasses import dataclass

KEY = "newest"


@dataclass(frozen=True)
class StateRead:
    began: int
    ended: int
    # The conversation's last sequence, and the key's text and version, or None if it was absent.
    reached: int
    text: str | None
    version: str | None


@dataclass(frozen=True)
class Take:
    began: int
    ended: int
    seen: StateRead
    has_won: bool

    @property
    def reached(self):
        return self.seen.reached


def state_violations(history, log):
    reads = [event for event in history if isinstance(event, StateRead)]
    wins = [event for event in history if isinstance(event, Take) and event.has_won]
    stored, winners, texts = dict(log), {}, {}
    for take in wins:
        if winners.setdefault(take.seen.reached, take) is not take:
            yield "two takers", (winners[take.seen.reached], take)
    for read in reads:
        taken = winners.get(read.reached)
        if read.text is None:
            if read.reached and not (taken and taken.began < read.ended):
                yield "state lost", read
        elif read.text != stored.get(read.reached):
            yield "state apart from its messages", read
        elif taken and taken.ended < read.began:
            yield "taken state came back", (taken, read)
        elif texts.setdefault(read.version, read.text) != read.text:
            yield "version recurred", read
