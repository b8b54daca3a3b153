"""A strict fake of Discord's REST API, with one server and one DM."""

import functools
import json
import re
import secrets
import time
from datetime import UTC, datetime
from pathlib import Path

import jsonschema
from aiohttp import web
from discord_gateway import Gateway
from discord_interactions import Interactions, has_bad_buttons

from channel_sdk import Attachment
from channel_sdk.testing.server import FakeServer

SPEC = Path(__file__).parents[5] / "shared/specs/discord/openapi.json"
TOKEN = "token.of-the.test_bot"
BOT, USER, OTHER_BOT, GUILD, BOT_ROLE, ROLE, DM, GROUP, SIDE, HIDDEN, THREAD, OLD_THREAD = (
    str(10**17 + number) for number in range(12)
)
OTHER, FORUM, POST, VOICE = (str(10**17 + number) for number in range(12, 16))
USERS = {
    user_id: {"id": user_id, "username": name, "discriminator": "0", "avatar": None} | more
    for user_id, name, more in [
        (BOT, "clawia", {"bot": True}),
        (USER, "test.user", {"global_name": "Test User"}),
        (OTHER, "jun", {"global_name": "Jun"}),
        (OTHER_BOT, "builds", {"bot": True}),
    ]
}
VIEW_CHANNEL, READ_HISTORY = 1 << 10, 1 << 16
EPOCH_MS = 1_420_070_400_000


@functools.cache
def description():
    return json.loads(SPEC.read_text()) if SPEC.exists() else None


def ids_as_text(fields):
    """Discord's guide to uploads gives a number for an id, though its description has only text."""
    return {name: str(value) if re.fullmatch(r"(\w+_)?id", name) else value for name, value in fields.items()}


