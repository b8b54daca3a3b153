"""The HTTP listeners of `run`. Their libraries are imported only for a listener that is needed."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

import anyio

from channel_sdk import UsageError
from router_core import Router
from router_core.admin import Setup

#: Seconds between checks for a webhook channel that a reload has added.
WATCH_INTERVAL = 0.25


@asynccontextmanager
async def serve_listeners(router: Router, setup: Setup) -> AsyncIterator[None]:
    """Run the router behind its listeners. Probes are answered, and work counted, while it starts and drains.

    Raises `UsageError` for a port that cannot be opened, or an extra that is not installed.
    """
    async with serve_monitoring(router, setup), router, serve_webhooks(router, setup):
        yield


@asynccontextmanager
async def serve_monitoring(router: Router, setup: Setup) -> AsyncIterator[None]:
    if setup.monitoring is None:
        yield
        return
    with _needing("metrics"):
        from channel_router.listeners.server import listen
        from router_core.monitoring import monitoring_app
    async with listen(monitoring_app(router), setup.monitoring, "monitoring"):
        yield


@asynccontextmanager
async def serve_webhooks(router: Router, setup: Setup) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if router.takes_webhooks:
            await _listen_for_webhooks(router, setup, stack)
        else:
            stack.callback(asyncio.create_task(_listen_once_needed(router, setup, stack)).cancel)
        yield


async def _listen_for_webhooks(router: Router, setup: Setup, stack: AsyncExitStack) -> None:
    with _needing("webhooks"):
        from channel_router.listeners.server import listen
        from router_core.webhooks import webhook_app
    await stack.enter_async_context(listen(webhook_app(router), setup.webhooks, "webhooks"))


async def _listen_once_needed(router: Router, setup: Setup, stack: AsyncExitStack) -> None:
    has_logged = False
    while True:
        await anyio.sleep(WATCH_INTERVAL)
        if router.takes_webhooks:
            try:
                return await _listen_for_webhooks(router, setup, stack)
            except UsageError as error:
                if not has_logged:
                    logging.getLogger("router_core").error("no webhook can arrive: %s", error)
                has_logged = True


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{error.name} is missing: install channel-router with its `{extra}` extra"
        ) from None
