"""Waiting: between sends, and between tries."""

import random
from collections import OrderedDict, deque
from collections.abc import Hashable

import anyio
import attrs

from channel_sdk._errors import TemporaryError

#: Keys that a `Pacer` remembers. The one unused for longest goes first.
MAX_PACED_KEYS = 10_000


@attrs.define
class Backoff:
    """Delays that double from `first` up to `longest` seconds, each shortened at random by up to half."""

    first: float = 1.0
    longest: float = 60.0
    _failures: int = attrs.field(default=0, init=False)

    def next_delay(self) -> float:
        delay = min(self.longest, self.first * 2.0 ** min(self._failures, 32))
        self._failures += 1
        return delay * random.uniform(0.5, 1.0)

    def reset(self) -> None:
        self._failures = 0


@attrs.define
class Pacer:
    """Lets at most `count` calls start in any `period` seconds, for each key.

    A wait of more than `max_wait` seconds is left to the router, which does not count it against the send's
    time-out: `wait` raises `TemporaryError` with the time to come back.
    """

    count: int = attrs.field(validator=attrs.validators.gt(0))
    period: float
    max_wait: float = 15.0
    _starts: OrderedDict[Hashable, deque[float]] = attrs.field(factory=OrderedDict, init=False, repr=False)

    async def wait(self, key: Hashable = None) -> None:
        starts = self._starts.setdefault(key, deque(maxlen=self.count))
        self._starts.move_to_end(key)
        if len(self._starts) > MAX_PACED_KEYS:
            self._starts.popitem(last=False)
        now = anyio.current_time()
        start = max(now, starts[0] + self.period) if len(starts) == self.count else now
        if start - now > self.max_wait:
            raise TemporaryError("keeping to the platform's pace", retry_after=start - now)
        starts.append(start)
        await anyio.sleep_until(start)
