"""A strict fake of LINE's Messaging API."""

import functools
import itertools
import uuid
from pathlib import Path

import anyio
import jsonschema
import yaml
from aiohttp import web

from channel_sdk import text_length
from channel_sdk.testing.server import FakeServer

SPECS = Path(__file__).parents[5] / "shared" / "specs" / "line"
SECRET = "5ec2e75ec2e75ec2e75ec2e75ec2e700"
TOKEN = "line+test/access+token="
BOT, USER, GROUP, ROOM = "U" + "b0" * 16, "U" + "a1" * 16, "C" + "c2" * 16, "R" + "d3" * 16
OTHER_USER = "U" + "e4" * 16
TOO_FAST = "The API rate limit has been exceeded. Try again later."
MONTHLY_LIMIT = "You have reached your monthly limit."
#: A push counts once for each reader.
MONTHLY_QUOTA, READERS = 200, {USER: 1, GROUP: 3, ROOM: 2}


@functools.cache
def _components(file):
    return yaml.load((SPECS / file).read_text(), yaml.CSafeLoader)["components"]


def validate(value, schema, file="messaging-api.yml"):
    """Check against LINE's own description, where that is at hand."""
    if SPECS.exists():
        root = {"$ref": f"#/components/schemas/{schema}", "components": _components(file)}
        jsonschema.Draft4Validator(root).validate(value)


def refusal(status, message):
    return web.json_response({"message": message}, status=status)


def _is_valid(quick_reply):
    validate(quick_reply, "QuickReply")
    for item in quick_reply["items"]:
        assert (item["type"], item["action"]["type"]) == ("action", "message"), "no other names who tapped"
        validate(item["action"], "MessageAction")
    actions = [item["action"] for item in quick_reply["items"]]
    return 1 <= len(actions) <= 13 and all(
        0 < len(a["label"]) <= 20 and 0 < len(a["text"]) <= 300 for a in actions
    )


