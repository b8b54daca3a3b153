import asyncio

from nanobot.bus.events import OutboundMessage
from nanobot.bus.queue import MessageBus
from nanobot.channels.base import BaseChannel
from nanobot.channels.manager import ChannelManager
from nanobot.config.schema import Config
from race import STAGES, TEXT, Tally, race

tally = Tally()


class Stub(BaseChannel):
    name = "stub"

    async def start(self):
        pass

    async def stop(self):
        pass

    async def send(self, message):
        tally.send(message.content)
        self._echo.set_result(None)

    async def exchange(self):
        self._echo = asyncio.get_running_loop().create_future()
        await self._handle_message("u", "room", TEXT)
        await self._echo


async def stage(message):
    tally.stages += 1


async def echo(bus):
    while True:
        message = await bus.consume_inbound()
        for _ in range(STAGES):
            await stage(message)
        await bus.publish_outbound(OutboundMessage(message.channel, message.chat_id, message.content))


async def main():
    bus = MessageBus()
    manager = ChannelManager(Config.model_validate({"channels": {"websocket": {"enabled": False}}}), bus)
    stub = manager.channels["stub"] = Stub({"allow_from": ["*"]}, bus)
    await manager.start_all()
    agent = asyncio.create_task(echo(bus))
    await race(stub.exchange, tally)
    agent.cancel()
    await manager.stop_all()


asyncio.run(main())
