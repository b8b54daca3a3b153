"""The people on the fake Telegram."""

import math
from contextlib import asynccontextmanager
from types import MappingProxyType

from fake_telegram import BOT, DM, FORUM, GROUP, OTHER, TOKEN, TOPIC, USER, FakeTelegram, Refusal, buttons_of

from channel_sdk import text_length
from channel_sdk.testing import Driver, Said, Seen, eventually

OTHER_BOT = {"id": 700200, "is_bot": True, "first_name": "CI", "username": "ci_bot"}


def entity(kind, text, words, **fields):
    """Mark the first `words` in `text`."""
    offset = text_length(text[: text.index(words)], "utf16")
    return {"type": kind, "offset": offset, "length": text_length(words, "utf16"), **fields}


def said(message):
    thread_id = str(TOPIC) if message.get("is_topic_message") else None
    return Said(str(message["chat"]["id"]), str(message["from"]["id"]), str(message["message_id"]), thread_id)


class TelegramDriver(Driver):
    lacks = MappingProxyType(
        {
            "webhooks": "the adapter polls",
            "thread_roots": "a topic opens with a name, and not with a message",
            "deletes": "Telegram does not tell bots of them",
        }
    )
    wrong_credentials = MappingProxyType({"token": "700100:revoked-Token_of_the_test_bot"})
    missing_chat_id = "-100999"
    speaks_first = True

    def __init__(self, fake):
        self.fake = fake

    @property
    def settings(self):
        return {"token": TOKEN, "api_url": self.fake.url}

    async def wait_until_listening(self):
        await eventually(lambda: self.fake.is_polled, "a poll")

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        chat = {"dm": DM, "group": GROUP, "thread": FORUM}[place]
        sender = {"user": USER, "bot": OTHER_BOT, "self": BOT}[speaker]
        fields = {"message_thread_id": TOPIC, "is_topic_message": True} if place == "thread" else {}
        if mention:
            text = f"@{BOT['username']} {text}"
            fields["caption_entities" if file else "entities"] = [
                entity("mention", text, f"@{BOT['username']}")
            ]
        if file:
            fields["document"] = self.fake.store(file.data) | {
                "file_name": file.filename,
                "mime_type": file.media_type,
            }
        if text:
            fields["caption" if file else "text"] = text
        return said(self.fake.post(chat, sender, **fields))

    async def say_quoting(self, text, original):
        parent = self.fake.post(GROUP, OTHER, text=original)
        return said(parent), said(self.fake.reply(parent, text=text))

    async def say_forwarding(self, original):
        return said(self.fake.forward(text=original))

    async def edit_said(self, said, text):
        handle = f"@{BOT['username']}"
        entities = [entity("mention", text, handle)] if handle in text else []
        self.fake.edit(int(said.id), text=text, entities=entities)

    async def seen(self, chat_id):
        return [
            Seen(
                text=sent.get("text", ""),
                thread_id=str(sent["message_thread_id"]) if "message_thread_id" in sent else None,
                files=[sent["file"]] if sent["file"] else (),
                pings=sent["pings"],
            )
            for sent in self.fake.sent
            if str(sent["chat"]["id"]) == chat_id
        ]

    async def click(self, chat_id, label, sender_id):
        sent, button = [each for each in self._buttons(chat_id) if each[1]["text"] == label][-1]
        [sender] = (user for user in (USER, OTHER) if str(user["id"]) == sender_id)
        self.fake.click(sent, button["callback_data"], sender)

    def choices(self, chat_id):
        return [button["text"] for _, button in self._buttons(chat_id)]

    def _buttons(self, chat_id):
        in_chat = [sent for sent in self.fake.sent if str(sent["chat"]["id"]) == chat_id]
        return [(sent, button) for sent in in_chat for button in buttons_of(sent)]

    async def throttle(self, seconds):
        wait = math.ceil(seconds)
        self.fake.refusals["sendMessage"] = [
            Refusal(429, f"Too Many Requests: retry after {wait}", retry_after=wait)
        ]
        return wait

    async def drop_link(self):
        await self.fake.drop_links()
        self.fake.is_polled = False

    async def simulate_outage(self):
        self.fake.refusals["sendMessage"] = [Refusal(503, "Service Unavailable")]

    async def say_malformed(self):
        self.fake.push(message={"text": "in no chat"})

    async def say_claiming_time(self, text, time):
        """A sender chooses a time by replying to a message of that time."""
        origin = {"type": "user", "sender_user": USER, "date": int(time.timestamp())}
        self.fake.post(text=text, external_reply={"origin": origin})


@asynccontextmanager
async def open_driver():
    async with FakeTelegram() as fake:
        yield TelegramDriver(fake)
