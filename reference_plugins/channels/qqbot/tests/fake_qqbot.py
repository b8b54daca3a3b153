"""A strict fake of QQ's open platform. It keeps the budgets and windows of replies, and `msg_seq`."""

import base64
import hashlib
import html
import json
import re
import uuid
from collections import defaultdict

import attrs
from aiohttp import web
from qqbot_gateway import Gateway

from channel_sdk import Attachment
from channel_sdk.testing.server import FakeServer

APP_ID, SECRET = "11111111", "fakeQqSecret0f7Hn2LwXc9RtB4m"
BOT = {"id": "6158788878435714165", "username": "Clawia", "bot": True}
USER, MEMBER, GROUP = "A1" * 16, "B2" * 16, "C3" * 16
GUILD, GUILD_USER, CHANNEL, DM_GUILD = "18700000000001", "1234", "100010", "18700000000002"

DM, IN_GROUP = f"dm:{USER}", f"group:{GROUP}"
IN_GUILD, GUILD_DM = f"guild:{CHANNEL}", f"guild-dm:{DM_GUILD}"
KINDS = {"users": "dm", "groups": "group", "channels": "guild", "dms": "guild-dm"}
#: The replies that one message takes, and for how many seconds.
BUDGETS = {"dm": (4, 3600), "group": (5, 300), "guild": (10**6, 300), "guild-dm": (10**6, 300)}
BLOCK_BYTES = 4 * 1024 * 1024
PING = re.compile(r"<qqbot-[^>]*>|<@!?\w+>|@everyone")


def refuse(code, status=web.HTTPBadRequest):
    body = {"code": code, "message": "refused", "trace_id": uuid.uuid4().hex}
    raise status(text=json.dumps(body), content_type="application/json")


def md5(data):
    return hashlib.md5(data).hexdigest()


@attrs.frozen
class Sent:
    chat: str
    body: dict
    ref_idx: str
    file: Attachment | None
    id: str = attrs.Factory(lambda: uuid.uuid4().hex)

    @property
    def text(self):
        """As a reader sees it."""
        content = self.body.get("content", "")
        return html.unescape(content) if self.chat.startswith("guild") else content


