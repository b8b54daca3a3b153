"""What can be done about deleted rows beside running nodes."""

from channel_router_postgres._client import Client
from channel_router_postgres._statements import Connection
from channel_sdk import FatalError, TemporaryError

#: Seconds that `forget` waits for it.
VACUUM_TIMEOUT = 20.0

# Truncating would take an exclusive lock. ANALYZE replaces the planner's statistics, which quote rows.
_VACUUM = """
    VACUUM (ANALYZE, SKIP_LOCKED, INDEX_CLEANUP ON, TRUNCATE OFF)
    channel_router.jobs, channel_router.records, channel_router.plugin_values
"""


async def vacuum(client: Client) -> str:
    """Return words for the operator. The rows are deleted already, so nothing here is a failure."""
    try:
        obstacles = await client.run(_vacuum)
    except (FatalError, TemporaryError) as error:
        obstacles = [str(error)]
    done = f"left VACUUM to the server ({obstacles[0]})" if obstacles else "ran VACUUM"
    return f"{done}; old copies may remain in PostgreSQL's files, WAL, replicas and backups"


async def _vacuum(connection: Connection) -> list[str]:
    # A table that is locked, or is another role's, is skipped with a warning.
    warnings: list[str] = []
    connection.add_notice_handler(lambda notice: warnings.append(str(notice.message_primary)))
    await connection.execute(_VACUUM)
    return warnings
