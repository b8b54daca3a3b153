"""The router's time, which tests and `replay` replace."""

from datetime import UTC, datetime

import anyio


class Clock:
    """Stamps messages and paces retries. Time-outs of hooks run on real time."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)
