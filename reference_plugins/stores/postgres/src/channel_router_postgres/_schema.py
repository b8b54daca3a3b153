"""The tables and functions in the schema `channel_router`, and their migrations."""

from importlib.resources import files

import psycopg

from channel_router_postgres._connect import READ_ONLY
from channel_router_postgres._statements import Connection, transaction
from channel_sdk import FatalError, TemporaryError

#: The file `format_N.sql` takes a store from format N - 1 to N. Never change one that has been released.
FORMAT = 2
#: The advisory lock under which one node at a time migrates: "ChRt".
MIGRATION_LOCK = 0x43685274
#: Seconds for which a lease of format 1 lasts.
OLD_LEASE = 6.0

# The tables that have no primary key and no other replica identity, and whether a publication needs one.
_WITHOUT_IDENTITY = """
    SELECT relname, EXISTS (
        SELECT FROM pg_publication_tables JOIN pg_publication USING (pubname)
        WHERE schemaname = 'channel_router' AND tablename = relname AND (pubupdate OR pubdelete)
    )
    FROM pg_class WHERE oid IN ('plugin_values'::regclass, 'store_format'::regclass)
        AND relreplident <> 'f' AND pg_get_replica_identity_index(oid) IS NULL
    ORDER BY relname
"""


async def migrate(connection: Connection) -> None:
    async with transaction(connection):
        if await (await connection.execute("SHOW transaction_read_only")).fetchone() == ("on",):
            raise TemporaryError(f"PostgreSQL cannot keep the store: {READ_ONLY}")
        await connection.execute("SET LOCAL lock_timeout = 0")
        await connection.execute("SELECT pg_advisory_xact_lock(%s)", [MIGRATION_LOCK])
        found = await _read_format(connection)
        if found > FORMAT:
            raise FatalError(
                f"the PostgreSQL store has format {found}, from a newer Channel Router, and this one reads "
                f"up to {FORMAT}: upgrade, or restore a backup"
            )
        if 0 < found < FORMAT:
            await _exclude_older_nodes(connection)
        for step in range(found + 1, FORMAT + 1):
            await connection.execute(files(__package__).joinpath(f"format_{step}.sql").read_bytes())
        await _add_replica_identities(connection)
        if found < FORMAT:
            await connection.execute("UPDATE store_format SET version = %s", [FORMAT])


async def _add_replica_identities(connection: Connection) -> None:
    """A published table without one refuses updates. It is no part of the format, so nodes may be running."""
    # Their commits queue behind this lock, which itself may wait for a backup.
    await connection.execute("SET LOCAL lock_timeout = '250ms'")
    tables = await (await connection.execute(_WITHOUT_IDENTITY)).fetchall()
    changes = {table: f"ALTER TABLE channel_router.{table} REPLICA IDENTITY FULL" for table, _ in tables}
    for table, is_published in tables:
        try:
            async with connection.transaction():
                await connection.execute(changes[table].encode())
        except (psycopg.errors.InsufficientPrivilege, psycopg.errors.LockNotAvailable) as error:
            # Unless it is needed now, it is left to a later start.
            if is_published:
                kind = TemporaryError if isinstance(error, psycopg.OperationalError) else FatalError
                raise kind(
                    f"PostgreSQL publishes the table {table}, which has no replica identity and cannot be "
                    f"given one ({error.diag.message_primary}). As its owner, run: "
                    + "; ".join(changes.values())
                ) from None


async def _exclude_older_nodes(connection: Connection) -> None:
    """Refuse to migrate under a running node, and let none join until the transaction ends."""
    # A node that was killed looks alive until its lease ends.
    await connection.execute(
        "SELECT pg_sleep(least(extract(epoch FROM max(expires_at) - clock_timestamp()), %s)) FROM nodes "
        "HAVING count(*) > 0",
        [OLD_LEASE],
    )
    # First without the lock, because waiting for it would hold up the nodes that are running.
    await _refuse_live_nodes(connection)
    await connection.execute("LOCK TABLE nodes")
    await _refuse_live_nodes(connection)


async def _refuse_live_nodes(connection: Connection) -> None:
    if (await connection.execute("SELECT FROM nodes WHERE expires_at > clock_timestamp()")).rowcount:
        raise FatalError(
            "an older Channel Router is running on the PostgreSQL store, and could not read it after the "
            f"migration to format {FORMAT}: stop all of its nodes first"
        )


async def _read_format(connection: Connection) -> int:
    tables = await connection.execute(
        "SELECT FROM pg_tables WHERE schemaname = 'channel_router' AND tablename = 'store_format'"
    )
    if not tables.rowcount:
        return 0
    [(version,)] = await (await connection.execute("SELECT version FROM store_format")).fetchall()
    return int(version)
