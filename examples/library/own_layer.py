"""A layer that is a plain object, and a subscriber to decisions, on the test kit's fake channel.

It prints:

    triggered: a direct message
    deflected: has a link
    ['hello', 'No links, please.']
"""

import anyio

from channel_sdk import Allow, InboundMessage, Stop, hookimpl
from router_core import Router
from router_core.testing import FakeChannel


class NoLinks:
    @hookimpl
    async def review(self, message):
        return Stop("has a link", reply="No links, please.") if "://" in message.content else Allow()


async def main():
    channel = FakeChannel()
    router = Router()
    router.add_channel("support", channel)
    router.set_agent("echo")
    router.set_prompt_guardian("guardian", NoLinks())
    router.subscribe(lambda decision: print(decision.outcome, decision.reason, sep=": "))
    async with router:
        for text in ("hello", "see https://example.org"):
            await channel.receive(InboundMessage(chat_id="1", sender_id="ines", content=text))
            await router.wait_idle()
    print(channel.texts)


anyio.run(main)
