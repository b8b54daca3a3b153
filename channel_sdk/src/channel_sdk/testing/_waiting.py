"""Waiting for something that should happen, without depending on how fast the machine is."""

import asyncio
import random
import string
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import anyio

from channel_sdk.testing._tracebacks import unless_skipped

__tracebackhide__ = unless_skipped

T = TypeVar("T")

#: Seconds before a wait gives up. It costs nothing when things work, so it allows for a loaded machine.
PATIENCE = 30.0
#: Seconds between two polls.
POLL_INTERVAL = 0.005
#: Seconds that a plugin is given to do something wrong. A slow machine can only hide the fault.
GRACE = 0.1


class WaitTimedOut(AssertionError):
    """What was waited for did not happen."""


async def eventually(look: Callable[[], T | None], what: str, patience: float = PATIENCE) -> T:
    """Return the first true result of `look`, or fail after `patience` seconds, naming `what`."""
    with anyio.move_on_after(patience):
        while not (found := look()):
            await anyio.sleep(POLL_INTERVAL)
        return found
    raise WaitTimedOut(f"gave up waiting for {what} after {patience:g} s")


def expect(condition: object, otherwise: str) -> None:
    """An `assert` that needs no rewriting by pytest."""
    if not condition:
        raise AssertionError(otherwise)


@contextmanager
def within(seconds: float, what: str) -> Iterator[None]:
    with anyio.move_on_after(seconds) as scope:
        yield
    expect(not scope.cancelled_caught, f"gave up waiting for {what} after {seconds:g} s")


def unique_word() -> str:
    """Return a word that no dialect changes and no filter takes for a token."""
    return "".join(random.choices(string.ascii_lowercase, k=10))


class Background:
    """A call that is cancelled as the router would, and left behind if it will not end.

    A task group would wait for it for ever, and the check could not say what is wrong.
    """

    def __init__(self, call: Callable[[], Awaitable[object]]) -> None:
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._run(call))

    async def _run(self, call: Callable[[], Awaitable[object]]) -> None:
        with self._scope:
            await call()

    async def finish(self) -> None:
        """Wait until the call ends by itself, and raise what it raised."""
        await asyncio.wait([self._task])
        self._task.result()

    async def cancel(self, patience: float, what: str) -> None:
        self._scope.cancel()
        with anyio.CancelScope(shield=True), within(patience, f"{what} to end once cancelled"):
            await self.finish()
