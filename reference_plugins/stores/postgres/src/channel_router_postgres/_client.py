"""One connection that reconnects by itself, never hangs, and raises only the contract's errors."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import psycopg

from channel_router_postgres._connect import cause_of, connect
from channel_router_postgres._statements import Connection, fetch
from channel_sdk import FatalError, Secret, TemporaryError

T = TypeVar("T")

#: Seconds without an answer after which the connection counts as dead.
TIMEOUT = 4.0
#: The same for work that grows with the store, such as loading a backlog.
LONG_TIMEOUT = 60.0


class OutcomeUnknown(TemporaryError):
    """The connection broke after a statement was sent, so it may have taken effect."""


class Client:
    def __init__(self, url: Secret, name: str, timeout: float = TIMEOUT) -> None:
        self._url = url
        self._name = name
        self._timeout = timeout
        self._connection: Connection | None = None
        self._lock = asyncio.Lock()
        self._running: set[asyncio.Task[Any]] = set()
        self._is_closed = False

    async def fetch(self, query: str, *parameters: object, extra_time: float = 0) -> list[Any]:
        """Run one statement as a transaction of its own, which ends even if this node stalls."""
        return await self.run(lambda connection: fetch(connection, self._name, query, parameters), extra_time)

    async def run(self, work: Callable[[Connection], Awaitable[T]], extra_time: float = 0) -> T:
        if self._is_closed:
            raise FatalError("the store is closed")
        # In a task of its own, because psycopg answers a cancellation by waiting for the server.
        task = asyncio.create_task(self._run(work, self._timeout + extra_time))
        self._running.add(task)
        task.add_done_callback(self._forget)
        await asyncio.wait([task])
        return task.result()

    async def close(self) -> None:
        self._is_closed = True
        if self._connection is not None and not self._connection.closed and self._running:
            _abort(self._connection)
        await asyncio.gather(*self._running, return_exceptions=True)
        if self._connection is not None:
            await self._connection.close()

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # Or asyncio would log the error of a caller that has left.

    async def _run(self, work: Callable[[Connection], Awaitable[T]], timeout: float) -> T:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        try:
            async with asyncio.timeout_at(deadline):
                await self._lock.acquire()
        except TimeoutError:
            raise TemporaryError("PostgreSQL does not answer in time") from None
        try:
            connection = await self._connect(min(TIMEOUT, deadline - loop.time()))
            watchdog = loop.call_at(deadline, _abort, connection)
            try:
                return await work(connection)
            except psycopg.Error as error:
                if loop.time() >= deadline:
                    raise OutcomeUnknown(f"PostgreSQL did not answer within {timeout:.0f} s") from None
                failure = _explain(error, connection)
                if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                    await connection.close()  # The next connection looks for the primary.
                raise failure from None
            finally:
                watchdog.cancel()
                if loop.time() >= deadline:
                    await connection.close()
        finally:
            self._lock.release()

    async def _connect(self, timeout: float) -> Connection:
        if self._connection is not None and _is_alive(self._connection):
            return self._connection
        if self._connection is not None:
            await self._connection.close()
        self._connection = await connect(self._url, self._name, timeout)
        return self._connection


def _is_alive(connection: Connection) -> bool:
    """Notice a server that hung up meanwhile, before sending a statement whose fate would be unknown."""
    with suppress(psycopg.Error):
        connection.pgconn.consume_input()  # Its last message,
        connection.pgconn.consume_input()  # and the end of the stream.
    return not connection.closed


def _abort(connection: Connection) -> None:
    """Make whatever waits on the connection fail now."""
    with suppress(OSError, psycopg.Error), socket.socket(fileno=socket.dup(connection.fileno())) as wire:
        wire.shutdown(socket.SHUT_RDWR)


def _explain(error: psycopg.Error, connection: Connection) -> Exception:
    if "statement pooling mode" in cause_of(error):
        return FatalError(
            "the pooler before PostgreSQL is in statement mode, which allows no transactions: "
            "set its pool_mode to transaction or session"
        )
    if connection.closed:
        return OutcomeUnknown(f"the connection to PostgreSQL broke: {cause_of(error)}")
    # A server is read-only while it is a standby, as during a failover.
    if isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction):
        return TemporaryError(f"PostgreSQL cannot do this now: {cause_of(error)}")
    return FatalError(f"PostgreSQL refused: {cause_of(error)}")