def check_body(method, path, body):
    if spec := description():
        body = json.loads(json.dumps(body), object_hook=ids_as_text)
        schema = spec["paths"][path][method]["requestBody"]["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator(schema | {"components": spec["components"]}).validate(body)


def pings(body):
    """Whom a send or an edit notifies. Without `allowed_mentions`, that is everyone it names."""
    allowed = body.get("allowed_mentions", {"parse": ["everyone", "users", "roles"], "replied_user": True})
    patterns = {"everyone": "@everyone|@here", "users": r"<@!?\d+>", "roles": r"<@&\d+>"}
    found = [p for kind in allowed["parse"] for p in re.findall(patterns[kind], body.get("content") or "")]
    return found + allowed.get("users", []) + allowed.get("roles", [])


def named_in(content):
    return {
        "mentions": [USERS[each] for each in re.findall(r"<@!?(\d+)>", content) if each in USERS],
        "mention_roles": re.findall(r"<@&(\d+)>", content),
    }


def answer(data, status=200, **headers):
    # With a charset after the type, discord.py would not read it as JSON.
    headers = {"Content-Type": "application/json", "Via": "1.1 google"} | headers
    return web.Response(body=json.dumps(data).encode(), status=status, headers=headers)


class FakeDiscord(FakeServer):
    me = USERS[BOT]

    def __init__(self):
        self.token = TOKEN
        self.gateway = Gateway(self)
        self.interactions = Interactions(self, check_body)
        self.has_content_intent = self.may_read_history = True
        self.joined_at = "2020-01-01T00:00:00+00:00"
        self.messages = {channel: {} for channel in (DM, GROUP, SIDE, HIDDEN, VOICE, THREAD, OLD_THREAD)}
        #: The channel that holds each thread.
        self.parents = {THREAD: GROUP, OLD_THREAD: GROUP}
        #: The latest request behind each of the bot's messages, by id.
        self.sent = {}
        self.files = {}
        self.file_origin = None
        self.signature = secrets.token_hex(32)
        #: Answers for the next requests that write.
        self.faults = []
        #: Answers for the next requests for a channel's history.
        self.history_faults = []
        self.requests = []
        self._last_id = 0

    def routes(self):
        channel = "/channels/{channel}"
        api = [
            ("GET", "/users/@me", self._get_me),
            ("GET", "/oauth2/applications/@me", self._get_application),
            ("GET", "/gateway/bot", self._get_gateway),
            ("GET", f"/guilds/{GUILD}/members/{{user}}", self._get_member),
            ("GET", channel, self._get_thread),
            ("POST", f"{channel}/typing", self._typing),
            ("GET", f"{channel}/messages", self._history),
            ("POST", f"{channel}/messages", self._create),
            ("GET", f"{channel}/messages/{{message}}", self._get_message),
            ("PATCH", f"{channel}/messages/{{message}}", self._edit),
        ]
        return [
            *(web.route(verb, f"/api/v10{path}", self._guarded(handler)) for verb, path, handler in api),
            web.post("/api/v10/interactions/{id}/{token}/callback", self.interactions.answer),
            web.get("/gateway", self.gateway.serve),
            web.get("/resume", self.gateway.serve),
            web.get("/attachments/{file}", self._download),
        ]

    def error(self, status, code, message):
        return answer({"code": code, "message": message}, status)

    def throttle(self, seconds, is_global=False):
        body = {"message": "You are being rate limited.", "retry_after": seconds, "global": is_global}
        self.faults.append(answer(body, 429))

    def member(self, user_id):
        roles = {BOT: [BOT_ROLE], USER: [ROLE]}.get(user_id, [])
        nick = "Tess" if user_id == USER else None
        return {"roles": roles, "nick": nick, "joined_at": self.joined_at, "flags": 0}

    def channel(self, channel_id, name, **fields):
        last_id = max(self.messages.get(channel_id, ()), default=None)
        return {"id": channel_id, "name": name, "type": 0, "position": 0, "last_message_id": last_id} | fields

    def thread(self, channel_id):
        details = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": self.joined_at}
        counts = {"message_count": 0, "member_count": 1, "thread_metadata": details}
        place = {"guild_id": GUILD, "parent_id": self.parents[channel_id]}
        return self.channel(channel_id, "topic", type=11, owner_id=USER, **place) | counts

    def describe(self, channel_id):
        if channel_id == DM:
            return {"id": DM, "type": 1, "recipients": [USERS[USER]]}
        if channel_id in self.parents:
            return self.thread(channel_id)
        return next(each for each in self.guild()["channels"] if each["id"] == channel_id) | {
            "guild_id": GUILD
        }

    def guild(self):
        hide = {"id": GUILD, "type": 0, "allow": "0", "deny": str(VIEW_CHANNEL)}
        permissions = VIEW_CHANNEL | (READ_HISTORY if self.may_read_history else 0)
        return {
            "id": GUILD,
            "name": "Test server",
            "owner_id": USER,
            "unavailable": False,
            "joined_at": self.joined_at,
            "roles": [
                {"id": GUILD, "name": "@everyone", "permissions": str(permissions)},
                {"id": BOT_ROLE, "name": "Clawia", "managed": True, "tags": {"bot_id": BOT}},
                {"id": ROLE, "name": "oncall"},
            ],
            "members": [self.member(BOT) | {"user": self.me}],
            "channels": [
                self.channel(GROUP, "ops"),
                self.channel(SIDE, "side"),
                self.channel(FORUM, "help", type=15),
                self.channel(VOICE, "lounge", type=2, bitrate=64_000, user_limit=0),
                self.channel(HIDDEN, "hidden", permission_overwrites=[hide]),
            ],
            "threads": [self.thread(THREAD)],
        }

    async def post(self, content, channel_id=GROUP, user_id=USER, files=(), **fields):
        message = {
            "id": self.next_id(),
            "type": 0,
            "channel_id": channel_id,
            "author": USERS[user_id],
            "content": content,
            "timestamp": datetime.now(UTC).isoformat(),
            "edited_timestamp": None,
            "embeds": [],
            **named_in(content),
            "attachments": [self._store(file) for file in files],
        } | fields
        self.messages[channel_id][message["id"]] = message
        await self._announce("MESSAGE_CREATE", message)
        return message

    async def reply(self, parent, content, **fields):
        reference = {"type": 0, "message_id": parent["id"], "channel_id": parent["channel_id"]}
        fields = {"message_reference": reference, "referenced_message": parent} | fields
        return await self.post(content, parent["channel_id"], type=19, **fields)

    async def forward(self, original, channel_id=DM, **fields):
        """A snapshot has no author and no id."""
        kept = ["type", "content", "embeds", "attachments", "timestamp", "edited_timestamp"]
        snapshot = {name: original[name] for name in [*kept, "mentions", "mention_roles"]}
        reference = {"type": 1, "message_id": original["id"], "channel_id": original["channel_id"]}
        fields |= {"message_reference": reference, "message_snapshots": [{"message": snapshot}]}
        return await self.post("", channel_id, flags=1 << 14, **fields)

    async def open_thread(self, thread_id, parent_id=GROUP):
        """A thread that begins at a message takes that message's id."""
        self.messages[thread_id], self.parents[thread_id] = {}, parent_id
        await self.gateway.dispatch("THREAD_CREATE", self.thread(thread_id) | {"newly_created": True})

    async def update(self, message, **fields):
        """Only new content counts as an edit. A preview or a pin leaves `edited_timestamp` as it was."""
        if "content" in fields:
            message |= named_in(fields["content"]) | {"edited_timestamp": datetime.now(UTC).isoformat()}
        message |= fields
        await self._announce("MESSAGE_UPDATE", message)

    async def delete(self, message):
        channel_id = message["channel_id"]
        del self.messages[channel_id][message["id"]]
        in_guild = {} if channel_id == DM else {"guild_id": GUILD}
        await self.gateway.dispatch(
            "MESSAGE_DELETE", {"id": message["id"], "channel_id": channel_id} | in_guild
        )

    async def _announce(self, name, message):
        in_guild = {"guild_id": GUILD, "member": self.member(message["author"]["id"])}
        if message["channel_id"] != HIDDEN:
            event = self._signed(message) | ({} if message["channel_id"] == DM else in_guild)
            await self.gateway.dispatch(name, event)

    def next_id(self):
        self._last_id = max(self._last_id + 1, (time.time_ns() // 10**6 - EPOCH_MS) << 22)
        return str(self._last_id)

    def _store(self, file):
        self.files[file_id := self.next_id()] = file
        size = len(file.data)
        return {"id": file_id, "filename": file.filename, "size": size, "content_type": file.media_type}

    def _signed(self, message):
        def sign(file):
            url = f"{self.file_origin or self.url}/attachments/{file['id']}?ex=1&is=0&hm={self.signature}"
            return file | {"url": url, "proxy_url": url}

        signed = message | {"attachments": [sign(file) for file in message["attachments"]]}
        if parent := message.get("referenced_message"):
            signed["referenced_message"] = self._signed(parent)
        if snapshots := message.get("message_snapshots"):
            signed["message_snapshots"] = [{"message": self._signed(each["message"])} for each in snapshots]
        return signed

    def _guarded(self, handler):
        async def guarded(request):
            assert request.headers["User-Agent"].startswith("DiscordBot (")
            self.requests.append(f"{request.method} {request.path.removeprefix('/api/v10')}")
            if request.headers.get("Authorization") != f"Bot {self.token}":
                return self.error(401, 0, "401: Unauthorized")
            if channel_id := request.match_info.get("channel"):
                if channel_id not in self.messages:
                    return self.error(404, 10003, "Unknown Channel")
                if channel_id == HIDDEN:
                    return self.error(403, 50001, "Missing Access")
                if "message" in request.match_info and not self._message(request):
                    return self.error(404, 10008, "Unknown Message")
            if request.method != "GET" and self.faults:
                return self.faults.pop(0)
            result = await handler(request)
            return result if isinstance(result, web.Response) else answer(result)

        return guarded

    def _message(self, request):
        return self.messages[request.match_info["channel"]].get(request.match_info["message"])

    async def _get_me(self, _):
        return self.me

    async def _get_application(self, _):
        flags = 1 << 19 if self.has_content_intent else 0
        texts = dict.fromkeys(["name", "description", "icon", "verify_key"], "")
        switches = dict.fromkeys(["bot_public", "bot_require_code_grant"], False)
        return {"id": BOT, "owner": USERS[USER], "flags": flags} | texts | switches

    async def _get_gateway(self, _):
        logins = {"remaining": self.gateway.logins_left, "reset_after": self.gateway.logins_reset_ms}
        logins |= {"total": 1000, "max_concurrency": 1}
        return {"url": f"{self.ws_url}/gateway", "shards": 1, "session_start_limit": logins}

    async def _get_member(self, request):
        if (user_id := request.match_info["user"]) not in USERS:
            return self.error(404, 10007, "Unknown Member")
        return self.member(user_id) | {"user": USERS[user_id]}

    async def _get_thread(self, request):
        assert request.match_info["channel"] == OLD_THREAD, "the Gateway has described that channel"
        return self.thread(OLD_THREAD)

    async def _typing(self, _):
        return web.Response(status=204)

    async def _history(self, request):
        assert set(request.query) <= {"limit", "before"}
        if self.history_faults:
            return self.history_faults.pop(0)
        if request.match_info["channel"] == VOICE:  # That takes the permission Connect, which nobody has.
            return self.error(403, 50001, "Missing Access")
        limit = int(request.query["limit"])
        assert 1 <= limit <= 100
        before = int(request.query.get("before", 2**63))
        messages = self.messages[request.match_info["channel"]].values()
        earlier = [message for message in reversed(messages) if int(message["id"]) < before]
        return [self._signed(message) for message in earlier[:limit]]

    async def _get_message(self, request):
        return self._signed(self._message(request))

    async def _create(self, request):
        files, channel_id = [], request.match_info["channel"]
        if request.content_type == "application/json":
            body = await request.json()
        else:
            form = await request.post()
            body = json.loads(form["payload_json"])
            for entry in body["attachments"]:
                with (part := form[f"files[{entry['id']}]"]).file as content:
                    files.append(Attachment(entry["filename"], part.content_type, content.read()))
        if refusal := self._refusal(body, files):
            return refusal
        check_body("post", "/channels/{channel_id}/messages", body)
        for message_id, earlier in self.sent.items():
            if body.get("enforce_nonce") and earlier.get("nonce") == body["nonce"]:
                return self._signed(self.messages[channel_id][message_id])
        rows = body.get("components", [])
        message = await self.post(body.get("content") or "", channel_id, BOT, files, components=rows)
        self.sent[message["id"]] = body
        return self._signed(message)

    async def _edit(self, request):
        body, message = await request.json(), self._message(request)
        if refusal := self._refusal({"content": message["content"]} | body):
            return refusal
        check_body("patch", "/channels/{channel_id}/messages/{message_id}", body)
        # An edit keeps the flags that it does not name, but never the first send's `allowed_mentions`.
        self.sent[message["id"]].pop("allowed_mentions", None)
        self.sent[message["id"]] |= body
        await self.update(message, **{name: body[name] for name in body.keys() & {"content", "components"}})
        return self._signed(message)

    def _refusal(self, body, files=()):
        if not (body.get("content") or "").strip() and not files:
            return self.error(400, 50006, "Cannot send an empty message")
        if len(body.get("content") or "") > 2000 or len(body.get("nonce", "")) > 25 or has_bad_buttons(body):
            return self.error(400, 50035, "Invalid Form Body")
        if str(body.get("message_reference", {}).get("message_id")) in self.interactions.answers:
            self.violation("a click is no message, and cannot be replied to")
        if any(len(file.data) > 10 * 2**20 for file in files):
            return self.error(413, 40005, "Request entity too large")
        if "message_reference" in body and not self.may_read_history:
            return self.error(400, 160002, "Cannot reply without permission to read message history")
        return None

    async def _download(self, request):
        assert "Authorization" not in request.headers, "the token went to the host of files"
        if request.query["hm"] != self.signature:
            raise web.HTTPNotFound
        return web.Response(body=self.files[request.match_info["file"]].data)
