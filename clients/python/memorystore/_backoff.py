"""How long to wait between the attempts of a call."""

import math
import random

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
# An attempt that is cut off by the deadline has an unknown outcome, which is worse than a refusal.
# So a refused call is repeated only if this many seconds would be left after the server's delay.
_LEAST_TIME_TO_RETRY = 0.1


def fits(delay: float, time_left: float) -> bool:
    """Return whether a call has the time to wait for the server's delay and to try again."""
    return delay + _LEAST_TIME_TO_RETRY <= time_left


class Backoff:
    """Pauses in seconds that grow exponentially, with jitter so that clients retry out of step."""

    def __init__(self) -> None:
        self._ceiling = _FIRST_PAUSE

    def after_outage(self) -> float:
        pause = random.uniform(self._ceiling / 2, self._ceiling)
        self._ceiling = min(2 * self._ceiling, _LONGEST_PAUSE)
        return pause

    def after_refusal(self, delay: float, time_left: float = math.inf) -> float:
        """Return the server's delay and some more, but at most half of the time that it leaves."""
        extra = self.after_outage() + random.uniform(0, delay / 2)
        return delay + min(extra, (time_left - delay) / 2)
