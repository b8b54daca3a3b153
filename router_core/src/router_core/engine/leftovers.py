"""Channels that a store has data for and the configuration lacks, as after a table is renamed."""

import shlex
from collections.abc import Collection, Iterable
from pathlib import Path
from urllib.parse import unquote

import attrs

from channel_sdk import Changes
from router_core.engine.liveness import STATUS_SPACE, watch_activity
from router_core.model.plan import store_name
from router_core.plugins.errors import Log, describe
from router_core.plugins.instances import Instance
from router_core.plugins.storage import Space, Store

#: Seconds for a layer to say what it has stored. Start-up waits for it.
LAYER_TIMEOUT = 10.0
#: The kinds of job that are worth a warning.
_JOBS = {
    "message": "waiting message",
    "turn": "waiting turn",
    "send": "waiting send",
    "failed": "failed send",
}


@attrs.frozen
class Leftover:
    channel_id: str
    #: Such as "6 waiting turns", and what each layer says.
    stored: tuple[str, ...]

    def warning(self, config_file: str) -> str:
        """The command comes last, so that it can be copied to the end of the line."""
        path = str(Path(config_file).absolute()) if config_file else "CONFIG"
        way = "run" if config_file else "name this store in a file CONFIG, and run"
        stored = ", ".join(self.stored)
        command = shlex.join(["channel-router", "leftovers", path, "drop", self.channel_id])
        return (
            f"channel {self.channel_id!r} is not configured, but the store has {stored} for it. "
            f"To get them back, name a channel {self.channel_id!r} again. To drop them, {way}: {command}"
        )


async def find_leftovers(
    store: Store,
    layers: Iterable[Instance],
    configured: Collection[str],
    log: Log,
    own_node: str | None = None,
) -> list[Leftover]:
    """A channel that another live node serves is not left over. A layer that fails is skipped."""
    stored: dict[str, list[str]] = {}
    for stored_id, counts in (await store.call("read_summary", {})).jobs.items():
        if work := [
            f"{n:,} {noun}{'s' * (n != 1)}" for kind, noun in _JOBS.items() if (n := counts.get(kind))
        ]:
            stored[unquote(stored_id, errors="surrogatepass")] = work
    for layer in (layer for layer in layers if "describe_stored_channels" in layer.hooks):
        try:
            for channel_id, text in (await layer.call("describe_stored_channels", {}, LAYER_TIMEOUT)).items():
                stored.setdefault(str(channel_id), []).append(str(text))
        except Exception as error:
            log.warning("%s cannot say what it has stored: %s", layer, describe(error))
    names = stored.keys() - configured
    reports = await Space(store, STATUS_SPACE).items() if names else {}
    if reported := {name for name in names & reports.keys() if reports[name]["node"] != own_node}:
        activity = await watch_activity(store)
        nodes = {name: report["node"] for name, report in activity.reports.items()}
        names -= {name for name in reported if activity.is_stuck or nodes.get(name) in activity.live_nodes}
    return [Leftover(name, tuple(stored[name])) for name in sorted(names)]


async def drop_leftover(store: Store, layers: Iterable[Instance], channel_id: str) -> None:
    """Delete the channel's jobs, and have the layers forget it. After a failure, it can be done again."""
    jobs = await store.call("read_jobs", {"channel_id": (stored_id := store_name(channel_id))})
    await store.call("commit", {"batch": [Changes(stored_id, store.now(), remove=[job.id for job in jobs])]})
    for layer in (layer for layer in layers if "forget_channel" in layer.hooks):
        await layer.call("forget_channel", {"channel_id": channel_id})
