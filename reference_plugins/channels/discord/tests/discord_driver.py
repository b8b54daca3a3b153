"""The people on the fake Discord."""

import re
from collections import ChainMap
from contextlib import asynccontextmanager
from types import MappingProxyType

from discord_interactions import buttons_of
from fake_discord import (
    BOT,
    DM,
    GROUP,
    HIDDEN,
    OTHER,
    OTHER_BOT,
    ROLE,
    THREAD,
    TOKEN,
    USER,
    USERS,
    FakeDiscord,
    pings,
)

from channel_sdk.testing import Driver, Said, Seen, eventually


def as_read(content):
    """Return the words that a reader is shown: code without its fence, and the rest without escapes."""
    return re.sub(
        r"```\w*\n(.*?)\n```|\\([^\w\s]|_)", lambda found: found[1] or found[2], content, flags=re.S
    )


class DiscordDriver(Driver):
    lacks = MappingProxyType({"webhooks": "messages come over the Gateway"})
    wrong_credentials = MappingProxyType({"token": "reset.token-of-the.test_bot"})
    missing_chat_id = "404" * 6
    speaks_first = True
    mass_mention = f"@everyone @here <@&{ROLE}> `@everyone <@{USER}>`"

    def __init__(self, fake):
        self.fake = fake

    @property
    def settings(self):
        return {"token": TOKEN, "api_url": f"{self.fake.url}/api/v10"}

    async def wait_until_listening(self):
        await eventually(lambda: self.fake.gateway.links, "a session on the Gateway")

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        message = await self.fake.post(
            f"<@{BOT}> {text}" if mention else text,
            channel_id={"dm": DM, "group": GROUP, "thread": THREAD}[place],
            user_id={"user": USER, "bot": OTHER_BOT, "self": BOT}[speaker],
            files=[file] if file else [],
        )
        return self._said(message)

    async def say_quoting(self, text, original):
        parent = await self.fake.post(original, user_id=OTHER)
        return self._said(parent), self._said(await self.fake.reply(parent, text))

    async def say_under(self, text, root):
        starter = await self.fake.post(root, user_id=OTHER)
        await self.fake.open_thread(starter["id"])
        reference = {"message_id": starter["id"], "channel_id": GROUP}
        await self.fake.post("", starter["id"], type=21, message_reference=reference)
        return self._said(starter), self._said(await self.fake.post(text, starter["id"]))

    async def say_forwarding(self, original):
        return self._said(await self.fake.forward(await self.fake.post(original, HIDDEN, OTHER)))

    async def edit_said(self, said, text):
        await self.fake.update(self._message(said), content=text)

    async def delete_said(self, said):
        await self.fake.delete(self._message(said))

    def _said(self, message):
        parent_id = self.fake.parents.get(channel_id := message["channel_id"])
        return Said(parent_id or channel_id, message["author"]["id"], message["id"], parent_id and channel_id)

    def _message(self, said):
        return self.fake.messages[said.thread_id or said.chat_id][said.id]

    def _messages(self, chat_id):
        threads = [thread_id for thread_id, parent_id in self.fake.parents.items() if parent_id == chat_id]
        return ChainMap(*(self.fake.messages.get(each, {}) for each in [chat_id, *threads]))

    async def seen(self, chat_id):
        messages = self._messages(chat_id)
        return [
            Seen(
                text=as_read(message["content"]),
                thread_id=self._said(message).thread_id,
                files=[self.fake.files[file["id"]] for file in message["attachments"]],
                pings=pings(body),
            )
            for message_id, body in self.fake.sent.items()
            if (message := messages.get(message_id))
        ]

    async def click(self, chat_id, label, sender_id):
        message, button = [each for each in self._buttons(chat_id) if each[1]["label"] == label][-1]
        await self.fake.interactions.click(message, button["custom_id"], USERS[sender_id])

    def choices(self, chat_id):
        return [button["label"] for _, button in self._buttons(chat_id)]

    def _buttons(self, chat_id):
        messages = sorted(self._messages(chat_id).values(), key=lambda message: int(message["id"]))
        return [(message, button) for message in messages for button in buttons_of(message)]

    async def throttle(self, seconds):
        self.fake.throttle(seconds)
        return seconds

    async def drop_link(self):
        await self.fake.drop_links()

    async def simulate_outage(self):
        self.fake.faults.append(self.fake.error(503, 0, "upstream connect error"))

    async def say_malformed(self):
        await self.fake.post("unreadable", DM, timestamp="never")

    async def say_claiming_time(self, text, time):
        await self.fake.post(text, DM, embeds=[{"type": "rich", "timestamp": time.isoformat()}])


@asynccontextmanager
async def open_driver():
    async with FakeDiscord() as fake:
        yield DiscordDriver(fake)
