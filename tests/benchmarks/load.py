"""A channel for benchmarks: it emits what it is given, and counts what is sent."""

import asyncio
import gc
import logging
import time
from contextlib import asynccontextmanager
from pathlib import Path

import attrs

from channel_sdk import ChannelManifest, InboundMessage, hookimpl
from channel_sdk.hosting import STAGE_HOOKS
from router_core import Router

try:
    from channel_router.cli.run import collect_garbage_seldom
except ModuleNotFoundError:  # the released commit runs these benchmarks too
    from router_core.cli.run import collect_garbage_seldom

TEXT = "Could somebody check the disk on the server?"
#: Without it every sender would be a stranger. The released commit has neither the field nor strangers.
LOCAL = {"is_local": True} if "is_local" in attrs.fields_dict(ChannelManifest) else {}
#: In the order of the stages. The released commit lacks the last two.
DEFAULT_LAYERS = ("rate-limit", "sanitizer", "guardian", "roles", "confirm", "redact", "redact", "tool-rules")

logging.getLogger("router_core").setLevel(logging.ERROR)


class Load:
    def __init__(self):
        self.is_running = asyncio.Event()
        self.sent = 0
        self._answers = {}

    @hookimpl
    def manifest(self):
        return ChannelManifest(api_version=1, **LOCAL)

    @hookimpl
    async def run(self, emit):
        self.emit = emit
        self.is_running.set()

    @hookimpl
    async def send_message(self, chat_id):
        self.sent += 1
        if answer := self._answers.pop(chat_id, None):
            answer.set_result(time.perf_counter())

    async def exchange(self, message):
        """Return the seconds from `emit` to `send_message`."""
        answer = self._answers[message.chat_id] = asyncio.get_running_loop().create_future()
        began = time.perf_counter()
        await self.emit(message)
        return await answer - began


def said(number, chat, text=TEXT, **fields):
    return InboundMessage(f"chat{chat}", f"user{chat}", text, id=str(number), is_group=True, **fields)


def echoing(store="memory", *, layers=False, **keywords):
    router = Router(store, **keywords)
    router.set_agent("echo")
    for stage, layer in zip(STAGE_HOOKS, DEFAULT_LAYERS[: len(STAGE_HOOKS)], strict=True):
        getattr(router, f"set_{stage}")(*[layer] * layers)
    return router


def sqlite_in(folder):
    return {"use": "sqlite", "path": str(Path(folder, "router.db"))}


def loaded(router):
    """Run `router` with a `Load` as its channel `load`."""
    router.add_channel("load", load := Load())
    return running(router, load)


@asynccontextmanager
async def running(router, load):
    """Wait until `load` runs, and at the end until all is sent."""
    async with router:
        await load.is_running.wait()
        gc.unfreeze()  # what the last run left
        gc.collect()
        collect_garbage_seldom()  # as the command does
        yield load
        await router.wait_idle()