class FakeQq(FakeServer):
    def __init__(self):
        self.gateway = Gateway(self, BOT)
        self.secret = SECRET
        #: None once it is withdrawn.
        self.token = None
        self.token_requests = 0
        #: Seconds. Only a test moves it.
        self.now = 0
        self.max_length = 1500
        self.takes_links = True
        self.takes_active_messages = False
        #: For a reply over the budget. Tencent's `send.md` has 22009 instead.
        self.spent_code = 40034128
        #: Active messages that it still takes, if it takes any.
        self.active_quota = 1000
        #: For the next calls of each name, the status and body to answer with instead.
        self.refusals = defaultdict(list)
        #: Sends that are taken, and then answered with a 502.
        self.answers_to_lose = 0
        self.sent, self.typing, self.downloads = [], [], []
        self.files, self.uploads = {}, {}
        #: Where the parts of an upload go, if not here.
        self.parts_url = None
        #: The messages of guilds by id, and the channel and id of each request for one.
        self.guild_messages, self.lookups = {}, []
        self._heard, self._plans = {}, {}

    def routes(self):
        chat = "/v2/{kind:users|groups}/{id}"
        return [
            web.post("/app/getAppAccessToken", self.give_token),
            web.get("/users/@me", self._call("me", self.me)),
            web.get("/gateway", self._call("gateway", self.locate)),
            web.get("/websocket", self.gateway.serve),
            web.post(f"{chat}/messages", self._call("send", self.send)),
            web.post("/{kind:channels|dms}/{id}/messages", self._call("send", self.send_in_guild)),
            web.get("/channels/{channel}/messages/{message}", self.get_message),
            web.post(f"{chat}/files", self._call("upload", self.upload)),
            web.post(f"{chat}/upload_prepare", self._call("prepare", self.prepare)),
            web.post(f"{chat}/upload_part_finish", self._call("finish_part", self.finish_part)),
            web.put("/parts/{upload}/{index}", self.put_part),
            web.get("/download", self.download),
        ]

    def hear(self, chat):
        """Return the id of a new message, which opens a window for replies."""
        id = f"ROBOT1.0_{uuid.uuid4().hex}.x!"
        self._heard[id] = (chat, self.now, set())
        return id

    def host(self, file):
        """Return an inbound file's entry."""
        self.files[id := uuid.uuid4().hex] = file.data
        kind = file.media_type if file.media_type.startswith("image/") else "file"
        url = f"{self.url}/download?fileid={id}"
        return {"content_type": kind, "filename": file.filename, "size": len(file.data), "url": url}

    def host_voice(self, silk, wav=None, transcript=""):
        """Return a voice note's entry. Its name says AMR, though it is SILK."""
        entry = self.host(Attachment("note.amr", "audio/silk", silk))
        copy = {"voice_wav_url": self.host(Attachment("", "audio/wav", wav))["url"]} if wav else {}
        return entry | copy | {"content_type": "voice", "asr_refer_text": transcript}

    async def get_message(self, request):
        """It goes by the id alone, since QQ does not promise to check the channel."""
        if request.headers["Authorization"] != f"QQBot {self.token}":
            refuse(11244, web.HTTPInternalServerError)
        self.lookups.append((request.match_info["channel"], id := request.match_info["message"]))
        if id not in self.guild_messages:
            refuse(306001, web.HTTPNotFound)
        return web.json_response({"message": self.guild_messages[id]})

    async def give_token(self, request):
        assert request.content_type == "application/json"
        self.token_requests += 1
        if refusal := self._refusal("token"):
            return refusal
        if await request.json() != {"appId": APP_ID, "clientSecret": self.secret}:
            return web.json_response({"code": 100016, "message": "invalid appid or secret"})
        self.token = self.token or uuid.uuid4().hex + uuid.uuid4().hex
        return web.json_response({"access_token": self.token, "expires_in": "7200"})

    def _refusal(self, name):
        if self.refusals[name]:
            status, body = self.refusals[name].pop(0)
            return web.json_response(body, status=status)
        return None

    def _call(self, name, handler):
        async def call(request):
            if request.headers["Authorization"] != f"QQBot {self.token}":
                refuse(11244, web.HTTPInternalServerError)
            if refusal := self._refusal(name):
                return refusal
            if "kind" not in request.match_info:
                return web.json_response(await handler())
            chat = f"{KINDS[request.match_info['kind']]}:{request.match_info['id']}"
            if chat not in (DM, IN_GROUP, IN_GUILD, GUILD_DM):
                refuse(40054003)
            is_json = request.content_type == "application/json"
            return web.json_response(
                await handler(chat, dict(await (request.json() if is_json else request.post())))
            )

        return call

    async def me(self):
        return {"id": BOT["id"], "username": BOT["username"], "avatar": ""}

    async def locate(self):
        return {"url": f"{self.ws_url}/websocket"}

    async def send(self, chat, body):
        assert isinstance(body.get("msg_seq", 1), int)
        fields = set(body) - {"msg_type", "msg_id", "msg_seq", "message_reference"}
        if body["msg_type"] == 6:
            assert (chat, fields) == (DM, {"input_notify"})
            assert 1 <= body["input_notify"]["input_second"] <= 60
            self.typing.append(body)
            return {}
        if body["msg_type"] == 7:
            assert fields - {"content"} == {"media"}
            uploaded_to, _, file = self.uploads[body["media"]["file_info"]]
            assert uploaded_to == chat, "an upload serves only the chat that it was made for"
            return self._post(chat, body, file)
        assert (body["msg_type"], fields) == (0, {"content"})
        assert body["content"].strip()
        return self._post(chat, body)

    async def send_in_guild(self, chat, body):
        assert set(body) - {"msg_id"} in ({"content"}, {"file_image"})
        if image := body.pop("file_image", None):
            assert image.content_type.startswith("image/")
            with image.file as data:
                return self._post(chat, body, Attachment(image.filename, image.content_type, data.read()))
        assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", body["content"]), "a guild's text is not escaped"
        return self._post(chat, body)

    def _post(self, chat, body, file=None):
        content = body.get("content", "")
        if len(content.encode("utf-16-le")) // 2 > self.max_length:
            refuse(40054007)
        if not self.takes_links and re.search(r"https?://|\w\.(com|org)", content):
            refuse(304003 if chat.startswith("guild") else 40054010)
        if "msg_id" in body:
            self._spend_reply(chat, body)
        elif not self.takes_active_messages:
            refuse(40034105)
        elif sum("msg_id" not in sent.body for sent in self.sent) >= self.active_quota:
            refuse(22009)
        self.sent.append(sent := Sent(chat, body, f"REFIDX_{uuid.uuid4().hex}==", file))
        if self.answers_to_lose:
            self.answers_to_lose -= 1
            raise web.HTTPBadGateway
        return {"id": sent.id, "timestamp": self.now, "ext_info": {"ref_idx": sent.ref_idx}}

    def _spend_reply(self, chat, body):
        heard_in, heard_at, numbers = self._heard[body["msg_id"]]
        assert heard_in == chat, "a reply went to another chat"
        is_guild = chat.startswith("guild")
        most, seconds = BUDGETS[chat.partition(":")[0]]
        number = len(numbers) if is_guild else body.get("msg_seq", 1)
        if number in numbers:
            refuse(40054005)
        if self.now - heard_at > seconds:
            refuse(304027 if is_guild else 40034005)
        if len(numbers) == most:
            refuse(self.spent_code)
        numbers.add(number)

    async def upload(self, chat, body):
        if "upload_id" in body:
            about, parts, finished = self._plans.pop(body["upload_id"])
            assert finished == set(parts), "a part was not finished"
            data = b"".join(parts[index] for index in sorted(parts))
            sums = (len(data), md5(data), hashlib.sha1(data).hexdigest(), md5(data[:10_002_432]))
            assert (about["file_size"], about["md5"], about["sha1"], about["md5_10m"]) == sums
        else:
            assert body["srv_send_msg"] is False, "that would be an active message"
            about, data = body, base64.b64decode(body["file_data"], validate=True)
            assert len(data) < 5 * 1024 * 1024, "a large file goes in parts"
        assert about["file_type"] in (1, 2, 3, 4)
        file = Attachment(about["file_name"], "application/octet-stream", data)
        self.uploads[info := uuid.uuid4().hex] = (chat, about["file_type"], file)
        return {"file_uuid": uuid.uuid4().hex, "file_info": info, "ttl": 3600}

    async def prepare(self, _, body):
        self._plans[id := uuid.uuid4().hex] = (body, {}, set())
        indexes = range(1, -(-body["file_size"] // BLOCK_BYTES) + 1)
        parts = [
            {"index": n, "presigned_url": f"{self.parts_url or self.url}/parts/{id}/{n}?sign=1"}
            for n in indexes
        ]
        return {"upload_id": id, "block_size": str(BLOCK_BYTES), "parts": parts}

    async def put_part(self, request):
        assert "Authorization" not in request.headers, "the file server got the token"
        self._plans[request.match_info["upload"]][1][int(request.match_info["index"])] = await request.read()
        return web.Response()

    async def finish_part(self, _, body):
        _, parts, finished = self._plans[body["upload_id"]]
        block = parts[body["part_index"]]
        assert (body["block_size"], body["md5"]) == (len(block), md5(block))
        finished.add(body["part_index"])
        return {}

    async def download(self, request):
        assert "Authorization" not in request.headers, "the file server got the token"
        self.downloads.append(request.query["fileid"])
        return web.Response(body=self.files[request.query["fileid"]])
