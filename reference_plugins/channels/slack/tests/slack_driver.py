"""The people on the fake Slack."""

import html
import math
import re
from contextlib import asynccontextmanager
from types import MappingProxyType

from fake_slack import (
    APP_TOKEN,
    BOT,
    BOT_TOKEN,
    DM,
    GROUP,
    OTHER,
    OTHER_BOT,
    USER,
    FakeSlack,
    pings,
    refusal,
    share,
)
from slack_blocks import buttons_of, shown_text

from channel_sdk.testing import Driver, Said, Seen, eventually


def as_read(text):
    """Return the words that a reader is shown: code without its fence, and links by their labels."""
    text = re.sub(r"```\n(.*?)\n```", r"\1", text, flags=re.DOTALL)
    return html.unescape(re.sub(r"<(?:[^<>|]*\|)?([^<>]*)>", r"\1", text))


def said(event):
    return Said(event["channel"], event["user"], event["ts"], event.get("thread_ts"))


class SlackDriver(Driver):
    lacks = MappingProxyType(
        {
            "webhooks": "events come over a socket",
            "quotes": "a reply goes into a thread, or shares the message",
        }
    )
    wrong_credentials = MappingProxyType({"bot_token": "xoxb-that-was-revoked"})
    missing_chat_id = "C0MISSING"
    speaks_first = True
    mass_mention = f"@channel @oncall <!everyone> <!subteam^S1> `<!here>` <@{USER}> &lt;!channel&gt;"

    def __init__(self, fake):
        self.fake = fake
        self._root = None

    @property
    def settings(self):
        return {"bot_token": BOT_TOKEN, "app_token": APP_TOKEN, "api_url": f"{self.fake.url}/api"}

    async def wait_until_listening(self):
        await eventually(lambda: self.fake.sockets, "a socket")

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        if place == "thread" and not self._root:
            # People can reply to a notice too, and this root is then no message for the bot.
            self._root = (await self.fake.post("set the topic", subtype="channel_topic"))["ts"]
        event = await self.fake.post(
            (f"<@{BOT}> " if mention else "") + html.escape(text, quote=False),
            channel=DM if place == "dm" else GROUP,
            user={"user": USER, "bot": OTHER_BOT, "self": BOT}[speaker],
            files=[self.fake.store(file)] if file else [],
            thread_ts=self._root if place == "thread" else None,
        )
        return said(event)

    async def say_under(self, text, root):
        first = await self.fake.post(html.escape(root, quote=False), user=OTHER)
        reply = await self.fake.post(
            html.escape(text, quote=False), thread_ts=first["ts"], parent_user_id=OTHER
        )
        await self.fake.change(first, reply_count=1, latest_reply=reply["ts"])
        return said(first), said(reply)

    async def say_forwarding(self, original):
        return said(await self.fake.post("", DM, attachments=[share(html.escape(original, quote=False))]))

    async def edit_said(self, said, text):
        await self.fake.change(self.fake.find(said.id), text=html.escape(text, quote=False))

    async def delete_said(self, said):
        await self.fake.delete(self.fake.find(said.id))

    async def seen(self, chat_id):
        return [
            Seen(
                text=as_read(shown_text(message)),
                thread_id=message.get("thread_ts"),
                files=[self.fake.files[file["id"]] for file in message.get("files", ())],
                pings=pings(message),
            )
            for message in self.fake.sent.values()
            if message["channel"] == chat_id
        ]

    async def click(self, chat_id, label, sender_id):
        message, button = [each for each in self._buttons(chat_id) if each[1]["text"]["text"] == label][-1]
        await self.fake.click(message, button, sender_id)

    def choices(self, chat_id):
        return [button["text"]["text"] for _, button in self._buttons(chat_id)]

    def _buttons(self, chat_id):
        in_chat = [event for event in self.fake.history if event["channel"] == chat_id]
        return [(message, button) for message in in_chat for button in buttons_of(message)]

    async def throttle(self, seconds):
        self.fake.fail(
            "chat.postMessage", refusal("ratelimited", 429, {"Retry-After": str(math.ceil(seconds))})
        )
        return math.ceil(seconds)

    async def drop_link(self):
        await self.fake.drop_links()

    async def simulate_outage(self):
        self.fake.fail("chat.postMessage", refusal("service_unavailable", 503))

    async def say_malformed(self):
        await self.fake.post("from nobody", DM, user=None)

    async def say_claiming_time(self, text, time):
        await self.fake.post(text, DM, attachments=[{"ts": int(time.timestamp())}])


@asynccontextmanager
async def open_driver():
    async with FakeSlack() as fake:
        yield SlackDriver(fake)
