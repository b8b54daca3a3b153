"""An observer that sends one OpenTelemetry trace for each message."""

__version__ = "0.2.0"

import os
from datetime import datetime
from typing import TYPE_CHECKING

import anyio.to_thread

from channel_router_otel._config import Config, find_endpoint, header_secrets
from channel_sdk import Decision, Event, Host, ObserverManifest, SendEnded, ToolDecided, TurnEnded, hookimpl

if TYPE_CHECKING:
    from channel_router_otel._sender import Sender
    from channel_router_otel._spans import Spans


@hookimpl
def manifest() -> ObserverManifest:
    return ObserverManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config, host: Host) -> "Traces":
    return Traces(config, host)


class Traces:
    def __init__(self, config: Config, host: Host) -> None:
        self._config, self._host = config, host
        self._sender: Sender | None = None
        self._spans: Spans | None = None

    @hookimpl
    async def start(self) -> None:
        endpoint = find_endpoint(self._config, os.environ)
        for secret in header_secrets(self._config, os.environ):
            self._host.add_secret(secret)
        self._sender, self._spans = await anyio.to_thread.run_sync(self._load, endpoint)
        self._sender.start()

    @hookimpl
    async def stop(self) -> None:
        if self._sender:
            await self._sender.stop()

    @hookimpl
    async def on_event(self, event: Event, time: datetime, record_text: bool) -> None:
        assert self._sender, "`start` runs first"
        assert self._spans
        is_known = isinstance(event, Decision | TurnEnded | SendEnded | ToolDecided)
        if is_known and self._spans.is_sampled(event.id):
            await self._sender.wait_for_room()
            self._spans.record(event, time.timestamp(), record_text)

    @hookimpl
    async def forget(self) -> str:
        # The address is left out, since its path or query may hold a key.
        return "erased nothing: exported traces cannot be recalled, so erase any about them at the receiver"

    def _load(self, endpoint: str) -> "tuple[Sender, Spans]":
        """The libraries are slow to import, which a command that only lists plugins should not wait for."""
        from channel_router_otel._exporter import Exporter
        from channel_router_otel._sender import Sender
        from channel_router_otel._spans import Spans

        sender = Sender(Exporter(endpoint, self._config.headers), self._host)
        return sender, Spans(self._config, sender, self._host.redact)
