"""A strict fake of Twitch's login service, Helix and EventSub."""

import asyncio
import time
import uuid
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus

import attrs
from aiohttp import WSMsgType, web

from channel_sdk.testing.server import FakeServer

CLIENT_ID = "testclientid0123456789abcdefgh"
CLIENT_SECRET = "testclientsecret0123456789abcd"
REFRESH_TOKEN = "first+refresh/token0123456789abcdefghij"
BOT, USER, OTHER_BOT, STREAMER, COSTREAMER, OUTSIDER = "1001", "1002", "1003", "2001", "2002", "2003"
NAMES = {
    BOT: "Clawia",
    USER: "Mara",
    OTHER_BOT: "Tally",
    STREAMER: "Ops",
    COSTREAMER: "Dev",
    OUTSIDER: "Guest",
}
MESSAGE, WHISPER = "channel.chat.message", "user.whisper.message"
DELETION, PURGE = "channel.chat.message_delete", "channel.chat.clear_user_messages"
SCOPES = dict.fromkeys((MESSAGE, DELETION, PURGE), "user:read:chat") | {WHISPER: "user:manage:whispers"}


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}123Z"


def account(prefix, user_id):
    name = NAMES.get(user_id)
    return {f"{prefix}_id": user_id, f"{prefix}_login": name and name.lower(), f"{prefix}_name": name}


def frame(kind, payload, **metadata):
    head = {"message_id": str(uuid.uuid4()), "message_type": kind, "message_timestamp": now()}
    return {"metadata": head | metadata, "payload": payload}


def refusal(status, message, headers=None):
    body = {"error": HTTPStatus(status).phrase, "status": status, "message": message}
    return web.json_response(body, status=status, headers=headers)


def drop(code):
    reason = {"code": code, "message": "Your message was not sent."}
    return web.json_response({"data": [{"message_id": "", "is_sent": False, "drop_reason": reason}]})


@attrs.define
class Session:
    link: web.WebSocketResponse
    id: str = attrs.Factory(lambda: uuid.uuid4().hex)
    subscriptions: list[dict] = attrs.Factory(list)


