"""Retrying a socket or a poll."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from channel_sdk._errors import TemporaryError, asked_delay
from channel_sdk._host import Host
from channel_sdk._pacing import Backoff

#: Seconds that a `Reconnector` waits by itself, while the router takes the channel to be up.
MAX_WAIT_SECONDS = 300.0

_T = TypeVar("_T")


class Reconnector:
    """Repeats a failed attempt, with backoff or after the time that the platform asks for.

    After `tries` failures in a row, or if it is asked to wait more than five minutes, it raises
    `TemporaryError`, so that the router shows the channel as down and restarts it. A failure is a
    `TemporaryError`, an `OSError` or one of `errors`.
    """

    def __init__(
        self, host: Host, what: str, *, tries: int = 5, errors: tuple[type[Exception], ...] = ()
    ) -> None:
        self._host, self._what, self._tries = host, what, tries
        self._errors: tuple[type[Exception], ...] = (TemporaryError, OSError, *errors)
        self._backoff, self._failures = Backoff(first=0.5), 0

    async def run(self, attempt: Callable[[], Awaitable[_T]]) -> _T:
        """Return what `attempt` returns, once it succeeds."""
        while True:
            try:
                result = await attempt()
            except self._errors as error:
                await self._wait_after(error)
            else:
                self.reset()
                return result

    def reset(self) -> None:
        """Call this when a connection proves to work, so that earlier failures no longer count."""
        self._failures = 0
        self._backoff.reset()

    async def _wait_after(self, error: Exception) -> None:
        cause = str(error) or type(error).__name__
        asked = asked_delay(error)
        self._failures += 1
        if self._failures >= self._tries or (asked or 0) > MAX_WAIT_SECONDS:
            self.reset()
            raise TemporaryError(f"{self._what} keeps failing: {cause}", asked) from None
        delay = asked or self._backoff.next_delay()
        self._host.logger.info("%s failed, and is tried again in %.1f s: %s", self._what, delay, cause)
        await anyio.sleep(delay)
