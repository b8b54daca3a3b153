"""`status`: the reports that running routers keep in the store."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import anyio
import attrs

from channel_router.cli.display import coloured, local_time, print_json, print_table
from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.opening import open_store, require_shared_store
from channel_router.cli.outline import Outline
from channel_router.cli.terminal import escaped, print_error
from channel_sdk import ChannelRouterError, UsageError
from router_core import ChannelStatus
from router_core.admin import Activity, Leftover

_QUEUES = ("waiting_messages", "waiting_turns", "waiting_sends", "failed_sends")
_TOKENS = ("input_tokens", "output_tokens")
_STUCK = "a router runs and cannot write its store, or is frozen: check the disk's free space, and the log"


def status(config: Path, /, *, json: bool = False, env_file: EnvFile = None) -> int:
    """Show each channel's state, queues, tokens of this UTC day, node and last error.

    It exits 1 unless every channel is up and can use the store. Warnings of leftovers do not change that.

    - `up`, `starting`, `stopped`: as the node that runs the channel reports.
    - `restarting`: it failed, and will be tried again.
    - `failed`: it has stopped until its settings are fixed.
    - `down`: no router serves it. In a cluster, also between a node's failure and the failover. On
      PostgreSQL, a node that cannot write loses its lease, and so reads as down.
    - `unknown`: the store cannot be read, or a router is frozen or cannot write it, as on a full disk.

    Parameters
    ----------
    config
        The configuration file.
    json
        Print a list of objects, with null for what is not known: `id`, `type`, `state`, `since`, `node`,
        `is_held`, `restarts`, `last_error`, `store_error`, `waiting_messages`, `waiting_turns`,
        `waiting_sends`, `failed_sends`, `oldest_seconds`, `input_tokens` and `output_tokens`. Warnings then
        go to standard error.
    """
    outline = Outline.load(config, read_environment(env_file))
    require_shared_store(outline)
    if not outline.channel_ids:
        raise UsageError(f"{config}: channels: none is configured, so there is nothing to report")
    leftovers: list[Leftover] = []
    tokens: dict[str, dict[str, int]] = {}
    try:
        activity, leftovers, tokens = anyio.run(_read, outline)
        known = _channel_states(activity, outline.channel_ids)
    except ChannelRouterError as error:
        known = {name: {"state": "unknown", "store_error": str(error)} for name in outline.channel_ids}
    blank, tables = dict.fromkeys(attrs.fields_dict(ChannelStatus)), outline.tables("channel")
    channels = [
        {**blank, "id": name, "type": tables.get(name, {}).get("use"), **fields, **tokens.get(name, {})}
        for name, fields in known.items()
    ]
    if json:
        print_json(channels)
    else:
        headings = ("channel", "type", "state", "since", "inbox", "turns", "outbox", "failed")
        print_table((*headings, "tokens today", "node", "last error"), map(_row, channels))
    for leftover in leftovers:
        (print_error if json else print)(escaped(f"warning: {leftover.warning(str(config))}"))
    return 0 if all(one["state"] == "up" and not one["store_error"] for one in channels) else 1


async def _read(outline: Outline) -> tuple[Activity, list[Leftover], dict[str, dict[str, int]]]:
    async with open_store(outline) as store:
        layers, _ = outline.layers()  # `check` reports the errors
        activity, leftovers = await store.activity(), await store.leftovers(layers, outline.channel_ids)
        # From the store, which has them also while no router runs.
        tokens = {
            name: dict(zip(_TOKENS, await store.tokens_today(name), strict=True))
            for name in outline.channel_ids
        }
        return activity, leftovers, tokens


def _channel_states(activity: Activity, channel_ids: tuple[str, ...]) -> dict[str, Mapping[str, Any]]:
    """Return what is known of each channel. One that has left the file is still served, until a reload."""
    known: dict[str, Mapping[str, Any]] = {}
    for name in (*channel_ids, *activity.reports):
        report = activity.reports.get(name, {})
        if report.get("node") in activity.live_nodes:
            known[name] = report
        elif activity.is_stuck:
            known[name] = {"state": "unknown", "node": report.get("node"), "store_error": _STUCK}
        elif name in channel_ids:
            cause = "its node is dead, frozen or cannot write" if report else "no router is serving it"
            known[name] = {"state": "down", "node": report.get("node"), "last_error": cause}
    return known


def _row(channel: dict[str, Any]) -> list[object]:
    since = channel["since"] and local_time(datetime.fromisoformat(channel["since"]).timestamp())
    tokens = [channel[key] or 0 for key in _TOKENS]
    return [
        channel["id"],
        channel["type"],
        coloured(channel["state"]),
        since,
        *(channel[queue] for queue in _QUEUES),
        f"{tokens[0]:,} in, {tokens[1]:,} out" if any(tokens) else None,
        channel["node"],
        channel["store_error"] or channel["last_error"],
    ]
