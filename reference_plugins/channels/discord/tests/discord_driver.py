"""The people on the fake Discord."""

import re
from contextlib import asynccontextmanager
from types import MappingProxyType

from fake_discord import BOT, DM, GROUP, OTHER_BOT, ROLE, THREAD, TOKEN, USER, FakeDiscord, pings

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
        thread_id = THREAD if place == "thread" else None
        return Said(DM if place == "dm" else GROUP, message["author"]["id"], message["id"], thread_id)

    async def seen(self, chat_id):
        messages = self.fake.messages[chat_id] | (self.fake.messages[THREAD] if chat_id == GROUP else {})
        return [
            Seen(
                text=as_read(message["content"]),
                thread_id=THREAD if message["channel_id"] == THREAD else None,
                files=[self.fake.files[file["id"]] for file in message["attachments"]],
                pings=pings(body),
            )
            for message_id, body in self.fake.sent.items()
            if (message := messages.get(message_id))
        ]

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
