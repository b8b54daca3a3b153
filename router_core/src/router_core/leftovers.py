"""Channels that a store has data for and the configuration lacks, as after a table is renamed."""

import shlex
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from urllib.parse import unquote

import anyio
import attrs

from channel_sdk import Changes
from router_core.liveness import STATUS_SPACE, Started, read_space, watch_activity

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
    store: Started,
    layers: Iterable[Started],
    configured: Collection[str],
    now: Callable[[], float],
    on_failure: Callable[[Started, Exception], object],
    own_node: str | None = None,
) -> list[Leftover]:
    """A channel that another live node serves is not left over. A layer that fails is passed over."""
    stored: dict[str, list[str]] = {}
    for stored_id, counts in (await store.call("read_summary", {})).jobs.items():
        if work := [
            f"{n:,} {noun}{'s' * (n != 1)}" for kind, noun in _JOBS.items() if (n := counts.get(kind))
        ]:
            stored[_channel_id(stored_id)] = work
    for layer in layers:
        try:
            if "describe_stored_channels" in layer.hooks:
                with anyio.fail_after(LAYER_TIMEOUT):
                    described = await layer.call("describe_stored_channels", {})
                for channel_id, text in described.items():
                    stored.setdefault(str(channel_id), []).append(str(text))
        except Exception as error:
            on_failure(layer, error)
    names = stored.keys() - configured
    reports = await read_space(store, STATUS_SPACE, now()) if names else {}
    if reported := {name for name in names & reports.keys() if reports[name]["node"] != own_node}:
        activity = await watch_activity(store, now)
        nodes = {name: report["node"] for name, report in activity.reports.items()}
        names -= {name for name in reported if activity.is_stuck or nodes.get(name) in activity.live_nodes}
    return [Leftover(name, tuple(stored[name])) for name in sorted(names)]


async def drop_leftover(store: Started, layers: Iterable[Started], channel_id: str, now: float) -> None:
    """Delete the channel's jobs, and have the layers forget it. After a failure, it can be done again."""
    for stored_id in (await store.call("read_summary", {})).jobs:
        if _channel_id(stored_id) == channel_id:
            jobs = await store.call("read_jobs", {"channel_id": stored_id})
            await store.call("commit", {"batch": [Changes(stored_id, now, remove=[job.id for job in jobs])]})
    for layer in layers:
        if "forget_channel" in layer.hooks:
            await layer.call("forget_channel", {"channel_id": channel_id})


def _channel_id(stored_id: str) -> str:
    return unquote(stored_id, errors="surrogatepass")
