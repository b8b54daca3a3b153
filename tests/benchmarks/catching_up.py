"""One adapter on SQLite that stores its cursor, with a backlog to catch up on.

It is a plugin, named in the dist-info beside it, since an object that is handed to a router gets no `host`.
"""

import tempfile
import time
from collections import Counter

from load import Load, echoing, running, said, sqlite_in

from channel_sdk import hookimpl, hosting

MESSAGES, CHATS, PAGE = 6_400, 64, 100
#: The released commit's `emit` takes one message, and no values.
TAKES_PAGES = hasattr(hosting, "MAX_EMITTED")

adapter = Load()


@hookimpl
def manifest():
    return adapter.manifest()


@hookimpl
def create(host):
    adapter.host = host
    return adapter


async def catch_up(backlog):
    if TAKES_PAGES:
        for start in range(0, len(backlog), PAGE):
            page = backlog[start : start + PAGE]
            await adapter.emit(*page, values={"cursor": page[-1].id})
    else:
        for message in backlog:
            await adapter.emit(message)
            await adapter.host.storage.set("cursor", message.id)


async def rate():
    """Messages a second, from the first `emit` to the last send."""
    backlog, outcomes = [said(number, number % CHATS) for number in range(MESSAGES)], Counter()
    with tempfile.TemporaryDirectory() as folder:
        router = echoing(sqlite_in(folder))
        router.add_channel("load", "catching-up")
        router.subscribe(lambda decision: outcomes.update([decision.outcome]))
        async with running(router, adapter):
            began = time.perf_counter()
            await catch_up(backlog)
            await router.wait_idle()
            seconds = time.perf_counter() - began
            assert await adapter.host.storage.get("cursor") == backlog[-1].id
    assert (outcomes["overloaded"], adapter.sent) == (0, MESSAGES), outcomes
    return MESSAGES / seconds
