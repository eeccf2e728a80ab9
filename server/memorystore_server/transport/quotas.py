"""The optional quotas of each tenant and each end user: calls a second, and open streams."""

import time
from collections import OrderedDict
from collections.abc import Hashable

from memorystore_server.config import Config
from memorystore_server.errors import Overloaded
from memorystore_server.model.access import Caller
from memorystore_server.store.allowance import Allowance

# Nothing says when one of a caller's streams will end, so this is only a sensible pause.
_STREAM_RETRY_SECONDS = 1.0


class Rate:
    """A token bucket for each key, which holds one second's calls and refills evenly.

    A bucket is stored as the time at which it will be full again. Full buckets are forgotten, so
    memory follows the callers of the last second, and not all that were ever seen.
    """

    def __init__(self, per_second: int) -> None:
        self._interval = 1 / per_second
        self._full_at: OrderedDict[Hashable, float] = OrderedDict()

    def seconds_to_wait(self, key: Hashable, now: float) -> float:
        """Return how long it takes until the bucket has a token; 0 if it has one now."""
        refill_seconds = self._full_at.get(key, now) - now
        # The rounding keeps the sum of many intervals from costing the last token.
        return max(0.0, round(refill_seconds + self._interval - 1, 6))

    def spend(self, key: Hashable, now: float) -> None:
        full_at = self._full_at
        full_at[key] = max(full_at.pop(key, now), now) + self._interval
        while full_at[least_recent := next(iter(full_at))] < now:
            del full_at[least_recent]


class Quotas:
    """Refuses the calls that are over a quota. A call that is refused uses up none."""

    def __init__(self, config: Config) -> None:
        self._config = config
        tenant_rate, user_rate = config.tenant_calls_per_second, config.user_calls_per_second
        self._tenant_rate = Rate(tenant_rate) if tenant_rate else None
        self._user_rate = Rate(user_rate) if user_rate else None

    def count_call(self, caller: Caller) -> None:
        buckets: list[tuple[str, Rate, Hashable]] = []
        if self._user_rate and caller.user is not None:
            buckets.append(("user", self._user_rate, caller))
        if self._tenant_rate:
            buckets.append(("tenant", self._tenant_rate, caller.tenant))
        now = time.monotonic()
        for who, rate, key in buckets:
            if seconds := rate.seconds_to_wait(key, now):
                raise _refusal(who, "calls-per-second", seconds)
        for _, rate, key in buckets:
            rate.spend(key, now)

    def check_new_stream(self, caller: Caller, streams: Allowance) -> None:
        user_most, tenant_most = self._config.user_max_streams, self._config.tenant_max_streams
        if user_most and caller.user is not None and streams.of_user(caller) >= user_most:
            raise _refusal("user", "max-streams", _STREAM_RETRY_SECONDS)
        if tenant_most and streams.of_tenant(caller) >= tenant_most:
            raise _refusal("tenant", "max-streams", _STREAM_RETRY_SECONDS)


def _refusal(who: str, quota: str, retry_seconds: float) -> Overloaded:
    return Overloaded(
        f"this {who} has reached its quota; try again later, or raise --{who}-{quota}",
        retry_seconds,
    )
