"""A strict fake of Slack's Web API and Socket Mode, with one workspace."""

import functools
import json
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path

import anyio
import jsonschema
from aiohttp import web
from slack_blocks import are_valid, pings_in_blocks

from channel_sdk import Attachment
from channel_sdk.testing.server import FakeServer

SPECS = Path(__file__).parents[5] / "shared/specs/slack"
README = (Path(__file__).parents[1] / "README.md").read_text()
#: The fake's app is the one that the README has operators paste.
APP = json.loads(re.search(r"```json(.*?)```", README, re.DOTALL)[1])
BOT_TOKEN, APP_TOKEN = "xoxb-of-the-test-bot", "xapp-of-the-test-app"
TEAM, BOT, BOT_ID, USER, OTHER_BOT = "T0TEAM001", "U0CLAWIA1", "B0CLAWIA1", "U0PERSON1", "U0BUILDS1"
DM, GROUP, GROUP_DM, UNJOINED = "D0DIRECT1", "C0OPS0001", "C0FRIENDS", "C0OTHERS1"
OTHER = "U0PERSON2"
USERS = {BOT: "clawia", USER: "Test User", OTHER: "Jun", OTHER_BOT: "builds"}
BOT_IDS = {BOT: BOT_ID, OTHER_BOT: "B0BUILDS1"}
#: Each chat's name, its type, and the event that must be subscribed to.
CHATS = {
    DM: (None, "im", "message.im"),
    GROUP: ("ops", "channel", "message.channels"),
    GROUP_DM: ("mpdm-friends", "mpim", "message.mpim"),
}
SCOPE_OF = {
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "conversations.info": "channels:read",
    "files.completeUploadExternal": "files:write",
    "files.getUploadURLExternal": "files:write",
    "files.info": "files:read",
    "users.info": "users:read",
}


@functools.cache
def description(name):
    return json.loads((SPECS / name).read_text()) if SPECS.exists() else None


def check_call(method, arguments):
    if (spec := description("slack_web_openapi_v2.json")) and (path := spec["paths"].get(f"/{method}")):
        [operation] = path.values()
        known = {each["name"]: each for each in operation["parameters"] if each["name"] != "token"}
        assert {name for name in known if known[name].get("required")} <= set(arguments) <= set(known)


def pings(message):
    found = re.findall(r"<[@!][^>]*>", message["text"]) + pings_in_blocks(message)
    if message.get("link_names") or message.get("parse") in ("full", "client"):
        found += re.findall(r"@\w+", message["text"])
    return found


def as_stored(event):
    """Outside its own event, a message does not say where it is."""
    return {key: value for key, value in event.items() if key not in ("channel", "channel_type", "event_ts")}


def share(text, **fields):
    """The attachment that holds a forwarded message."""
    url = f"https://test.slack.com/archives/{UNJOINED}/p1700000000000100"
    origin = {"from_url": url, "channel_id": UNJOINED, "ts": "1700000000.000100"}
    author = {"author_id": OTHER, "author_name": USERS[OTHER]}
    words = {"text": text, "fallback": f"[November 14th, 2023] jun: {text}", "footer": "Slack Conversation"}
    return {"id": 1, "is_share": True, "is_msg_unfurl": True} | origin | author | words | fields


def refusal(code, status=200, headers=None, **more):
    return web.json_response({"ok": False, "error": code} | more, status=status, headers=headers)


