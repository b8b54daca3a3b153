"""The people on the fake LINE, and the webhooks that they cause."""

import base64
import hmac
import json
import time
import uuid
from contextlib import asynccontextmanager
from types import MappingProxyType

from fake_line import BOT, GROUP, OTHER_USER, SECRET, TOKEN, TOO_FAST, USER, FakeLine

from channel_sdk import WebhookRequest
from channel_sdk.testing import Said, Seen, WebhookDriver

DM = MappingProxyType({"type": "user", "userId": USER})
IN_GROUP = MappingProxyType({"type": "group", "groupId": GROUP, "userId": USER})
OTHER_IN_GROUP = MappingProxyType({**IN_GROUP, "userId": OTHER_USER})


def signed(body, secret=SECRET):
    signature = base64.b64encode(hmac.digest(secret.encode(), body, "sha256")).decode()
    return WebhookRequest("POST", {"content-type": "application/json", "x-line-signature": signature}, body)


def webhook(*events):
    return signed(json.dumps({"destination": BOT, "events": events}, ensure_ascii=False).encode())


def event(kind, source, **fields):
    return {
        "type": kind,
        "mode": "active",
        "timestamp": int(time.time() * 1000),
        "source": dict(source),
        "webhookEventId": uuid.uuid4().hex[:26].upper(),
        "deliveryContext": {"isRedelivery": False},
        **fields,
    }


def chat_of(source):
    return source.get("groupId") or source.get("roomId") or source["userId"]


class LineDriver(WebhookDriver):
    lacks = MappingProxyType(
        {
            "threads": "LINE has none",
            "bots": "a group holds one official account",
            "own_messages": "no event echoes a send",
            "claimed_times": "a sender gives no time",
            "thread_roots": "LINE has no threads",
            "forwards": "a forward is not marked",
        }
    )
    signature_header = "x-line-signature"
    wrong_credentials = MappingProxyType({"access_token": "revoked+test/access+token="})
    missing_chat_id = "C" + "0" * 32
    speaks_first = True
    mass_mention = "@All {everyone}"

    def __init__(self, fake):
        self.fake = fake

    @property
    def settings(self):
        urls = {"api_url": self.fake.url, "data_url": f"{self.fake.url}/data"}
        return {"channel_secret": SECRET, "access_token": TOKEN, **urls}

    def message(self, source=DM, kind="text", **fields):
        """Return a message event whose tokens the fake will honour."""
        id = next(self.fake.ids)
        message = {"type": kind, "id": id, **fields}
        self.fake.reply_tokens[f"reply-{id}"] = chat_of(source)
        self.fake.quick_replies.pop(chat_of(source), None)
        if kind in ("text", "image", "video", "sticker"):
            message["quoteToken"] = f"quote-{id}"
            self.fake.quote_tokens[f"quote-{id}"] = chat_of(source)
        return event("message", source, replyToken=f"reply-{id}", message=message)

    def edit(self, message_id, text, **fields):
        """Return the event for an edit, which has a reply token of its own. Only groups have them."""
        self.fake.reply_tokens[token := f"reply-{next(self.fake.ids)}"] = GROUP
        message = {"type": "text", "id": message_id, "text": text, "quoteToken": f"quote-{message_id}"}
        return event("messageEdited", IN_GROUP, replyToken=token, message=message | fields)

    def picture(self, data, source=DM, **fields):
        picture = self.message(source, "image", contentProvider={"type": "line"}, **fields)
        self.fake.contents[picture["message"]["id"]] = data
        return picture

    def album(self, *pictures):
        whole = {"id": uuid.uuid4().hex.upper(), "total": len(pictures)}
        return [self.picture(data, imageSet=whole | {"index": n}) for n, data in enumerate(pictures, 1)]

    async def post(self, *events):
        return await self.deliver(webhook(*events))

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        """A file has no caption on LINE, so it follows the text as a message of its own."""
        source = DM if place == "dm" else IN_GROUP
        events = []
        if mention:
            mentionee = {"type": "user", "index": 0, "length": 4, "userId": BOT, "isSelf": True}
            events.append(self.message(source, text=f"@Ada {text}", mention={"mentionees": [mentionee]}))
        elif text:
            events.append(self.message(source, text=text))
        if file:
            events.append(self.message(source, "file", fileName=file.filename, fileSize=len(file.data)))
            self.fake.contents[events[-1]["message"]["id"]] = file.data
        await self.post(*events)
        return Said(chat_of(source), USER, events[0]["message"]["id"])

    async def say_batch(self, texts):
        events = [self.message(text=text) for text in texts]
        await self.post(*events)
        return [Said(USER, USER, each["message"]["id"]) for each in events]

    async def say_quoting(self, text, original):
        await self.post(first := self.message(OTHER_IN_GROUP, text=original))
        await self.post(reply := self.message(IN_GROUP, text=text, quotedMessageId=first["message"]["id"]))
        return Said(GROUP, OTHER_USER, first["message"]["id"]), Said(GROUP, USER, reply["message"]["id"])

    async def edit_said(self, said, text):
        assert said.chat_id == GROUP, "a message to an official account cannot be edited"
        await self.post(self.edit(said.id, text))

    async def delete_said(self, said):
        source = IN_GROUP if said.chat_id == GROUP else DM
        await self.post(event("unsend", source, unsend={"messageId": said.id}))

    async def seen(self, chat_id):
        return [
            Seen(message["text"], pings=list(message.get("substitution", ())))
            for chat, _, message in self.fake.sent
            if chat == chat_id
        ]

    def choices(self, chat_id):
        return [action["label"] for action in self.fake.quick_replies.get(chat_id, ())]

    async def click(self, chat_id, label, sender_id):
        """Nothing tells a tap from the same text, typed."""
        [text] = [action["text"] for action in self.fake.quick_replies[chat_id] if action["label"] == label]
        source = {**(IN_GROUP if chat_id == GROUP else DM), "userId": sender_id}
        assert chat_of(source) == chat_id
        await self.post(self.message(source, text=text))

    async def throttle(self, seconds):
        self.fake.refusals.append((429, TOO_FAST))

    async def simulate_outage(self):
        self.fake.refusals.append((503, "Service Unavailable"))

    async def say_malformed(self):
        await self.post(event("message", DM))

    def sign_wrongly(self, request):
        return signed(request.body, "0" * 32)

    def redelivery(self, request):
        events = json.loads(request.body)["events"]
        return webhook(*(each | {"deliveryContext": {"isRedelivery": True}} for each in events))


@asynccontextmanager
async def open_driver():
    async with FakeLine() as fake:
        yield LineDriver(fake)
