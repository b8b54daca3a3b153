"""A strict fake of the Bot API."""

import asyncio
import itertools
import json
import time
from contextlib import suppress
from email.utils import formatdate

from aiohttp import web
from telegram_rules import check_call, check_result, read_html

from channel_sdk import Attachment
from channel_sdk.testing.server import FakeServer

TOKEN = "700100:fake-Token_of_the_test_bot"
BOT = {"id": 700100, "is_bot": True, "first_name": "Clawia", "username": "clawia_bot"}
USER = {"id": 4200, "is_bot": False, "first_name": "Test", "last_name": "User"}
OTHER = {"id": 4300, "is_bot": False, "first_name": "Jun"}
DM = {"id": USER["id"], "type": "private", "first_name": "Test"}
GROUP = {"id": -5100, "type": "group", "title": "Ops"}
FORUM = {"id": -1005200, "type": "supergroup", "title": "Forum", "is_forum": True}
#: What `GROUP` becomes.
SUPERGROUP = {"id": -1005100, "type": "supergroup", "title": "Ops"}
#: The `from` of whatever is said in a group's own name.
STAND_IN = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
TOPIC = 7
#: What each message in the topic "replies" to, unless it replies to another.
TOPIC_CREATION = {
    "message_id": TOPIC,
    "date": 1_700_000_000,
    "chat": FORUM,
    "from": OTHER,
    "forum_topic_created": {"name": "Builds", "icon_color": 7322096},
}
MAX_DOWNLOAD_BYTES = 20 * 2**20
KINDS = {"message", "edited_message", "callback_query"}


def as_message(sent):
    return {name: value for name, value in sent.items() if name not in ("parameters", "pings", "file")}


def buttons_of(sent):
    return [button for row in sent.get("reply_markup", {}).get("inline_keyboard", ()) for button in row]


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        self.body = {"ok": False, "error_code": status, "description": description}
        if parameters:
            self.body["parameters"] = parameters


