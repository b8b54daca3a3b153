import asyncio
import itertools

from race import TEXT, Tally, race

from channel_sdk import Allow, InboundMessage, hookimpl
from router_core import Router

tally = Tally()


@hookimpl
async def count(self, message):
    tally.stages += 1
    return Allow()


class Counting:
    check_rate = sanitize = review = check_permission = process_reply = count


class Stub:
    def __init__(self):
        self.finished = asyncio.Event()
        self._ids = itertools.count()

    @hookimpl
    async def run(self, emit):
        async def exchange():
            self._echo = asyncio.get_running_loop().create_future()
            number = str(next(self._ids))
            await emit(InboundMessage(id=number, chat_id="room", sender_id="u", content=TEXT, is_group=True))
            await self._echo

        try:
            await race(exchange, tally)
        finally:
            self.finished.set()

    @hookimpl
    async def send_message(self, chat_id, text):
        tally.send(text)
        self._echo.set_result(None)


async def main():
    router, stub, layer = Router(), Stub(), Counting()
    router.add_channel("stub", stub)
    router.set_agent("echo")
    router.set_rate_limiter(layer)
    router.set_sanitizer(layer)
    router.set_prompt_guardian(layer)
    router.set_user_permissions(layer)
    router.set_permission_gate(layer)
    async with router:
        await stub.finished.wait()


asyncio.run(main())