class FakeTwitch(FakeServer):
    def __init__(self):
        self.client_secret = CLIENT_SECRET
        #: Each works once, as a public application's do.
        self.refresh_tokens = {REFRESH_TOKEN}
        self.access_tokens = set()
        self.scopes = ["user:read:chat", "user:write:chat", "user:manage:whispers"]
        self.renewals = self.validations = 0
        #: Seconds, as the welcome states them. None is ever sent unasked.
        self.keepalive = 600
        self.sessions = []
        self.banned_in = set()
        #: Answers for the next calls, by the last part of their path.
        self.refusals = defaultdict(list)
        #: Awaited before a renewal is answered, and before a hand-over's welcome.
        self.before_renewal = self.before_hand_over = lambda: asyncio.sleep(0)
        self.events = {}
        self.whispers = []
        self._whisperers = set()
        self._send_times = defaultdict(list)
        self.clock = time.monotonic
        #: Seconds between two messages in one chat.
        self.chat_gap = 1

    def routes(self):
        return [
            web.post("/oauth2/token", self._renew),
            web.get("/oauth2/validate", self._validate),
            web.get("/helix/users", self._helix(self._users)),
            web.post("/helix/eventsub/subscriptions", self._helix(self._subscribe)),
            web.post("/helix/chat/messages", self._helix(self._send)),
            web.post("/helix/whispers", self._helix(self._send_whisper)),
            web.get("/ws", self._serve_socket),
        ]

    # The login service

    async def _renew(self, request):
        form = await request.post()
        assert form["grant_type"] == "refresh_token"
        if form["client_id"] != CLIENT_ID:
            return refusal(400, "invalid client")
        if form.get("client_secret") != self.client_secret:
            return refusal(403, "invalid client secret")
        if form["refresh_token"] not in self.refresh_tokens:
            return refusal(400, "Invalid refresh token")
        self.refresh_tokens.remove(form["refresh_token"])
        self.refresh_tokens.add(refresh := uuid.uuid4().hex)
        self.access_tokens.add(access := uuid.uuid4().hex)
        self.renewals += 1
        await self.before_renewal()
        tokens = {"access_token": access, "refresh_token": refresh, "token_type": "bearer"}
        return web.json_response(tokens | {"scope": self.scopes, "expires_in": 14_000})

    async def _validate(self, request):
        if self.refusals["validate"]:
            return self.refusals["validate"].pop(0)
        if request.headers["Authorization"].removeprefix("OAuth ") not in self.access_tokens:
            return refusal(401, "invalid access token")
        self.validations += 1
        user = {"login": "clawia", "user_id": BOT, "client_id": CLIENT_ID}
        return web.json_response(user | {"scopes": self.scopes, "expires_in": 14_000})

    # Helix

    def _helix(self, handler):
        async def guarded(request):
            assert request.headers["Client-Id"] == CLIENT_ID
            if request.headers["Authorization"] not in {f"Bearer {token}" for token in self.access_tokens}:
                return refusal(401, "Invalid OAuth token")
            if waiting := self.refusals[request.path.rpartition("/")[2]]:
                return waiting.pop(0)
            return await handler(request)

        return guarded

    async def _users(self, request):
        logins = request.query.getall("login")
        assert len(logins) <= 100
        users = [{"id": id, "login": name.lower(), "display_name": name} for id, name in NAMES.items()]
        return web.json_response({"data": [user for user in users if user["login"] in logins]})

    async def _subscribe(self, request):
        body = await request.json()
        kind, condition, transport = body["type"], body["condition"], body["transport"]
        assert (body["version"], transport["method"], condition["user_id"]) == ("1", "websocket", BOT)
        assert set(condition) == ({"user_id"} if kind == WHISPER else {"user_id", "broadcaster_user_id"})
        session = next((each for each in self.sessions if each.id == transport["session_id"]), None)
        if session is None:
            return refusal(400, "websocket transport session does not exist or has already disconnected")
        if SCOPES[kind] not in self.scopes or condition.get("broadcaster_user_id") in self.banned_in:
            return refusal(403, "subscription missing proper authorization")
        if any((each["type"], each["condition"]) == (kind, condition) for each in session.subscriptions):
            return refusal(409, "subscription already exists")
        subscription = body | {"id": str(uuid.uuid4()), "status": "enabled", "cost": 0, "created_at": now()}
        session.subscriptions.append(subscription)
        return web.json_response({"data": [subscription], "total": 1, "total_cost": 0}, status=202)

    async def _send(self, request):
        body = dict(request.query) or await request.json()
        chat_id, text = body["broadcaster_id"], body["message"]
        parent = self.events.get(parent_id := body.get("reply_parent_message_id"))
        assert body["sender_id"] == BOT
        assert "user:write:chat" in self.scopes
        assert text.strip()[0] not in "/.!", "a command"
        assert not set(text) & set("\r\n\x01")
        if chat_id not in NAMES:
            return refusal(400, "The ID is not valid.")
        if parent_id and not self._takes_replies(parent, chat_id):
            return refusal(400, "The request's input was not valid. Message cannot be replied to.")
        if chat_id in self.banned_in:
            return refusal(403, "The sender is not permitted to send chat messages to this chat room.")
        # The stricter reading, in which the name before a reply counts.
        if len(f"@{parent['chatter_user_login']} {text}" if parent else text) > 500:
            return refusal(422, "The message is too large.")
        assert self._keeps_pace("chat", 20, 30), "the bot is now ignored for an hour"
        assert self._keeps_pace(chat_id, 1, self.chat_gap, time.monotonic), "two messages in a second"
        event = await self.chat(text, chat_id=chat_id, user_id=BOT, parent_id=parent_id)
        return web.json_response({"data": [{"message_id": event["message_id"], "is_sent": True}]})

    def _takes_replies(self, message, chat_id):
        """Neither a deleted message does, nor any in a thread whose first message is deleted."""
        if not message or message["broadcaster_user_id"] != chat_id:
            return False
        return not message["reply"] or message["reply"]["thread_message_id"] in self.events

    async def _send_whisper(self, request):
        to, text = request.query["to_user_id"], (await request.json())["message"]
        assert request.query["from_user_id"] == BOT
        assert "user:manage:whispers" in self.scopes
        if to not in NAMES:
            return refusal(404, "The ID in to_user_id was not found.")
        if not self._keeps_pace("whispers", 3, 1, time.monotonic):
            return refusal(429, "The sender has exceeded the number of whispers.")
        self.whispers.append((to, text[: 10_000 if to in self._whisperers else 500]))
        return web.Response(status=204)

    def _keeps_pace(self, key, count, seconds, clock=None):
        (times := self._send_times[key]).append((clock or self.clock)())
        return len(times) <= count or times[-1] - times[-1 - count] >= seconds

    # EventSub

    async def _serve_socket(self, request):
        assert "Authorization" not in request.headers
        session = Session(await self.accept(request, autoping=False))
        if old_id := request.query.get("challenge"):
            await self.before_hand_over()
            old = next((each for each in self.sessions if each.id == old_id), None)
            if old is None:
                await session.link.close(code=4007)
                return session.link
            session.subscriptions, old.subscriptions = old.subscriptions, []
        self.sessions.append(session)
        try:
            state = {
                "status": "connected",
                "keepalive_timeout_seconds": self.keepalive,
                "reconnect_url": None,
            }
            await session.link.send_json(frame("session_welcome", {"session": {"id": session.id} | state}))
            async for message in session.link:
                assert message.type in (WSMsgType.PONG, WSMsgType.ERROR), "Twitch takes only pongs"
        finally:
            self._forget(session)
        return session.link

    def _forget(self, session):
        self.sessions = [each for each in self.sessions if each is not session]

    async def drop_links(self):
        self.sessions = []
        await super().drop_links()

    async def hand_over(self, challenge=None):
        [session] = self.sessions
        url = f"{self.ws_url}/ws?challenge={challenge or session.id}"
        state = {"id": session.id, "status": "reconnecting", "keepalive_timeout_seconds": None}
        await session.link.send_json(frame("session_reconnect", {"session": state | {"reconnect_url": url}}))

    def subscribed(self, kind, chat_id=None):
        return [
            (session, subscription)
            for session in self.sessions
            for subscription in session.subscriptions
            if subscription["type"] == kind
            and subscription["condition"].get("broadcaster_user_id") == chat_id
        ]

    async def notify(self, kind, event):
        for session, subscription in self.subscribed(kind, event.get("broadcaster_user_id")):
            payload = {"subscription": subscription, "event": event}
            with suppress(ConnectionError):
                await session.link.send_json(
                    frame("notification", payload, subscription_type=kind, subscription_version="1")
                )

    async def revoke(self, chat_id, status):
        for session, subscription in self.subscribed(MESSAGE, chat_id):
            session.subscriptions.remove(subscription)
            await session.link.send_json(
                frame("revocation", {"subscription": subscription | {"status": status}})
            )

    async def delete(self, message_id):
        said = self.events.pop(message_id)
        event = account("broadcaster_user", said["broadcaster_user_id"]) | {"message_id": message_id}
        await self.notify(DELETION, event | account("target_user", said["chatter_user_id"]))

    async def whisper(self, text, user_id=USER):
        self._whisperers.add(user_id)
        event = account("from_user", user_id) | account("to_user", BOT)
        event |= {"whisper_id": str(uuid.uuid4()), "whisper": {"text": text}}
        await self.notify(WHISPER, event)
        return event

    async def chat(self, text, *, chat_id=STREAMER, user_id=USER, parent_id=None, badges=(), **fields):
        reply = None
        if parent := self.events.get(parent_id):
            text = f"@{parent['chatter_user_login']} {text}"
            root = self.events[parent["reply"]["thread_message_id"]] if parent["reply"] else parent
            reply = {
                "parent_message_id": parent_id,
                "parent_message_body": parent["message"]["text"],
                "thread_message_id": root["message_id"],
                **account("parent_user", parent["chatter_user_id"]),
                **account("thread_user", root["chatter_user_id"]),
            }
        event = {
            **account("broadcaster_user", chat_id),
            **account("chatter_user", user_id),
            **account("source_broadcaster_user", None),
            "source_message_id": None,
            "message_id": str(uuid.uuid4()),
            "message": {"text": text, "fragments": [_fragment(word) for word in text.split(" ")]},
            "message_type": "text",
            "badges": [{"set_id": badge, "id": "1", "info": ""} for badge in badges],
            "color": "",
            "cheer": None,
            "reply": reply,
        } | fields
        self.events[event["message_id"]] = event
        await self.notify(MESSAGE, event)
        return event


def _fragment(word):
    user_id = next((id for id, name in NAMES.items() if word.lower() == f"@{name.lower()}"), None)
    kind, mention = ("mention", account("user", user_id)) if user_id else ("text", None)
    return {"type": kind, "text": word, "mention": mention, "cheermote": None, "emote": None}
