"""The router's time, which tests and `replay` replace."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

import anyio


class Clock:
    """Stamps messages and paces retries. Time-outs of hooks run on real time."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)


def in_seconds(clock: Clock) -> Callable[[], float]:
    """Return a function that reads the clock in Unix seconds, as stores count time."""
    return time.time if type(clock) is Clock else lambda: clock.now().timestamp()
