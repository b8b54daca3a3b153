"""Retry delays and send rates."""

import random
from collections import deque
from collections.abc import Hashable

import anyio
import attrs

from channel_sdk._bounded import BoundedDict
from channel_sdk._errors import TemporaryError

#: Keys that a `Pacer` remembers. The one unused for longest goes first.
MAX_PACED_KEYS = 10_000
#: Seconds that a `Pacer` waits by itself: a quarter of a send's time-out.
MAX_WAIT_SECONDS = 15.0


@attrs.define
class Backoff:
    """Delays that double from `first` up to `longest` seconds, each shortened at random by up to half."""

    first: float = 1.0
    longest: float = 60.0
    _failures: int = attrs.field(default=0, init=False)

    def next_delay(self) -> float:
        """Return the seconds to wait after another failure."""
        delay = min(self.longest, self.first * 2.0 ** min(self._failures, 32))
        self._failures += 1
        return delay * random.uniform(0.5, 1.0)

    def reset(self) -> None:
        """Start again from `first`."""
        self._failures = 0


@attrs.define
class Pacer:
    """Lets at most `count` calls start in any `period` seconds, for each key.

    A wait of more than 15 seconds is left to the router, which does not count it against the send's
    time-out: `wait` raises `TemporaryError` with the time to come back.
    """

    count: int = attrs.field(validator=attrs.validators.gt(0))
    period: float
    _starts: BoundedDict[Hashable, deque[float]] = attrs.field(
        factory=lambda: BoundedDict(MAX_PACED_KEYS), init=False, repr=False
    )

    async def wait(self, key: Hashable = None) -> None:
        """Return when a call for `key` may start."""
        starts = self._starts[key] = self._starts.get(key) or deque(maxlen=self.count)
        now = anyio.current_time()
        start = max(now, starts[0] + self.period) if len(starts) == self.count else now
        if start - now > MAX_WAIT_SECONDS:
            raise TemporaryError("waiting for the platform's rate limit", retry_after=start - now)
        starts.append(start)
        await anyio.sleep_until(start)
