"""The tables and functions in the schema `channel_router`, and their migrations."""

from importlib.resources import files

from channel_router_postgres._link import Connection
from channel_sdk import FatalError

#: The file `format_N.sql` takes a store from format N - 1 to N. Never change one that has been released.
FORMAT = 2
#: The advisory lock under which one node at a time migrates: "ChRt".
MIGRATION_LOCK = 0x43685274
#: Seconds for which a lease of format 1 lasts.
OLD_LEASE = 6.0


async def migrate(connection: Connection) -> None:
    async with connection.transaction():
        await connection.execute("SET LOCAL lock_timeout = 0")
        await connection.execute("SELECT pg_advisory_xact_lock(%s)", [MIGRATION_LOCK])
        found = await _read_format(connection)
        if found > FORMAT:
            raise FatalError(
                f"the PostgreSQL store has format {found}, from a newer Channel Router, and this one reads "
                f"up to {FORMAT}: upgrade, or restore a backup"
            )
        if found == FORMAT:
            return
        if found:
            await _exclude_older_nodes(connection)
        for step in range(found + 1, FORMAT + 1):
            await connection.execute(files(__package__).joinpath(f"format_{step}.sql").read_bytes())
        await connection.execute("UPDATE store_format SET version = %s", [FORMAT])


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
