"""The people on the fake Mattermost."""

import math
from contextlib import asynccontextmanager
from types import MappingProxyType
from unittest import mock

from fake_mattermost import BOT, COLLEAGUE, DM, GROUP, OTHER_BOT, TOKEN, USER, FakeMattermost, pings
from markdown_it import MarkdownIt

from channel_sdk.testing import Driver, Said, Seen, eventually


def as_read(markdown):
    """Return the words that a reader is shown."""
    blocks = []
    for block in MarkdownIt("commonmark", {"html": False}).parse(markdown):
        if block.type == "inline":
            blocks.append("".join("\n" if "break" in span.type else span.content for span in block.children))
        elif block.content:
            blocks.append(block.content.removesuffix("\n"))
    return "\n\n".join(blocks)


def as_said(post):
    return Said(post["channel_id"], post["user_id"], post["id"], post["root_id"] or None)


class MattermostDriver(Driver):
    lacks = MappingProxyType(
        {
            "webhooks": "posts come over a WebSocket",
            "quotes": "a reply names only its thread",
            "claimed_times": "only a system admin can set `create_at`",
        }
    )
    wrong_credentials = MappingProxyType({"access_token": "revokedtokenofthetestbot12"})
    missing_chat_id = "missing".ljust(26, "0")
    speaks_first = True
    mass_mention = "@channel @all @here _@ALL_ x.@here &#64;channel"

    def __init__(self, fake):
        self.fake = fake
        self._root_id = None

    @property
    def settings(self):
        return {"server_url": self.fake.url + self.fake.prefix, "access_token": TOKEN}

    async def wait_until_listening(self):
        # Until then a post may be heard by the catch-up, and not by the socket.
        await eventually(lambda: self.fake.links and self.fake.has_listed, "a WebSocket, and its catch-up")

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        if place == "thread" and not self._root_id:
            # People can reply to a notice too, and this root is then no message for the bot.
            self._root_id = (await self.fake.post("New header", type="system_header_change"))["id"]
        post = await self.fake.post(
            f"@clawia {text}" if mention else text,
            channel_id=DM if place == "dm" else GROUP,
            user_id={"user": USER, "bot": OTHER_BOT, "self": BOT}[speaker],
            root_id=self._root_id if place == "thread" else "",
            file_ids=[self.fake.store(file)] if file else [],
        )
        return as_said(post)

    async def say_under(self, text, root):
        first = await self.fake.post(root, user_id=COLLEAGUE)
        return as_said(first), as_said(await self.fake.post(f"@clawia {text}", root_id=first["id"]))

    async def say_forwarding(self, original):
        """The original is from before the bot came, so that it hears only the forward."""
        with mock.patch.object(self.fake, "resumable", {}):
            first = await self.fake.post(original, user_id=COLLEAGUE)
            await self.fake.post("added", type="system_add_to_channel", props={"addedUserId": BOT})
        return as_said(await self.fake.post(self.fake.permalink(first), DM))

    async def edit_said(self, said, text):
        await self.fake.update(said.id, message=text)

    async def delete_said(self, said):
        await self.fake.delete(said.id)

    async def seen(self, chat_id):
        return [
            Seen(
                text=as_read(post["message"]),
                thread_id=post["root_id"] or None,
                files=[self.fake.files[file_id] for file_id in post.get("file_ids", ())],
                pings=pings(post["message"]),
            )
            for post in self.fake.sent
            if post["channel_id"] == chat_id
        ]

    async def throttle(self, seconds):
        self.fake.throttled_for = math.ceil(seconds)
        return math.ceil(seconds)

    async def drop_link(self):
        await self.fake.drop_links()

    async def simulate_outage(self):
        self.fake.is_down = True

    async def say_malformed(self):
        await self.fake.post("unreadable", DM, metadata={"files": [{}]})


@asynccontextmanager
async def open_driver(prefix="/chat"):
    async with FakeMattermost(prefix) as fake:
        yield MattermostDriver(fake)
