"""A turn's claim on its agent: one of its places, and time. Both are given up while a person is asked."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from router_core.routing.policy import Agent


class AgentClaim:
    def __init__(self, agent: Agent, scope: anyio.CancelScope) -> None:
        """`scope` is around the agent's work, and is cancelled when the time is up."""
        self._scope, self._places, self._seconds_left = scope, agent.places, agent.options.timeout
        self._has_place = False
        self._is_over = False
        self._pauses = 0

    @property
    def is_paused(self) -> bool:
        return self._pauses > 0

    async def take_place(self) -> None:
        await self._places.acquire()
        # With several questions at once, another may have got a place or paused the turn meanwhile.
        if self._has_place or self._pauses or self._is_over:
            self._places.release()
        else:
            self._has_place = True

    def run_clock(self) -> None:
        if not self._pauses and not self._is_over and self._scope.deadline == math.inf:
            self._scope.deadline = anyio.current_time() + self._seconds_left

    def close(self) -> None:
        self._is_over = True
        self._give_up()

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        self._pauses += 1
        self._give_up()
        try:
            try:
                yield
            finally:
                self._pauses -= 1
            if not self._pauses:
                await self.take_place()
        finally:
            self.run_clock()  # an agent that gave up on its question goes on without a place, but has a limit

    def _give_up(self) -> None:
        if self._scope.deadline != math.inf:
            self._seconds_left = self._scope.deadline - anyio.current_time()
            self._scope.deadline = math.inf
        if self._has_place:
            self._has_place = False
            self._places.release()