class FakeSlack(FakeServer):
    def __init__(self):
        self.scopes = set(APP["oauth_config"]["scopes"]["bot"])
        #: The arguments behind each of the bot's messages, by `ts`.
        self.sent = {}
        #: Every message that was posted, as its event.
        self.history = []
        self.files, self.file_origin = {}, None
        #: Further fields of a file, by its id.
        self.file_details = {}
        #: Envelopes by id. The events that are left come again on the next socket, and the clicks do not.
        self.unacknowledged = {}
        #: Answers for the next calls of a method, and methods that never answer.
        self.faults, self.stalled = {}, set()
        self.calls, self.tickets = [], []
        #: The most messages in a page. Slack may give fewer than were asked for, with more to come.
        self.page_size = 999
        self.answers_pings = self.accepts_sockets = True
        self._used_tickets, self._slots, self._greeted, self._last_microsecond = set(), {}, [], 0

    def routes(self):
        return [
            web.route("*", "/api/{method}", self._call),
            web.get("/link", self._link),
            web.post("/upload/{file}", self._upload),
            web.get("/files-pri/{file}", self._show),
            web.get("/files-pri/{file}/download", self._download),
        ]

    @property
    def sockets(self):
        return [link for link in self.links if link in self._greeted]

    def fail(self, method, response):
        self.faults.setdefault(method, []).append(response)

    async def post(self, text, channel=GROUP, user=USER, files=(), **fields):
        ts = self._next_ts()
        _, kind, subscription = CHATS[channel]
        assert subscription in APP["settings"]["event_subscriptions"]["bot_events"]
        event = {"type": "message", "channel": channel, "channel_type": kind, "ts": ts, "event_ts": ts}
        event |= {"text": text, "user": user, "bot_id": BOT_IDS.get(user)}
        if files:
            event |= {"subtype": "file_share", "files": [self._describe(file) for file in files]}
        event = {key: value for key, value in (event | fields).items() if value is not None}
        if event.get("subtype") == "thread_broadcast":
            assert "parent_user_id" not in event, "a broadcast has the whole root instead"
            event["root"] = as_stored(self.find(event["thread_ts"]))
        self.history.append(event)
        payload = {"type": "event_callback", "token": "unused", "team_id": TEAM, "api_app_id": "A0APP0001"}
        payload |= {
            "event": dict(event),
            "event_id": f"Ev{ts}",
            "event_time": int(float(ts)),
            "authed_users": [BOT],
        }
        if schema := description("slack_common_event_wrapper_schema.json"):
            jsonschema.Draft7Validator(schema).validate(payload)
        await self.publish(payload)
        return event

    async def click(self, message, button, user=USER, /, **fields):
        """`button` need not be one of the message's. Return the payload."""
        assert APP["settings"]["interactivity"]["is_enabled"]
        chat = message["channel"]
        payload = {
            "type": "block_actions",
            "api_app_id": "A0APP0001",
            "team": {"id": TEAM, "domain": "test"},
            "user": {"id": user, "username": "old", "name": "old", "team_id": TEAM},
            "channel": {"id": chat, "name": CHATS[chat][0] or "directmessage"},
            "container": {"type": "message", "message_ts": message["ts"], "channel_id": chat},
            "message": as_stored(message),
            "actions": [button | {"action_ts": self._next_ts()}],
        } | fields
        await self.publish(payload, "interactive")
        return payload

    def _next_ts(self):
        self._last_microsecond = max(self._last_microsecond + 1, time.time_ns() // 1000)
        return "{}.{:06}".format(*divmod(self._last_microsecond, 10**6))

    def find(self, ts):
        return next(event for event in self.history if event["ts"] == ts)

    async def change(self, event, **fields):
        """Previews, a thread's counters and transcripts are announced in the same way as edits."""
        previous = as_stored(event)
        event |= fields
        if "text" in fields and fields.get("subtype") != "tombstone":
            event["edited"] = {
                "user": event.get("bot_id") or event["user"],
                "ts": f"{int(time.time())}.000000",
            }
        versions = {"message": as_stored(event), "previous_message": previous}
        return await self.post(
            None, event["channel"], None, subtype="message_changed", hidden=True, **versions
        )

    async def delete(self, event):
        """A message with replies is not removed, but changed into a tombstone."""
        if any(each.get("thread_ts") == event["ts"] for each in self.history):
            await self.change(event, subtype="tombstone", text="This message was deleted.", user="USLACKBOT")
            return
        self.history.remove(event)
        gone = {"deleted_ts": event["ts"], "previous_message": as_stored(event)}
        await self.post(None, event["channel"], None, subtype="message_deleted", hidden=True, **gone)

    async def publish(self, payload, kind="events_api"):
        envelope = {"envelope_id": secrets.token_hex(8), "type": kind, "payload": payload, "retry_attempt": 0}
        self.unacknowledged[envelope["envelope_id"]] = envelope
        # Any one socket may get it. The oldest is the hardest case in a hand-over.
        if self.sockets:
            with suppress(ConnectionError):
                await self.sockets[0].send_json(envelope)

    def store(self, file):
        self.files[file_id := f"F{secrets.token_hex(5).upper()}"] = file
        return file_id

    def _describe(self, file_id):
        file = self.files[file_id]
        url = f"{self.file_origin or self.url}/files-pri/{file_id}"
        details = {"name": file.filename, "mimetype": file.media_type, "size": len(file.data)}
        urls = {"url_private": url, "url_private_download": f"{url}/download"}
        return {"id": file_id} | urls | details | self.file_details.get(file_id, {})

    async def _link(self, request):
        ticket = request.query["ticket"]
        assert ticket in set(self.tickets) - self._used_tickets
        self._used_tickets.add(ticket)
        if not self.accepts_sockets:
            raise web.HTTPServiceUnavailable
        socket = await self.accept(request, autoping=self.answers_pings)
        await socket.send_json({"type": "hello", "num_connections": len(self.links)})
        is_alone = not self.sockets
        waiting = [each for each in self.unacknowledged.values() if each["type"] != "interactive"]
        self._greeted.append(socket)
        for envelope in waiting if is_alone else ():
            await socket.send_json(envelope | {"retry_attempt": 1, "retry_reason": "timeout"})
        async for frame in socket:
            if frame.type is web.WSMsgType.TEXT:
                self.unacknowledged.pop(frame.json()["envelope_id"], None)
        return socket

    async def _call(self, request):
        self.calls.append(method := request.match_info["method"])
        body = await (request.json() if request.content_type == "application/json" else request.post())
        arguments = {**request.query, **body}
        check_call(method, arguments)
        token = request.headers["Authorization"].removeprefix("Bearer ")
        if token != (APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN):
            return refusal("not_allowed_token_type" if token in (APP_TOKEN, BOT_TOKEN) else "invalid_auth")
        if method in SCOPE_OF and SCOPE_OF[method] not in self.scopes:
            return refusal("missing_scope", needed=SCOPE_OF[method])
        if method in self.stalled:
            await anyio.sleep_forever()
        if self.faults.get(method):
            return self.faults[method].pop(0)
        if (chat := arguments.get("channel", arguments.get("channel_id", DM))) not in CHATS:
            return refusal("not_in_channel" if chat == UNJOINED else "channel_not_found")
        result = await getattr(self, "_" + method.replace(".", "_").lower())(**arguments)
        if isinstance(result, str):
            return refusal(result)
        return web.json_response({"ok": True} | result, headers={"x-oauth-scopes": ",".join(self.scopes)})

    async def _auth_test(self):
        return {"user_id": BOT, "bot_id": BOT_ID, "user": USERS[BOT], "team_id": TEAM}

    async def _apps_connections_open(self):
        assert APP["settings"]["socket_mode_enabled"]
        self.tickets.append(secrets.token_hex(16))
        return {"url": f"{self.ws_url}/link?ticket={self.tickets[-1]}"}

    async def _users_info(self, user):
        if user not in USERS:
            return "user_not_found"
        return {
            "user": {"id": user, "name": "old", "real_name": USERS[user], "profile": {"display_name": ""}}
        }

    async def _conversations_info(self, channel):
        return {"channel": {"id": channel, "name": CHATS[channel][0]}}

    def _stored(self, channel):
        """History has each message as it now stands, and no events about it."""
        return [
            as_stored(event)
            for event in self.history
            if event["channel"] == channel
            and event.get("subtype") not in ("message_changed", "message_deleted")
        ]

    def _page(self, messages, limit, cursor):
        end = int(cursor) + min(int(limit), self.page_size)
        more = {"response_metadata": {"next_cursor": str(end)}} if end < len(messages) else {}
        return {"messages": messages[int(cursor) : end], "has_more": bool(more)} | more

    async def _conversations_history(self, channel, limit, cursor="0"):
        messages = self._stored(channel)
        threads = {m["thread_ts"]: {"latest_reply": m["ts"]} for m in messages if "thread_ts" in m}
        roots = [m | threads.get(m["ts"], {}) for m in reversed(messages) if "thread_ts" not in m]
        return self._page(roots, limit, cursor)

    async def _conversations_replies(self, channel, ts, limit, oldest="0", cursor="0"):
        messages = self._stored(channel)
        root = [m | {"thread_ts": ts} for m in messages if m["ts"] == ts]
        if not root:
            return "thread_not_found"
        replies = [m for m in messages if m.get("thread_ts") == ts and m["ts"] > oldest]
        page = self._page(replies, limit, cursor)
        return page | {"messages": root + page["messages"]}

    async def _chat_postmessage(self, channel, text, thread_ts=None, blocks=None, **options):
        if not text:
            return "no_text"
        assert len(text) <= 4000, "Slack would split the message"
        if not are_valid(blocks or []):
            return "invalid_blocks"
        event = await self.post(text, channel, BOT, thread_ts=thread_ts, blocks=blocks)
        self.sent[event["ts"]] = event | options
        return {"channel": channel, "ts": event["ts"], "message": event}

    async def _chat_update(self, channel, ts, text, parse="client", link_names=False, blocks=()):
        if self.sent.get(ts, {}).get("channel") != channel:
            return "message_not_found"
        if len(text.encode()) > 4000:
            return "msg_too_long"
        if not are_valid(blocks):
            return "invalid_blocks"
        self.sent[ts] |= {"text": text, "blocks": blocks, "parse": parse, "link_names": link_names}
        await self.change(self.find(ts), text=text, blocks=list(blocks))
        return {"channel": channel, "ts": ts, "text": text}

    async def _files_info(self, file):
        return {"file": self._describe(file)} if file in self.files else "file_not_found"

    async def _files_getuploadurlexternal(self, filename, length):
        if not int(length):
            return "missing_argument"
        file_id = self.store(Attachment(filename, "application/octet-stream", b""))
        self._slots[file_id] = int(length)
        return {"file_id": file_id, "upload_url": f"{self.url}/upload/{file_id}"}

    async def _upload(self, request):
        file_id, data = request.match_info["file"], await request.read()
        if self.faults.get("upload"):
            return self.faults["upload"].pop(0)
        assert len(data) == self._slots[file_id]
        self.files[file_id] = Attachment(self.files[file_id].filename, "application/octet-stream", data)
        return web.Response(text=f"OK - {len(data)}")

    async def _files_completeuploadexternal(self, files, channel_id, thread_ts=None):
        file_ids = [file["id"] for file in json.loads(files)]
        assert all(len(self.files[each].data) == self._slots.pop(each) for each in file_ids)
        event = await self.post("", channel_id, BOT, file_ids, thread_ts=thread_ts)
        self.sent[event["ts"]] = event
        return {"files": event["files"]}

    async def _show(self, request):
        if self.files[request.match_info["file"]].media_type == "application/pdf":
            raise web.HTTPFound(f"{self.url}/viewer")  # at Slack, a page on another host
        return await self._download(request)

    async def _download(self, request):
        self.calls.append("download")
        if request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}" or "files:read" not in self.scopes:
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        return web.Response(body=self.files[request.match_info["file"]].data)
