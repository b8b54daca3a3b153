"""The people on the fake Twitch."""

import math
import time
from contextlib import asynccontextmanager
from types import MappingProxyType

from fake_twitch import (
    BOT,
    CLIENT_ID,
    CLIENT_SECRET,
    OTHER_BOT,
    OUTSIDER,
    PURGE,
    REFRESH_TOKEN,
    STREAMER,
    USER,
    WHISPER,
    FakeTwitch,
    refusal,
)

from channel_sdk.testing import Driver, Said, Seen, eventually


class TwitchDriver(Driver):
    lacks = MappingProxyType(
        {
            "line_breaks": "a message is one line",
            "threads": "a reply stands in the one stream of its chat",
            "thread_roots": "a reply brings only the message that it answers",
            "mass_mentions": "Twitch has none",
            "acks": "EventSub never replays an event",
            "webhooks": "events come over a WebSocket",
            "claimed_times": "a sender gives no time",
            "forwards": "Twitch has none",
            "edits": "a message cannot be edited",
        }
    )
    wrong_credentials = MappingProxyType({"refresh_token": "revoked+refresh/token0123456789"})
    missing_chat_id = "whisper:404"
    speaks_first = True

    def __init__(self, fake):
        self.fake = fake
        #: The subscription that the bot makes last.
        self.last_subscription = (PURGE, STREAMER)

    @property
    def settings(self):
        return {
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            "refresh_token": REFRESH_TOKEN,
            "rooms": ["Ops"],
            "api_url": f"{self.fake.url}/helix",
            "login_url": f"{self.fake.url}/oauth2",
            "eventsub_url": f"{self.fake.ws_url}/ws",
        }

    async def wait_until_listening(self):
        await eventually(lambda: self.fake.subscribed(*self.last_subscription), "the subscriptions")

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        user_id = {"user": USER, "bot": OTHER_BOT, "self": BOT}[speaker]
        if place == "dm":
            return Said(f"whisper:{user_id}", user_id, (await self.fake.whisper(text, user_id))["whisper_id"])
        event = await self.fake.chat(
            f"@Clawia {text}" if mention else text,
            user_id=user_id,
            badges=["bot-badge"] if speaker == "bot" else [],
        )
        return Said(STREAMER, user_id, event["message_id"])

    async def say_quoting(self, text, original):
        parent_id = (await self.fake.chat(original, user_id=OUTSIDER))["message_id"]
        event = await self.fake.chat(f"@Clawia {text}", parent_id=parent_id)
        return Said(STREAMER, OUTSIDER, parent_id), Said(STREAMER, USER, event["message_id"])

    async def delete_said(self, said):
        await self.fake.delete(said.id)

    async def seen(self, chat_id):
        """The name that Twitch puts before a reply is left out, as its own clients may."""
        whispers = [Seen(text) for to, text in self.fake.whispers if f"whisper:{to}" == chat_id]
        return whispers + [
            Seen(event["message"]["text"].partition(" ")[2] if event["reply"] else event["message"]["text"])
            for event in self.fake.events.values()
            if (event["broadcaster_user_id"], event["chatter_user_id"]) == (chat_id, BOT)
        ]

    async def throttle(self, seconds):
        reset = {"Ratelimit-Reset": str(math.ceil(time.time() + seconds))}
        for path in ("messages", "whispers"):
            self.fake.refusals[path].append(refusal(429, "Too Many Requests", reset))
        return seconds

    async def drop_link(self):
        await self.fake.drop_links()

    async def simulate_outage(self):
        for path in ("messages", "whispers"):
            self.fake.refusals[path].append(refusal(503, "down"))

    async def say_malformed(self):
        await self.fake.notify(WHISPER, {"whisper_id": "from nobody"})


@asynccontextmanager
async def open_driver():
    async with FakeTwitch() as fake:
        yield TwitchDriver(fake)
