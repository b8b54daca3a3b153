"""A router on SQLite whose process a message can end. It prints what happens, as lines of JSON.

Its arguments are the store, a manner, and messages as CHAT:TEXT. With the manner `leaves`, no layer gives a
verdict, and the router stops cleanly. Otherwise the layer ends the process on the text `poison`: `at once`,
or `amid a turn` for the text `slow turn`.
"""

import json
import os
import sys

import anyio

from channel_sdk import Allow, InboundMessage, hookimpl
from router_core import Options
from router_core.testing import FakeChannel, Harness

CRASHED = 70


def report(*event):
    print(json.dumps(event), flush=True)


async def main(path, manner, *said):
    pairs = [text.split(":") for text in said]
    has_emitted, in_layer, in_agent, is_set_aside = (anyio.Event() for _ in range(4))

    class Channel(FakeChannel):
        @hookimpl
        async def run(self, emit):
            await emit(
                *(InboundMessage(chat_id=chat, sender_id="user", content=text) for chat, text in pairs)
            )
            has_emitted.set()

        @hookimpl
        async def send_message(self, chat_id, text):
            report("sent", chat_id, text)

    class Layer:
        @hookimpl
        async def review(self, message):
            await has_emitted.wait()
            in_layer.set()
            if manner == "leaves":
                await anyio.sleep_forever()
            if message.content == "poison":
                if manner == "amid a turn":
                    await in_agent.wait()
                os._exit(CRASHED)
            if message.content == "slow verdict":
                # The poison strikes meanwhile if it is screened beside this one. No event says otherwise.
                with anyio.move_on_after(0.5):
                    await is_set_aside.wait()
            return Allow()

    async def agent(turn):
        report("asked", turn.message.content)
        if turn.message.content == "slow turn":
            in_agent.set()
            await is_set_aside.wait()
        return turn.message.content

    def note(decision):
        report("decided", decision.message.content, decision.outcome)
        if decision.outcome == "set_aside":
            is_set_aside.set()

    chat = Harness(channel=Channel(), store={"use": "sqlite", "path": path}, options=Options(drain_seconds=0))
    chat.router.set_prompt_guardian(Layer())
    chat.router.set_agent(agent)
    chat.router.subscribe(note)
    async with chat:
        await has_emitted.wait()
        await (in_layer.wait() if manner == "leaves" else chat.settle())


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