class FakeLine(FakeServer):
    def __init__(self):
        self.ids = map(str, itertools.count(500_000_000_000_000_001))
        #: The chat of each unused reply token, and of each quote token.
        self.reply_tokens, self.quote_tokens = {}, {}
        self.chats = {USER, GROUP, ROOM}
        #: The bytes of each message, and the states that its preparation has yet to report.
        self.contents, self.preparation = {}, {}
        #: Each accepted send as ("reply" or "push", body), and each message as (chat, id, object).
        self.requests, self.sent = [], []
        #: The actions of the quick replies that each chat shows. Anybody's next message ends them.
        self.quick_replies = {}
        self.animations, self.lookups = [], []
        #: Answers that the next sends get instead.
        self.refusals = []
        #: The pushes left this month, and how many of those a campaign that is going out has reserved.
        self.quota, self.reserved = MONTHLY_QUOTA, 0
        #: Whether accepted sends are answered without `sentMessages`.
        self.omits_ids = False
        self.loses_next_answer = False
        self.answers_lookups = anyio.Event()
        self.answers_lookups.set()
        self._accepted = {}

    def routes(self):
        routes = [
            ("GET", "/v2/bot/info", self._info),
            ("GET", "/v2/bot/group/{chat}/summary", self._summary),
            ("GET", "/v2/bot/{kind:group|room}/{chat}/member/{user}", self._member),
            ("GET", "/v2/bot/message/quota", self._quota),
            ("GET", "/v2/bot/message/quota/consumption", self._consumption),
            ("POST", "/v2/bot/message/reply", self._reply),
            ("POST", "/v2/bot/message/push", self._push),
            ("POST", "/v2/bot/chat/loading/start", self._loading),
            ("GET", "/data/v2/bot/message/{id}/content", self._content),
            ("GET", "/data/v2/bot/message/{id}/content/transcoding", self._transcoding),
        ]
        return [web.route(method, path, self._guarded(handler)) for method, path, handler in routes]

    def _guarded(self, handler):
        async def guard(request):
            if request.headers.get("Authorization") != f"Bearer {TOKEN}":
                return refusal(401, "Authentication failed. Confirm that the access token is valid.")
            assert request.method == "GET" or request.content_type == "application/json"
            return await handler(request)

        return guard

    async def _info(self, _):
        bot = {"userId": BOT, "basicId": "@ada", "displayName": "Ada"}
        return web.json_response(bot | {"chatMode": "bot", "markAsReadMode": "auto"})

    async def _summary(self, request):
        return await self._look_up(request, {"groupId": GROUP, "groupName": "Ops"})

    async def _member(self, request):
        is_known = request.match_info["user"] == USER
        return await self._look_up(request, {"userId": USER, "displayName": "Mara"} if is_known else None)

    async def _quota(self, _):
        validate(answer := {"type": "limited", "value": MONTHLY_QUOTA}, "MessageQuotaResponse")
        return web.json_response(answer)

    async def _consumption(self, _):
        validate(answer := {"totalUsage": MONTHLY_QUOTA - self.quota}, "QuotaConsumptionResponse")
        return web.json_response(answer)

    async def _look_up(self, request, found):
        self.lookups.append(request.path)
        await self.answers_lookups.wait()
        return web.json_response(found) if found else refusal(404, "Not found")

    async def _reply(self, request):
        validate(body := await request.json(), "ReplyMessageRequest")
        assert "X-Line-Retry-Key" not in request.headers, "a reply takes no retry key"
        if (refused := self._refusal(body)) is not None:
            return refused
        if (chat := self.reply_tokens.pop(body["replyToken"], None)) is None:
            return refusal(400, "Invalid reply token")
        return await self._answer(self._post("reply", chat, body))

    async def _push(self, request):
        validate(body := await request.json(), "PushMessageRequest")
        key = uuid.UUID(request.headers["X-Line-Retry-Key"])
        if (refused := self._refusal(body)) is not None:
            return refused
        if key in self._accepted:
            first, answer = self._accepted[key]
            assert body == first, "a retry must not change the body"
            answer = answer | {"message": "The retry key is already accepted"}
            return web.json_response(answer, status=409, headers={"x-line-accepted-request-id": str(key)})
        if body["to"] not in self.chats:
            return refusal(400, "Failed to send messages")
        if self.quota - self.reserved < READERS[body["to"]]:
            return refusal(429, MONTHLY_LIMIT)
        self.quota -= READERS[body["to"]]
        self._accepted[key] = body, self._post("push", body["to"], body)
        return await self._answer(self._accepted[key][1])

    def _refusal(self, body):
        if self.refusals:
            return refusal(*self.refusals.pop(0))
        if not 1 <= len(body["messages"]) <= 5:
            return refusal(400, "Size must be between 1 and 5")
        for message in body["messages"]:
            validate(message, "TextMessage")
            assert message["type"] == "text"
            if not 0 < text_length(message["text"], "utf16") <= 5000:
                return refusal(400, "Length must be between 0 and 5000")
            if "quickReply" in message and not _is_valid(message["quickReply"]):
                return refusal(400, "The request body has an invalid quick reply")
        return None

    def _post(self, way, chat, body):
        for message in body["messages"]:
            assert "quoteToken" not in message or self.quote_tokens[message["quoteToken"]] == chat
        posted = [(chat, next(self.ids), message) for message in body["messages"]]
        self.requests.append((way, body))
        self.sent += posted
        items = body["messages"][-1].get("quickReply", {}).get("items", ())
        self.quick_replies[chat] = [item["action"] for item in items]
        return {"sentMessages": [{"id": id, "quoteToken": f"quote-{id}"} for _, id, _ in posted]}

    async def _answer(self, answer):
        if self.loses_next_answer:
            self.loses_next_answer = False
            await self.drop_links()
        return web.json_response({} if self.omits_ids else answer)

    async def _loading(self, request):
        validate(body := await request.json(), "ShowLoadingAnimationRequest")
        assert body["chatId"].startswith("U"), "only a DM shows the animation"
        assert body["loadingSeconds"] in range(5, 61, 5)
        self.animations.append(body)
        return web.json_response({}, status=202)

    async def _content(self, request):
        id = request.match_info["id"]
        if self.preparation.get(id):
            return web.Response(status=202)
        return web.Response(body=self.contents[id]) if id in self.contents else refusal(404, "not found")

    async def _transcoding(self, request):
        states = self.preparation.get(request.match_info["id"])
        return web.json_response({"status": states.pop(0) if states else "succeeded"})
