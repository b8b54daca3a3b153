"""`leftovers`: what the store has for channels that are not configured."""

from pathlib import Path
from typing import Literal

import anyio

from channel_router.cli.display import print_json, print_table
from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.opening import open_store
from channel_router.cli.outline import Outline
from channel_router.cli.terminal import complain, harmless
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

    Parameters
    ----------
    config
        The configuration file.
    action
        `drop` deletes one channel's for good. To get them back instead, give a channel that name again.
    channel
        The channel to drop.
    json
        Print a list of objects.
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
        complain(f"layer {name!r} is left out, with whatever it has stored:\n{error}")
    found = anyio.run(_carry_out, outline, layers, channel)
    if json:
        print_json([{"channel": one.channel_id, "stored": one.stored} for one in found])
    elif channel is not None:
        print(harmless(f"Dropped {', '.join(found[0].stored)} of {channel!r}."))
    elif found:
        print_table(("channel", "stored"), ((one.channel_id, ", ".join(one.stored)) for one in found))
    else:
        print("Nothing is left over.")


async def _carry_out(outline: Outline, layers: list[PluginConfig], to_drop: str | None) -> list[Leftover]:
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
            raise UsageError(f"nothing is left over of {to_drop!r}, or a router still serves it{hint}")
        await store.drop_leftover(layers, to_drop)
        return [by_name[to_drop]]
