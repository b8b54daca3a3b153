"""One connection that reconnects by itself, never hangs, and raises only the contract's errors."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from channel_sdk import FatalError, Secret, TemporaryError
from channel_sdk.validators import is_loopback

T = TypeVar("T")
Connection: TypeAlias = psycopg.AsyncConnection[tuple[Any, ...]]

#: Seconds without an answer after which the link counts as dead.
TIMEOUT = 4.0
#: The same for work that grows with the store, such as loading a backlog.
PATIENT_TIMEOUT = 60.0

# These let TCP notice a cut cable during patient work too. The URL may override them.
_DEFAULTS = {"keepalives_idle": "2", "keepalives_interval": "1", "tcp_user_timeout": "5000"}
# Queues are nearly empty and then suddenly long, which misleads the planner: it would cache plans that scan
# them, and spend 20 ms compiling a query that takes a fraction of one.
_SESSION = """
    SET enable_seqscan = off;
    SET jit = off;
    SET search_path = channel_router;
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '2s';
    SET idle_in_transaction_session_timeout = '5s'
"""


class OutcomeUnknown(TemporaryError):
    """The link broke after a statement was sent, so it may have taken effect."""


def parse_url(url: Secret) -> dict[str, Any]:
    """Return libpq's parameters. Its own complaints are not passed on, because they quote the URL."""
    with suppress(psycopg.Error):
        parameters = conninfo_to_dict(url.reveal())
        host, port, name = (str(parameters.get(key, "")) for key in ("host", "port", "dbname"))
        # A bare @ or / in a password puts the rest of it into these, which errors do show.
        if parameters and "@" not in host + name and set(port) <= set("0123456789,"):
            return parameters
    raise ValueError(
        "must look like postgresql://USER:PASSWORD@HOST:PORT/NAME, with PASSWORD percent-encoded"
    )


def _would_fall_back(parameters: dict[str, Any]) -> bool:
    """Whether libpq's default would send everything in the clear to another machine that offers no TLS."""

    def setting(name: str) -> str:
        return str(parameters.get(name) or os.getenv(f"PG{name.upper()}", ""))

    # A service file has its own settings, and the system's certificates imply `verify-full`.
    if setting("sslmode") or setting("service") or setting("sslrootcert") == "system":
        return False
    hosts = (setting("hostaddr") or setting("host")).split(",")
    return any(host and host[0] not in "/@" and not is_loopback(host) for host in hosts)


class Link:
    def __init__(self, url: Secret, name: str, timeout: float = TIMEOUT) -> None:
        self._url = url
        self._name = name
        self._timeout = timeout
        self._connection: Connection | None = None
        self._turn = asyncio.Lock()
        self._running: set[asyncio.Task[Any]] = set()
        self._is_closed = False

    async def fetch(self, query: str, *parameters: object, extra_time: float = 0) -> list[Any]:
        """Run one statement as a transaction of its own, which ends even if this node stalls."""

        async def execute(connection: Connection) -> list[Any]:
            cursor = await connection.execute(query, parameters, binary=True)
            return await cursor.fetchall() if cursor.description else []

        return await self.run(execute, extra_time)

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
            _cut(self._connection)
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
                await self._turn.acquire()
        except TimeoutError:
            raise TemporaryError("PostgreSQL does not answer in time") from None
        try:
            connection = await self._connect(min(TIMEOUT, deadline - loop.time()))
            watchdog = loop.call_at(deadline, _cut, connection)
            try:
                return await work(connection)
            except psycopg.Error as error:
                if loop.time() >= deadline:
                    raise OutcomeUnknown(f"PostgreSQL did not answer within {timeout:.0f} s") from None
                raise _explain(error, connection) from None
            finally:
                watchdog.cancel()
                if loop.time() >= deadline:
                    await connection.close()
        finally:
            self._turn.release()

    async def _connect(self, timeout: float) -> Connection:
        if self._connection is not None and _is_alive(self._connection):
            return self._connection
        if self._connection is not None:
            await self._connection.close()
        ours = {"application_name": self._name, "client_encoding": "UTF8"}
        parameters: dict[str, Any] = _DEFAULTS | parse_url(self._url) | ours
        if needs_tls := _would_fall_back(parameters):
            parameters["sslmode"] = "require"
        try:
            async with asyncio.timeout(timeout):
                connection = await psycopg.AsyncConnection.connect(autocommit=True, **parameters)
            watchdog = asyncio.get_running_loop().call_later(timeout, _cut, connection)
            try:
                await connection.execute(_SESSION)
            finally:
                watchdog.cancel()
        except (psycopg.Error, TimeoutError) as error:
            cause = _cause(error) or "no answer"
            if needs_tls and "SSL" in cause:
                cause += "; turn on TLS there, or on a network that you trust add ?sslmode=disable to the url"
            raise TemporaryError(f"cannot connect to PostgreSQL: {cause}") from None
        self._connection = connection
        return connection


def _is_alive(connection: Connection) -> bool:
    """Notice a server that hung up meanwhile, before sending a statement whose fate would be unknown."""
    with suppress(psycopg.Error):
        connection.pgconn.consume_input()  # Its last words,
        connection.pgconn.consume_input()  # and the end of the stream.
    return not connection.closed


def _cut(connection: Connection) -> None:
    """Make whatever waits on the connection fail now."""
    with suppress(OSError, psycopg.Error), socket.socket(fileno=socket.dup(connection.fileno())) as wire:
        wire.shutdown(socket.SHUT_RDWR)


def _explain(error: psycopg.Error, connection: Connection) -> Exception:
    if connection.closed:
        return OutcomeUnknown(f"the link to PostgreSQL broke: {_cause(error)}")
    # A server is read-only while it is a standby, as during a fail-over.
    if isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction):
        return TemporaryError(f"PostgreSQL cannot do this now: {_cause(error)}")
    return FatalError(f"PostgreSQL refused: {_cause(error)}")


def _cause(error: Exception) -> str:
    # The further lines can quote a row, and so a message's text.
    return str(error).partition("\n")[0]
