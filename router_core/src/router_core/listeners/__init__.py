"""The HTTP listeners of the `run` verb. Their libraries are imported only for a listener that is needed."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

import anyio

from channel_sdk import ChannelRouterError, UsageError
from router_core.config.setup import Setup
from router_core.router import Router

#: Seconds between two looks for a webhook channel that a reload has added.
WATCH_INTERVAL = 1.0


@asynccontextmanager
async def serve_listeners(router: Router, setup: Setup) -> AsyncIterator[None]:
    """Raises `UsageError` for a port that cannot be had, or an extra that is not installed."""
    async with AsyncExitStack() as listeners:
        if setup.monitoring:
            with _needing("metrics"):
                from router_core.listeners.server import listen
                from router_core.monitoring import monitoring_app
            await listeners.enter_async_context(
                listen(monitoring_app(router), setup.monitoring, "monitoring")
            )
        if _takes_webhooks(router):
            await _listen_for_webhooks(router, setup, listeners)
            yield
            return
        watch = asyncio.create_task(_listen_once_needed(router, setup, listeners))
        listeners.callback(watch.cancel)
        yield


async def _listen_for_webhooks(router: Router, setup: Setup, listeners: AsyncExitStack) -> None:
    with _needing("webhooks"):
        from router_core.listeners.server import listen
        from router_core.webhooks import webhook_app
    await listeners.enter_async_context(listen(webhook_app(router), setup.webhooks, "webhooks"))


async def _listen_once_needed(router: Router, setup: Setup, listeners: AsyncExitStack) -> None:
    while not _takes_webhooks(router):
        await anyio.sleep(WATCH_INTERVAL)
    try:
        await _listen_for_webhooks(router, setup, listeners)
    except ChannelRouterError as error:
        logging.getLogger("router_core").error("%s, and then restart", error)


def _takes_webhooks(router: Router) -> bool:
    return any(channel.connection.can("handle_webhook") for channel in router._channels.values())


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(f"{error.name} is missing: install router-core with its `{extra}` extra") from None
