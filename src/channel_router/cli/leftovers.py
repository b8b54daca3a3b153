"""`leftovers`: what the store has for channels that are not configured."""

from pathlib import Path
from typing import Literal

import anyio

from channel_router.cli.display import print_json, print_table
from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.opening import open_store
from channel_router.cli.outline import Outline
from channel_router.cli.terminal import escaped, print_error
from channel_sdk import UsageError
from channel_sdk.hosting import nearest_name
from router_core.admin import Leftover, PluginConfig


def leftovers(
    config: Path,
    action: Literal["list", "drop"] = "list",
    channel: str | None = None,
    /,
    *,
    json: bool = False,
    env_file: EnvFile = None,
) -> None:
    """List or drop the waiting work and roles of channels that are not configured.

    To get them back, give a channel that name again, and reload. To move the roles to a new name, read them
    with `users`, give each again with `users CONFIG set`, and then drop the old channel.

    A layer whose settings have an error, such as a missing secret, is skipped with a warning. For the store
    of a program that uses the library, write a file with its store's table and its channels' tables, which
    may be empty.

    Parameters
    ----------
    config
        The configuration file.
    action
        `drop` deletes one channel's waiting messages, turns and sends, its failed sends, and what the layers
        keep for it. The decision log, agents' history and the channel plugin's own values stay.
    channel
        The channel to drop. One that is configured or served is refused.
    json
        Print a list of objects: `channel` and `stored`.
    """
    if (action == "drop") != (channel is not None):
        raise UsageError("usage: channel-router leftovers CONFIG [drop CHANNEL]")
    outline = Outline.load(config, read_environment(env_file))
    if channel in outline.channel_ids:
        raise UsageError(
            f"{config} has the channel {channel!r}: only one that is not configured can be dropped"
        )
    layers, errors = outline.layers()
    for name, error in errors.items():
        print_error(f"layer {name!r} is skipped, with whatever it has stored:\n{error}")
    found = anyio.run(_apply, outline, layers, channel)
    if json:
        print_json([{"channel": one.channel_id, "stored": one.stored} for one in found])
    elif channel is not None:
        print(escaped(f"Dropped {', '.join(found[0].stored)} of {channel!r}."))
    elif found:
        print_table(("channel", "stored"), ((one.channel_id, ", ".join(one.stored)) for one in found))
    else:
        print("Nothing is left over.")


async def _apply(outline: Outline, layers: list[PluginConfig], to_drop: str | None) -> list[Leftover]:
    async with open_store(outline) as store:
        # Its reports may have expired, and then its channels would pass for leftovers.
        if to_drop is not None and (await store.activity()).is_stuck:
            raise UsageError(
                "a router runs and cannot write its store, or is frozen: fix that, or stop it first"
            )
        found = await store.leftovers(layers, outline.channel_ids)
        if to_drop is None:
            return found
        by_name = {one.channel_id: one for one in found}
        if to_drop not in by_name:
            hint = nearest_name(to_drop, by_name) if by_name else ""
            raise UsageError(f"{to_drop!r} has no leftovers, or a router still serves it{hint}")
        await store.drop_leftover(layers, to_drop)
        return [by_name[to_drop]]
