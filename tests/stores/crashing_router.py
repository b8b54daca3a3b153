"""A router on SQLite whose process a message can end. It prints what happens, as lines of JSON.

Its arguments are the store, a manner, and messages as CHAT:TEXT. With the manner `leaves`, no layer gives a
verdict, and the router stops cleanly. Otherwise the layer ends the process on the text `poison`: `at once`,
or `amid a turn` for the text `slow turn`. The manners `admit`, `respond` and `filter_response` name another
hook that does so, and the last on all text for the chat `a`.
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


def end_if(is_fatal):
    return os._exit(CRASHED) if is_fatal else Allow()


class OtherStages:
    def __init__(self, manner):
        self._manner = manner

    @hookimpl
    async def admit(self, message):
        return end_if(self._manner == "admit" and message.content == "poison")

    @hookimpl
    async def check_permission(self):
        return Allow()

    @hookimpl
    async def filter_response(self, chat_id):
        return end_if(self._manner == "filter_response" and chat_id == "a")


async def main(path, manner, *said):
    pairs = [text.split(":") for text in said]
    has_emitted, in_layer, in_agent, is_set_aside = (anyio.Event() for _ in range(4))

    class Channel(FakeChannel):
        @hookimpl
        async def run(self, emit):
            await emit(*(InboundMessage(chat, "user", text, id=text) for chat, text in pairs))
            has_emitted.set()

        @hookimpl
        async def send_message(self, chat_id, text):
            report("sent", chat_id, text)

    class Layer:
        @hookimpl
        async def review(self, message):
            if pairs and manner != "admit":
                await has_emitted.wait()
            in_layer.set()
            if manner == "leaves":
                await anyio.sleep_forever()
            if message.content == "poison" and manner in ("at once", "amid a turn"):
                with anyio.move_on_after(1 if manner == "amid a turn" else 0):  # none runs beside a suspect
                    await in_agent.wait()
                os._exit(CRASHED)
            if message.content == "slow verdict":
                # The poison strikes meanwhile if it is screened beside this one. No event says otherwise.
                with anyio.move_on_after(0.5):
                    await is_set_aside.wait()
            return Allow()

    async def agent(turn):
        report("asked", turn.message.content)
        end_if(manner == "respond" and turn.message.content == "poison")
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
    chat.router.set_user_permissions(layer := OtherStages(manner))
    chat.router.set_output_filter(layer)
    chat.router.set_agent(agent)
    chat.router.subscribe(note)
    async with chat:
        await has_emitted.wait()
        await (in_layer.wait() if manner == "leaves" else chat.settle())


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
