"""From the URL to a connection with a server that takes writes."""

import asyncio
import os
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_attempts_async, conninfo_to_dict

from channel_router_postgres._statements import Connection, fetch
from channel_sdk import Secret, TemporaryError
from channel_sdk.validators import is_loopback

READ_ONLY = "the server is read-only, as a standby is: the url must name the primary"

# These let TCP notice a dead connection during long queries too. The URL may override them.
_DEFAULTS = {"keepalives_idle": "2", "keepalives_interval": "1", "tcp_user_timeout": "5000"}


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


def _setting(parameters: dict[str, Any], name: str) -> str:
    return str(parameters.get(name) or os.getenv(f"PG{name.upper().replace('_', '')}", ""))


def _would_fall_back(parameters: dict[str, Any]) -> bool:
    """Whether libpq's default would send everything in the clear to another machine that offers no TLS."""
    setting = partial(_setting, parameters)
    # A service file has its own settings, and the system's certificates imply `verify-full`.
    if setting("sslmode") or setting("service") or setting("sslrootcert") == "system":
        return False
    hosts = (setting("hostaddr") or setting("host")).split(",")
    return any(host and host[0] not in "/@" and not is_loopback(host) for host in hosts)


async def connect(url: Secret, name: str, timeout: float) -> Connection:
    """Try the URL's hosts in turn. Each gets a share of the time, so that a silent one hides no other."""
    parameters = _DEFAULTS | parse_url(url) | {"client_encoding": "UTF8"}
    if needs_tls := _would_fall_back(parameters):
        parameters["sslmode"] = "require"
    hosts = (_setting(parameters, "hostaddr") or _setting(parameters, "host")).split(",")
    causes: list[str] = []
    try:
        async with asyncio.timeout(timeout):
            for attempt in await conninfo_attempts_async(parameters):
                try:
                    async with asyncio.timeout(timeout / len(hosts)):
                        return await _open(attempt, name)
                except (psycopg.Error, TimeoutError) as error:
                    causes.append(cause_of(error) or "no answer")
    except (psycopg.Error, TimeoutError) as error:
        causes.append(cause_of(error) or "no answer")
    cause = "; ".join(dict.fromkeys(causes))
    if needs_tls and "SSL" in cause:
        cause += "; turn on TLS there, or on a network that you trust add ?sslmode=disable to the url"
    raise TemporaryError(f"cannot connect to PostgreSQL: {cause}")


async def _open(parameters: dict[str, Any], name: str) -> Connection:
    # A prepared statement would stay behind in a pooler's session.
    connection = await Connection.connect(autocommit=True, prepare_threshold=None, **parameters)
    # This is `target_session_attrs=read-write`, but it asks the server. libpq would believe the greeting,
    # and PgBouncer goes on repeating that of a standby after the promotion.
    is_chosen = _setting(parameters, "target_session_attrs")
    try:
        if not is_chosen and await fetch(connection, name, "SHOW transaction_read_only") == [("on",)]:
            raise psycopg.OperationalError(READ_ONLY)
    except BaseException:
        await connection.close()
        raise
    return connection


def cause_of(error: Exception) -> str:
    # The further lines can quote a row, and so a message's text.
    return str(error).partition("\n")[0]
