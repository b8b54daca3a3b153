import asyncio

import nonebot
from nonebot import adapters
from nonebot.message import event_preprocessor, handle_event
from race import STAGES, TEXT, Tally, race

tally = Tally()


class Segment(adapters.MessageSegment):
    @classmethod
    def get_message_class(cls):
        return Message

    def __str__(self):
        return self.data["text"]

    def is_text(self):
        return True


class Message(adapters.Message):
    @classmethod
    def get_segment_class(cls):
        return Segment

    @staticmethod
    def _construct(text):
        yield Segment("text", {"text": text})


class Event(adapters.Event):
    text: str

    def get_type(self):
        return "message"

    def get_message(self):
        return Message(self.text)

    def is_tome(self):
        return True

    get_event_name = get_event_description = get_user_id = get_session_id = get_type


class Adapter(adapters.Adapter):
    @classmethod
    def get_name(cls):
        return "stub"

    async def _call_api(self, bot, api, **data):
        raise NotImplementedError


class Stub(adapters.Bot):
    async def send(self, event, message, **keywords):
        tally.send(message)


nonebot.init(driver="~none", log_level="WARNING")
for _ in range(STAGES):

    @event_preprocessor
    async def stage(event: adapters.Event):
        tally.stages += 1


@nonebot.on_message().handle()
async def echo(bot: adapters.Bot, event: adapters.Event):
    await bot.send(event, event.get_plaintext())


stub = Stub(Adapter(nonebot.get_driver()), "bot")
asyncio.run(race(lambda: handle_event(stub, Event(text=TEXT)), tally))
