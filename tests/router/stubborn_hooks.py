"""Hooks that do not end when they are cancelled. As a program, it leaves one of each behind and exits."""

import logging
import sys

import anyio

from channel_sdk import Allow, ChatCommand, hookimpl
from router_core.engine import answers, sending
from router_core.testing import FakeChannel, Harness

KINDS = ["layer", "agent", "send", "command"]
WAYS = ["swallows", "shields"]


class Stubborn:
    """Its first `wait` lasts until `release`, whatever is thrown at it. Later ones return at once."""

    def __init__(self, way):
        self._way, self._released = way, anyio.Event()
        self.rounds, self.has_ended = 0, False

    def release(self):
        self._released.set()

    async def wait(self):
        if self.rounds:
            return
        while not self._released.is_set():
            self.rounds += 1
            if self._way == "shields":
                with anyio.CancelScope(shield=True):
                    await self._released.wait()
            else:
                try:  # noqa: SIM105
                    await self._released.wait()
                except BaseException:
                    pass
        self.has_ended = True


def harness_with(kind, hook):
    async def wait_in(place):
        if place == kind:
            await hook.wait()

    class Layer:
        @hookimpl
        async def review(self):
            await wait_in("layer")
            return Allow()

        @hookimpl
        def describe_chat_commands(self):
            return [ChatCommand("try", "Try it")]

        @hookimpl
        async def run_chat_command(self):
            await wait_in("command")

    class Channel(FakeChannel):
        @hookimpl
        async def send_message(self, chat_id, text):
            is_first = not hook.rounds
            await wait_in("send")
            if kind != "send" or not is_first:
                await super().send_message(chat_id, text, None, None, "")

    async def agent(turn):
        await wait_in("agent")
        return turn.message.content

    chat = Harness(channel=Channel())
    chat.router.add_layer("stubborn", Layer(), timeout=0.01)
    chat.router.set_prompt_guardian("stubborn")
    chat.router.set_agent(agent, timeout=0.01)
    return chat


async def leave_one_of_each_kind(way):
    for kind in KINDS:
        async with harness_with(kind, Stubborn(way)) as chat:
            await chat.emit("/try" if kind == "command" else "hello")
            if kind == "send":
                chat.clock.advance(await chat.clock.next_sleep())
            await chat.settle()
    logging.warning("leaving")
    print("left the router", flush=True)


if __name__ == "__main__":
    logging.basicConfig()
    sending.SEND_TIMEOUT = answers.COMMAND_TIMEOUT = 0.01
    anyio.run(leave_one_of_each_kind, sys.argv[2], backend=sys.argv[1])
