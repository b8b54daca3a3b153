"""What the tests of `otel` share."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime

import anyio

from channel_router_otel import Config, Traces
from channel_sdk.testing import FakeHost


@asynccontextmanager
async def tracing(endpoint, host=None, **settings):
    observer = Traces(Config(endpoint, **settings), host or FakeHost())
    try:
        await observer.start()
        yield observer
    finally:
        with anyio.fail_after(30, shield=True):
            await observer.stop()


async def tell(observer, *events, time=None, record_text=False):
    for event in events:
        await observer.on_event(event, time or datetime.now(UTC), record_text)
