"""Statements and transactions that bring their own settings, and leave none behind.

Behind a pooler, each transaction may get another session, which strangers use before and after it.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeAlias

import anyio
import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus, Format
from psycopg.pq.abc import PGconn, PGresult

Connection: TypeAlias = psycopg.AsyncConnection[tuple[Any, ...]]

# It lasts for one transaction. Unlike SET TRANSACTION, it logs no warning where there was no BEGIN.
_ISOLATION = b"SET transaction_isolation = 'read committed'"
# Queues are nearly empty and then suddenly long, which misleads the planner: it would cache plans that scan
# them, and spend 20 ms compiling a query that takes a fraction of one.
# NULL is the value that the administrator chose, whatever a stranger has set since.
_SETTINGS = b"""SELECT
    set_config('enable_seqscan', 'off', true),
    set_config('jit', 'off', true),
    set_config('search_path', 'channel_router, pg_temp', true),
    set_config('lock_timeout', '2s', true),
    set_config('idle_in_transaction_session_timeout', '5s', true),
    set_config('statement_timeout', NULL, true),
    set_config('synchronous_commit', NULL, true)
"""
# Others end a dead node's transactions by its name. Given at connecting, PgBouncer would leave that name on
# the session, for a stranger who has none.
_NAMED_SETTINGS = _SETTINGS + b", set_config('application_name', $1, true)"


@asynccontextmanager
async def transaction(connection: Connection) -> AsyncIterator[None]:
    async with connection.transaction():
        await connection.execute(b";".join([_ISOLATION, _SETTINGS]))
        yield


async def fetch(
    connection: Connection, name: str, query: str, parameters: Sequence[object] = ()
) -> list[Any]:
    """Run the settings and one statement as a transaction, in one round trip.

    psycopg's own pipeline sends each part by itself, so a node that stalled in between would keep its locks.
    """
    adapter, wire = Transformer(connection), connection.pgconn
    values = adapter.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
    numbered = query % tuple(f"${number + 1}" for number in range(len(parameters)))
    results: list[PGresult] = []
    try:
        wire.enter_pipeline_mode()
        wire.send_query_params(_ISOLATION, None)
        wire.send_query_params(_NAMED_SETTINGS, [name.encode()])
        wire.send_query_params(numbered.encode(), values, adapter.types, adapter.formats, Format.BINARY)
        wire.pipeline_sync()
        await _exchange(wire, results)
        wire.exit_pipeline_mode()
    except BaseException:
        await connection.close()
        _raise_refusal(results)  # The last words of a server or a pooler say more than that it hung up.
        raise
    _raise_refusal(results)
    adapter.set_pgresult(results[-1])
    return adapter.load_rows(0, results[-1].ntuples, tuple)


async def _exchange(wire: PGconn, results: list[PGresult]) -> None:
    """Send what is queued, and collect the results until the transaction has ended."""
    while wire.flush():
        await anyio.wait_writable(wire.socket)
    while True:
        while wire.is_busy():
            await anyio.wait_readable(wire.socket)
            wire.consume_input()
        if (result := wire.get_result()) is None:
            if wire.status == ConnStatus.BAD:
                raise psycopg.OperationalError("the connection is lost")
        elif result.status == ExecStatus.PIPELINE_SYNC:
            return
        else:
            results.append(result)


def _raise_refusal(results: list[PGresult]) -> None:
    for result in results:
        if result.status == ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)
