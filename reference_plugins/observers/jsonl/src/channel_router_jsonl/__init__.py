"""An observer that writes each event as one line of JSON."""

__version__ = "0.2.0"

from datetime import datetime
from pathlib import Path

import attrs

from channel_router_jsonl._lines import event_line
from channel_router_jsonl._output import Output
from channel_router_jsonl._writer import Writer
from channel_sdk import Event, Host, ObserverManifest, hookimpl


@attrs.frozen
class Config:
    path: Path | None = attrs.field(default=None)

    @path.validator
    def _check_path(self, _: object, path: Path | None) -> None:
        if path and path.name == "-":
            raise ValueError("path would be a file named -: for standard output, leave path out")


@hookimpl
def manifest() -> ObserverManifest:
    return ObserverManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config, host: Host) -> "JsonLines":
    return JsonLines(config, host)


class JsonLines:
    def __init__(self, config: Config, host: Host) -> None:
        self._config, self._host = config, host
        self._writer: Writer | None = None

    @hookimpl
    async def start(self) -> None:
        self._writer = Writer(Output(self._config.path), self._host)
        await self._writer.start()

    @hookimpl
    async def stop(self) -> None:
        if self._writer:
            await self._writer.stop()

    @hookimpl
    async def on_event(self, event: Event, time: datetime, record_text: bool) -> None:
        assert self._writer, "`start` runs first"
        if line := event_line(event, time, record_text, self._host.redact):
            await self._writer.add(line)

    @hookimpl
    async def on_missed(self, count: int) -> None:
        assert self._writer, "`start` runs first"
        self._writer.add_gap(count)

    @hookimpl
    async def forget(self) -> str:
        where = self._config.path or "what it wrote to standard output"
        return f"erased nothing: the audit trail is never rewritten, so any lines about them stay in {where}"
