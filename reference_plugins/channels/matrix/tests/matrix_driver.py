"""People on a real Synapse, with fresh accounts for each test."""

import html
import re
import tempfile
from contextlib import asynccontextmanager
from types import MappingProxyType

import aiohttp
import matrix_people
from aiohttp import web
from matrix_people import Person, edit, in_thread, reply
from matrix_server import Proxy

from channel_sdk import Attachment
from channel_sdk.testing import Driver, Said, Seen, eventually

BOT_NAME = "Clawia"


class MatrixDriver(Driver):
    lacks = MappingProxyType(
        {
            "claimed_times": "only another homeserver can claim one, and none runs here",
            "forwards": "a forward is an unmarked copy",
        }
    )
    wrong_credentials = MappingProxyType({"access_token": "syt_not_a_token"})
    missing_chat_id = "!nowhere:localhost"
    speaks_first = True

    def __init__(self, proxy, bot, mara, key_folder):
        self.proxy, self.bot, self.mara = proxy, bot, mara
        self._key_folder = key_folder
        self._rooms = {}
        self._thread = None
        self._jun = None

    @property
    def settings(self):
        return {"server_url": self.proxy.url, "access_token": self.bot.token, "key_folder": self._key_folder}

    async def wait_until_listening(self):
        await eventually(lambda: self.proxy.polls, "the bot to sync")

    async def room(self, place="dm"):
        is_group = place != "dm"
        if is_group not in self._rooms:
            if is_group:
                self._jun = await Person.register(self.mara.http, "jun")
            others = [self._jun] if is_group else []
            self._rooms[is_group] = await self.mara.create_room(*others, joined=[self.bot])
        return self._rooms[is_group]

    async def jun(self):
        """Return the group's third member, who is only invited until this is called."""
        room = await self.room("group")
        await self._jun.call("POST", f"join/{room}", {})
        return self._jun

    def addressed(self, words):
        return matrix_people.text(f"{BOT_NAME}: {words}", self.bot)

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        room, person = await self.room(place), self.bot if speaker == "self" else self.mara
        content = {"msgtype": "m.notice" if speaker == "bot" else "m.text", "body": text, "m.mentions": {}}
        if mention:
            content |= {"body": f"{BOT_NAME}: {text}", "m.mentions": {"user_ids": [self.bot.id]}}
        if file:
            content |= {"msgtype": "m.file", "filename": file.filename, "url": await person.upload(file.data)}
            content["info"] = {"mimetype": file.media_type, "size": len(file.data)}
        thread = None
        if place == "thread":
            # The root is a sticker, which the bot does not hear.
            sticker = {"body": "root", "url": "mxc://localhost/root", "info": {}}
            thread = self._thread = self._thread or await person.send(room, sticker, "m.sticker")
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": thread}
        return Said(room, person.id, await person.send(room, content), thread)

    async def say_quoting(self, text, original):
        first = await self._say_as_jun(original)
        event_id = await self.mara.send(first.chat_id, reply(self.addressed(text), first.id))
        return first, Said(first.chat_id, self.mara.id, event_id)

    async def say_under(self, text, root):
        first = await self._say_as_jun(root)
        event_id = await self.mara.send(first.chat_id, in_thread(self.addressed(text), first.id))
        return first, Said(first.chat_id, self.mara.id, event_id, first.id)

    async def _say_as_jun(self, text):
        room, jun = await self.room("group"), await self.jun()
        return Said(room, jun.id, await jun.send(room, text))

    async def edit_said(self, said, text):
        await self.mara.send(said.chat_id, edit(matrix_people.text(text), said.id))

    async def delete_said(self, said):
        await self.mara.redact(said.chat_id, said.id)

    async def seen(self, chat_id):
        shown = {}
        for event in await self.mara.timeline(chat_id, self.bot):
            content, relation = event["content"], event["content"].get("m.relates_to", {})
            if relation.get("rel_type") == "m.replace":
                target = relation["event_id"]
                shown[target] = await self._show(shown[target].thread_id, content["m.new_content"], content)
            else:
                shown[event["event_id"]] = await self._show(relation.get("event_id"), content)
        return list(shown.values())

    async def _show(self, thread_id, content, *outer):
        # Without `m.mentions`, servers and clients look for names in the body.
        pings = [ping for each in (content, *outer) for ping in each.get("m.mentions", ["names in the body"])]
        if "url" in content:
            data = await self.mara.download(content["url"])
            file = Attachment(content["filename"], content["info"]["mimetype"], data)
            return Seen(thread_id=thread_id, files=[file], pings=pings)
        text = content["body"]
        if markup := content.get("formatted_body"):
            lines = re.sub(r"<br>|</?(pre|blockquote|h\d)>", "\n", markup)
            text = html.unescape(re.sub(r"<[^>]*>", "", lines))
        return Seen(text, thread_id, pings=pings)

    async def throttle(self, seconds):
        body = {"errcode": "M_LIMIT_EXCEEDED", "error": "Too Many Requests"}
        headers = {"Retry-After": f"{seconds:.0f}"}
        self.proxy.refusals["/send/"] = web.json_response(body, status=429, headers=headers)
        return seconds

    async def drop_link(self):
        await self.proxy.drop_links()
        self.proxy.polls.clear()

    async def simulate_outage(self):
        self.proxy.refusals["/send/"] = web.Response(status=503)

    async def say_malformed(self):
        await self.mara.send(await self.room(), {"msgtype": "m.image", "body": "it has no address", "url": 7})


@asynccontextmanager
async def open_driver():
    with tempfile.TemporaryDirectory() as folder:
        async with aiohttp.ClientSession() as http, Proxy(http) as proxy:
            bot, mara = await Person.register(http, "bot"), await Person.register(http, "mara")
            await bot.call("PUT", f"profile/{bot.id}/displayname", {"displayname": BOT_NAME})
            yield MatrixDriver(proxy, bot, mara, f"{folder}/keys")
