"""It is given an `Update` that is built once, since no other contestant parses a payload."""

import asyncio

from aiogram import Bot, Dispatcher
from aiogram.client.session.base import BaseSession
from aiogram.types import Update
from race import STAGES, TEXT, Tally, race

tally = Tally()


class Stub(BaseSession):
    async def make_request(self, bot, method, timeout=None):
        tally.send(method.text)

    async def close(self):
        pass

    def stream_content(self, *arguments, **keywords):
        raise NotImplementedError


async def stage(handler, event, data):
    tally.stages += 1
    return await handler(event, data)


async def echo(message):
    await message.answer(message.text)


bot, dispatcher = Bot("42:STUB", session=Stub()), Dispatcher()
for _ in range(STAGES):
    dispatcher.message.outer_middleware(stage)
dispatcher.message.register(echo)
sender, chat = {"id": 7, "is_bot": False, "first_name": "u"}, {"id": -1, "type": "group"}
payload = {
    "update_id": 1,
    "message": {"message_id": 1, "date": 1, "chat": chat, "from": sender, "text": TEXT},
}
update = Update.model_validate(payload, context={"bot": bot})
asyncio.run(race(lambda: dispatcher.feed_update(bot, update), tally))
