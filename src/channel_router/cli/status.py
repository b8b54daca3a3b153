"""`status`: the reports that running routers keep in the store."""

from datetime import datetime
from pathlib import Path
from typing import Any

import anyio
import attrs

from channel_router.cli.display import coloured, local_time, print_json, print_table
from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.opening import open_store, require_shared_store
from channel_router.cli.outline import Outline
from channel_sdk import ChannelRouterError, UsageError
from router_core import ChannelStatus

_QUEUES = ("waiting_messages", "waiting_turns", "waiting_sends", "failed_sends")


def status(config: Path, /, *, json: bool = False, env_file: EnvFile = None) -> int:
    """Show how each channel is doing. Exits 1 unless all are up.

    Parameters
    ----------
    config
        The configuration file.
    json
        Print a list of objects.
    """
    outline = Outline.load(config, read_environment(env_file))
    require_shared_store(outline)
    if not outline.channel_ids:
        raise UsageError(f"{config}: channels: none is configured, so there is nothing to report")
    try:
        reports = anyio.run(_read_reports, outline)
        absent = {"state": "down", "last_error": "no router is serving it"}
    except ChannelRouterError as error:
        reports, absent = {}, {"state": "unknown", "store_error": str(error)}
    blank = dict.fromkeys(attrs.fields_dict(ChannelStatus))
    tables = outline.tables("channel")
    # A channel that has left the file is still served, until a reload.
    channels = [
        blank | (reports.get(name) or {"id": name, "type": tables[name].get("use"), **absent})
        for name in dict.fromkeys((*outline.channel_ids, *reports))
    ]
    if json:
        print_json(channels)
    else:
        headings = ("channel", "type", "state", "since", "inbox", "turns", "outbox", "failed", "node")
        print_table((*headings, "last error"), map(_row, channels))
    return 0 if all(one["state"] == "up" and not one["store_error"] for one in channels) else 1


async def _read_reports(outline: Outline) -> dict[str, Any]:
    async with open_store(outline) as store:
        return await store.reports()


def _row(channel: dict[str, Any]) -> list[object]:
    since = channel["since"] and local_time(datetime.fromisoformat(channel["since"]).timestamp())
    return [
        channel["id"],
        channel["type"],
        coloured(channel["state"]),
        since,
        *(channel[queue] for queue in _QUEUES),
        channel["node"],
        channel["store_error"] or channel["last_error"],
    ]
