"""Layers, agents and messages that several of these tests use."""

import inspect
import re
from collections import deque

import anyio

from channel_sdk import Allow, hookimpl
from router_core import TriggerConfig
from router_core.stores.memory import MemoryStore

INBOUND_STAGES = ["rate_limiter", "sanitizer", "prompt_guardian", "user_permissions", "permission_gate"]
STAGES = [*INBOUND_STAGES, "output_filter"]
MENTION = TriggerConfig(mode="mention")
SECRET = "Zq7-Kw9Vx2Jy5"
#: Fields of a message in a group.
ROOM = {"chat_id": "room", "is_group": True}


class Layer:
    """Serves any stage. It gives its `answers` in order, and then repeats the last.

    An answer is a verdict, an exception to raise, or an async function of the message or the text.
    """

    def __init__(self, *answers, trail=None):
        self.answers = deque(answers or [Allow()])
        #: The name of each hook that was called. Layers may share one.
        self.trail = [] if trail is None else trail
        self.offers = []

    async def _answer(self, hook, **offered):
        self.trail.append(hook)
        self.offers.append(offered)
        answer = self.answers.popleft() if len(self.answers) > 1 else self.answers[0]
        if isinstance(answer, BaseException):
            raise answer
        if inspect.iscoroutinefunction(answer):
            return await answer(offered.get("message") or offered["text"])
        return answer

    @hookimpl
    async def check_rate(self, message, role, will_trigger):
        return await self._answer("check_rate", message=message, role=role, will_trigger=will_trigger)

    @hookimpl
    async def sanitize(self, message, role, will_trigger):
        return await self._answer("sanitize", message=message, role=role, will_trigger=will_trigger)

    @hookimpl
    async def review(self, message, context, will_trigger):
        return await self._answer("review", message=message, context=context, will_trigger=will_trigger)

    @hookimpl
    async def check_permission(self, message, role, will_trigger):
        return await self._answer("check_permission", message=message, role=role, will_trigger=will_trigger)

    @hookimpl
    async def process_reply(self, message, role, will_trigger):
        return await self._answer("process_reply", message=message, role=role, will_trigger=will_trigger)

    @hookimpl
    async def filter_response(self, text, channel_id, chat_id, is_group):
        where = {"channel_id": channel_id, "chat_id": chat_id, "is_group": is_group}
        return await self._answer("filter_response", text=text, **where)


class Held:
    """`work` is an agent's turn, or a layer's answer, that goes on until `release`."""

    def __init__(self, result="done"):
        self.result = result
        self.begun, self._released = anyio.Event(), anyio.Event()

    def release(self):
        self._released.set()

    async def work(self, _):
        self.begun.set()
        await self._released.wait()
        if isinstance(self.result, Exception):
            raise self.result
        return self.result


class SlowStore(MemoryStore):
    """The first commit for which `is_slow` holds takes effect, and returns only after `slow.release`."""

    def __init__(self, is_slow):
        super().__init__()
        self._is_slow, self.slow = is_slow, Held()

    @hookimpl
    async def commit(self, batch):
        results = await super().commit(batch)
        for changes in batch:
            if self._is_slow(changes) and not self.slow.begun.is_set():
                await self.slow.work(changes)
        return results


async def hang(_):
    await anyio.sleep_forever()


async def let_others_run():
    """Give every task that waits only for the event loop the time to get as far as it can."""
    for _ in range(20):
        await anyio.lowlevel.checkpoint()


def with_roles(chat, **config):
    """Give a harness the layer `roles`, with these lists of senders on its channel."""
    chat.router.add_layer("roles", "roles", {role: {"test": senders} for role, senders in config.items()})
    chat.router.set_user_permissions("roles")
    return chat


def context_of(turn):
    return [message.content for message in turn.context]


def code_in(question):
    return re.search(r"yes (\w+) or no \1$", question)[1]


def with_secret(chat, secret=SECRET):
    """Configure a secret somewhere in the harness's router. Needs the fixture `pagers`."""
    chat.router.add_channel("pager", "pager", {"token": secret})
    return chat
