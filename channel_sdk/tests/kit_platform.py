"""Pager, a made-up platform with every feature that the kit knows: its fake and its drivers."""

# ruff: noqa: RUF012

import hashlib
import hmac
import html
import itertools
import json
import re
import time
from collections import defaultdict
from contextlib import asynccontextmanager

import attrs
from aiohttp import web

from channel_sdk import Attachment, WebhookRequest
from channel_sdk.testing import Driver, Said, Seen, WebhookDriver, eventually
from channel_sdk.testing.server import FakeServer

TOKEN = "pager-token-1234"
MAX_BYTES = 100
MAX_BYTES_WITH_BUTTONS = 80
CHATS = ("dm", "room")


class FakePager(FakeServer):
    def __init__(self):
        self.ids = map(str, itertools.count(1))
        self.unacknowledged = {}
        self.posts = defaultdict(dict)
        self.files = {}
        #: The labels and values under each of the bot's posts, by chat and id.
        self.buttons = defaultdict(dict)
        #: What people have said, by its id.
        self.history = {}
        self.wait = None
        self.is_down = False

    def routes(self):
        return [web.get("/events", self.events), web.post("/{method}", self.call)]

    async def events(self, request):
        assert request.headers["Authorization"] == TOKEN
        link = await self.accept(request)
        for event in [] if "only_new" in request.query else list(self.unacknowledged.values()):
            await link.send_json(event)
        async for frame in link:
            self.unacknowledged.pop(frame.data, None)
        return link

    async def call(self, request):
        if request.headers["Authorization"] != TOKEN:
            raise web.HTTPUnauthorized
        body = await request.json()
        match request.match_info["method"]:
            case "me" | "typing":
                return web.json_response("me")
            case "download":
                return web.json_response(self.files[body["file"]].hex())
            case "look_up":
                return web.json_response(self.history.get(body["message"]))
            case "post":
                return web.json_response(self.post(**body))

    def post(self, chat, thread, text="", file=None, id=None, pings=True, buttons=()):
        wait, self.wait = self.wait, None
        if wait:
            raise web.HTTPTooManyRequests(headers={"Retry-After": str(wait)})
        is_down, self.is_down = self.is_down, False
        if is_down:
            raise web.HTTPServiceUnavailable
        if chat not in CHATS:
            raise web.HTTPNotFound
        text = html.unescape(re.sub(r"<[^>]*>", "", text))
        if len(text.encode()) > (MAX_BYTES_WITH_BUTTONS if buttons else MAX_BYTES):
            raise web.HTTPBadRequest
        files = [Attachment("file", "application/octet-stream", bytes.fromhex(file))] if file else []
        id = id or next(self.ids)
        self.buttons[chat][id] = dict(buttons)
        self.posts[chat][id] = Seen(
            text, thread, files, ["everyone"] if pings and "@everyone" in text else []
        )
        return id


class PagerDriver(Driver):
    lacks = {"webhooks": "these settings use the socket"}
    wrong_credentials = {"token": "wrong-token-5678"}
    missing_chat_id = "nowhere"
    speaks_first = True

    def __init__(self, fake):
        self.fake = fake

    @property
    def settings(self):
        return {"url": self.fake.url, "token": TOKEN}

    async def wait_until_listening(self):
        await eventually(lambda: self.fake.links, "a link")

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        [said] = await self.publish([self.event(text, place, speaker, mention, file)])
        return said

    def event(self, text, place="dm", speaker="user", mention=False, file=None):
        id = next(self.fake.ids)
        if file:
            self.fake.files[id] = file.data
        return {
            "id": id,
            "chat": "dm" if place == "dm" else "room",
            "thread": "topic" if place == "thread" else None,
            "user": {"user": "mara", "bot": "robot", "self": "me"}[speaker],
            "text": f"@pager {text}" if mention else text,
            "has_file": bool(file),
            "received": time.time(),
            "written": time.time(),
        }

    async def publish(self, events):
        self.fake.history |= {event["id"]: event for event in events}
        await self.push(events)
        return [Said(event["chat"], event["user"], event["id"], event["thread"]) for event in events]

    async def push(self, events):
        for event in events:
            self.fake.unacknowledged[event["id"]] = event
            for link in self.fake.links:
                await link.send_json(event)

    async def seen(self, chat_id):
        return list(self.fake.posts[chat_id].values())

    async def throttle(self, seconds):
        self.fake.wait = seconds
        return seconds

    async def drop_link(self):
        await self.fake.drop_links()

    async def simulate_outage(self):
        self.fake.is_down = True

    async def say_malformed(self):
        await self.push([{"id": next(self.fake.ids)}])

    async def say_claiming_time(self, text, time):
        await self.push([self.event(text) | {"written": time.timestamp()}])

    async def say_quoting(self, text, original):
        first = self.event(original, "group") | {"user": "jun"}
        return await self.publish([first, self.event(text, "group") | {"quotes": first["id"]}])

    async def say_under(self, text, root):
        first = self.event(root, "group") | {"user": "jun"}
        return await self.publish([first, self.event(text, "group") | {"thread": first["id"]}])

    async def say_forwarding(self, original):
        [said] = await self.publish([self.event(original) | {"forwarded_from": "jun"}])
        return said

    async def edit_said(self, said, text):
        self.fake.history[said.id] = event = self.fake.history[said.id] | {"text": text}
        await self.push([event | {"id": next(self.fake.ids), "edits": said.id}])

    async def delete_said(self, said):
        del self.fake.history[said.id]
        await self.push([{"id": next(self.fake.ids), "chat": said.chat_id, "deletes": said.id}])

    def choices(self, chat_id):
        return [label for buttons in self.fake.buttons[chat_id].values() for label in buttons]

    async def click(self, chat_id, label, sender_id):
        *_, (id, buttons) = (each for each in self.fake.buttons[chat_id].items() if label in each[1])
        where = {"chat": chat_id, "thread": self.fake.posts[chat_id][id].thread_id}
        await self.push([self.event(buttons[label]) | where | {"user": sender_id, "clicks": id}])


class PagerWebhookDriver(WebhookDriver, PagerDriver):
    lacks = {}
    signature_header = "x-signature"

    async def push(self, events):
        await self.deliver(signed(WebhookRequest("POST", {}, json.dumps(events).encode()), TOKEN))

    def sign_wrongly(self, request):
        return signed(request, "another key")

    async def say_batch(self, texts):
        return await self.publish([self.event(text) for text in texts])


def signed(request, key):
    signature = hmac.new(key.encode(), request.body, hashlib.sha256).hexdigest()
    return attrs.evolve(request, headers={"x-signature": signature})


@asynccontextmanager
async def open_driver(driver_type=PagerDriver):
    async with FakePager() as fake:
        yield driver_type(fake)