class FakeTelegram(FakeServer):
    def __init__(self):
        self.chats = {chat["id"]: chat for chat in (DM, GROUP, FORUM)}
        #: Updates that no poll has acknowledged.
        self.updates = []
        self.update_ids = itertools.count(9000)
        #: The bot's messages, each with its `parameters`, `pings` and `file`.
        self.sent = []
        #: People's messages as they now stand, by id.
        self.posted = {}
        self.calls = []
        #: What each click was answered with, by its id.
        self.answers = {}
        #: By user id, the standing of those who are not plain members of the groups.
        self.members = {}
        self.members_may_write = True
        #: Methods that never answer.
        self.stalled = set()
        #: For each method, what its next calls are refused with.
        self.refusals = {}
        self.migrations = {}
        self.webhook_url = ""
        self.privacy_mode = False
        #: Answer every call with a redirect, as a proxy that wants HTTPS does.
        self.redirects = False
        #: Hold polls for ever, as a dead link does.
        self.is_silent = False
        self.is_polled = False
        self._files = {}
        self._click_ids = set()
        self._message_ids = itertools.count(100)
        self._news = asyncio.Event()
        self._latest_poll = None
        #: Telegram remembers `allowed_updates` from one poll to the next. None: every kind.
        self._wanted = None

    def routes(self):
        return [
            web.post("/bot{token}/{method}", self._call),
            web.get("/file/bot{token}/files/{id}", self._file),
        ]

    def post(self, chat=DM, sender=USER, **fields):
        """Queue a message for the bot, and return it."""
        message = self._message(chat, sender, fields)
        if message.get("is_topic_message"):
            message.setdefault("reply_to_message", TOPIC_CREATION)
        check_result("sendMessage", message)
        self.posted[message["message_id"]] = message
        self.push(message=message)
        return message

    def reply(self, parent, **fields):
        parent = {name: value for name, value in parent.items() if name != "reply_to_message"}
        return self.post(parent["chat"], reply_to_message=parent, **fields)

    def forward(self, chat=DM, sender=USER, **fields):
        """The forwarded words and files stand where the sender's own would."""
        origin = {"type": "user", "sender_user": OTHER, "date": 1_700_000_000}
        return self.post(chat, sender, **{"forward_origin": origin} | fields)

    def edit(self, message_id, **fields):
        """With no fields, this is the update that a reaction can cause."""
        message = self.posted[message_id] | {"edit_date": int(time.time())} | fields
        check_result("sendMessage", message)
        self.posted[message_id] = message
        self.push(edited_message=message)

    def click(self, sent, data, sender=USER, **fields):
        """A client can send any `data`. Return the query."""
        self._click_ids.add(click_id := str(next(self.update_ids) * 10**14))
        query = {
            "id": click_id,
            "from": sender,
            "chat_instance": "1",
            "message": as_message(sent),
            "data": data,
        }
        query = {name: value for name, value in (query | fields).items() if value is not None}
        check_result("getUpdates", [{"update_id": 1, "callback_query": query}])
        self.push(callback_query=query)
        return query

    def photo(self, data):
        return [self.store(data) | {"width": 800, "height": 600}]

    def push(self, **update):
        self.updates.append({"update_id": next(self.update_ids), **update})
        self._wake_polls()

    def store(self, data):
        file_id = f"file{len(self._files)}"
        self._files[file_id] = data
        return {"file_id": file_id, "file_unique_id": f"u{file_id}", "file_size": len(data)}

    def migrate(self, old=GROUP, new=SUPERGROUP, notices=("to", "from")):
        """The notices come in either order, and a bot that is away for a day gets neither."""
        self.chats[new["id"]], self.migrations[old["id"]] = new, new["id"]
        for notice in notices:
            if notice == "to":
                self.post(old, migrate_to_chat_id=new["id"])
            else:
                self.post(new, STAND_IN, sender_chat=new, message_id=1, migrate_from_chat_id=old["id"])
        # A supergroup numbers its own messages, so the group's numbers come again.
        self._message_ids = itertools.count(100)

    def _wake_polls(self):
        self._news.set()
        self._news = asyncio.Event()

    def _message(self, chat, sender, fields):
        return {
            "message_id": next(self._message_ids),
            "date": int(time.time()),
            "chat": chat,
            "from": sender,
        } | fields

    async def _call(self, request):
        if self.redirects:
            raise web.HTTPMovedPermanently(request.url)
        method = request.match_info["method"]
        parameters = await self._parameters(request)
        try:
            if request.match_info["token"] != TOKEN:
                raise Refusal(401, "Unauthorized")
            check_call(method, {k: v.data if isinstance(v, Attachment) else v for k, v in parameters.items()})
            self.calls.append((method, parameters))
            if method in self.stalled:
                await asyncio.Future()
            if self.refusals.get(method):
                raise self.refusals[method].pop(0)
            result = await getattr(self, f"on_{method}")(**parameters)
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.body["error_code"])
        return web.json_response({"ok": True, "result": result}, headers={"Date": formatdate(usegmt=True)})

    async def _parameters(self, request):
        if request.content_type == "application/json":
            return await request.json()
        parameters = {}
        for name, value in (await request.post()).items():
            if isinstance(value, web.FileField):
                with value.file as file:
                    parameters[name] = Attachment(value.filename, value.content_type, file.read())
            elif name in ("text", "parse_mode", "action", "file_id"):
                parameters[name] = value
            else:
                parameters[name] = json.loads(value)
        return parameters

    async def _file(self, request):
        if request.match_info["token"] != TOKEN:
            raise web.HTTPNotFound
        return web.Response(body=self._files[request.match_info["id"]])

    async def on_getMe(self):
        return BOT | {"can_read_all_group_messages": not self.privacy_mode}

    async def on_getWebhookInfo(self):
        return {
            "url": self.webhook_url,
            "has_custom_certificate": False,
            "pending_update_count": len(self.updates),
        }

    async def on_getUpdates(self, offset=0, limit=100, timeout=0, allowed_updates=None):
        if self.webhook_url:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        self._wanted = allowed_updates or self._wanted
        self._latest_poll = this_poll = object()
        self._wake_polls()
        self.is_polled = True
        self.updates = [update for update in self.updates if update["update_id"] >= offset]
        if self.is_silent:
            await asyncio.Future()
        if not self.updates:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), min(timeout, 50))
        if self._latest_poll is not this_poll:
            raise Refusal(409, "Conflict: terminated by other getUpdates request")
        unwanted = KINDS - set(self._wanted or KINDS)
        self.updates = [update for update in self.updates if unwanted.isdisjoint(update)]
        return self.updates[:limit]

    async def on_getFile(self, file_id):
        if len(self._files[file_id]) > MAX_DOWNLOAD_BYTES:
            raise Refusal(400, "Bad Request: file is too big")
        return {"file_id": file_id, "file_unique_id": f"u{file_id}", "file_path": f"files/{file_id}"}

    async def on_sendChatAction(self, chat_id, action, message_thread_id=None):
        self._chat(chat_id, message_thread_id)
        return True

    async def on_sendMessage(self, **parameters):
        text, pings = self._read_text(parameters)
        return self._accept(parameters, {"text": text} | self._read_keyboard(parameters), pings=pings)

    async def on_answerCallbackQuery(self, callback_query_id, text=None):
        if callback_query_id not in self._click_ids or callback_query_id in self.answers:
            raise Refusal(
                400, "Bad Request: query is too old and response timeout expired or query ID is invalid"
            )
        assert len(text or "") <= 200
        self.answers[callback_query_id] = text
        return True

    async def on_getChatMember(self, chat_id, user_id):
        assert self._chat(chat_id, None)["type"] != "private"
        user = {"id": user_id, "is_bot": False, "first_name": "Member"}
        return {"user": user} | self.members.get(user_id, {"status": "member"})

    async def on_getChat(self, chat_id):
        return self._chat(chat_id, None) | {"permissions": {"can_send_messages": self.members_may_write}}

    async def on_editMessageReplyMarkup(self, chat_id, message_id, **parameters):
        sent, keyboard = self._editable(chat_id, message_id), self._read_keyboard(parameters)
        if sent.pop("reply_markup", None) == keyboard.get("reply_markup"):
            raise Refusal(400, "Bad Request: message is not modified")
        sent.update(keyboard)
        return as_message(sent)

    async def on_sendDocument(self, document, **parameters):
        if not document.data:
            raise Refusal(400, "Bad Request: file must be non-empty")
        file = self.store(document.data) | {"file_name": document.filename, "mime_type": document.media_type}
        return self._accept(parameters, {"document": file}, file=document)

    async def on_editMessageText(self, chat_id, message_id, **parameters):
        sent, (text, pings) = self._editable(chat_id, message_id), self._read_text(parameters)
        if sent["parameters"]["text"] == parameters["text"]:
            raise Refusal(400, "Bad Request: message is not modified")
        sent.pop("reply_markup", None)
        sent.update(text=text, pings=pings, parameters=parameters, **self._read_keyboard(parameters))
        return as_message(sent)

    def _editable(self, chat_id, message_id):
        if chat_id in self.migrations:  # Only a call that needs the right to write is told the new id.
            raise Refusal(400, "Bad Request: message can't be edited")
        chat = self._chat(chat_id, None)
        for sent in self.sent:
            if (sent["chat"], sent["message_id"]) == (chat, message_id):
                return sent
        raise Refusal(400, "Bad Request: message to edit not found")

    def _read_keyboard(self, parameters):
        for button in (buttons := buttons_of(parameters)):
            assert button.keys() == {"text", "callback_data"}, "the fake has only buttons that call back"
            if not 1 <= len(button["callback_data"].encode()) <= 64:
                raise Refusal(400, "Bad Request: BUTTON_DATA_INVALID")
        return {"reply_markup": parameters["reply_markup"]} if buttons else {}

    def _chat(self, chat_id, topic):
        if new_id := self.migrations.get(chat_id):
            raise Refusal(
                400, "Bad Request: group chat was upgraded to a supergroup chat", migrate_to_chat_id=new_id
            )
        if chat_id not in self.chats:
            raise Refusal(400, "Bad Request: chat not found")
        if topic is not None and (chat_id, topic) != (FORUM["id"], TOPIC):
            raise Refusal(400, "Bad Request: message thread not found")
        return self.chats[chat_id]

    def _read_text(self, parameters):
        assert parameters["parse_mode"] == "HTML", "the fake reads only HTML"
        try:
            text, pings = read_html(parameters["text"])
        except ValueError as error:
            raise Refusal(400, f"Bad Request: can't parse entities: {error}") from None
        if not text.strip():
            raise Refusal(400, "Bad Request: message text is empty")
        if len(text) > 4096 or len(parameters["text"].encode()) > 32_768:
            raise Refusal(400, "Bad Request: message is too long")
        return text, pings

    def _accept(self, parameters, content, pings=(), file=None):
        topic = parameters.get("message_thread_id")
        if topic:
            content |= {"message_thread_id": topic, "is_topic_message": True}
        message = self._message(self._chat(parameters["chat_id"], topic), BOT, content)
        self.sent.append(message | {"parameters": parameters, "pings": pings, "file": file})
        return message
