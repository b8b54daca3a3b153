"""A strict fake of the WhatsApp Cloud API."""

import functools
import hashlib
import itertools
from pathlib import Path

import jsonschema
import yaml
from aiohttp import web

from channel_sdk import Attachment, text_length
from channel_sdk.testing.server import FakeServer

SPEC = Path(__file__).parents[5] / "shared" / "specs" / "whatsapp" / "business-messaging-api_v23.0.yaml"
TOKEN, APP_SECRET, VERIFY_TOKEN = (
    "EAAtestSystemUserToken",
    "a995ec2e7a995ec2e7a995ec2e7a9900",
    "handshake-words",
)
NUMBER_ID, OWN_NUMBER = "106540000000001", "15550100000"
USER, PHONE, GROUP = "US.10000000000000000001", "15550100001", "Y2FwaV9ncm91cDpvcHM="
OTHER_USER, OTHER_PHONE = "US.10000000000000000002", "15550100002"
#: The business's own, which Meta puts before a number that has no plus sign.
COUNTRY_CODE = "1"
#: The media types that each kind of message takes, and its largest size in bytes.
MEDIA = {
    "image": (("image/jpeg", "image/png"), 5 * 2**20),
    "audio": (("audio/aac", "audio/amr", "audio/mp4", "audio/mpeg", "audio/ogg"), 16 * 2**20),
    "video": (("video/3gpp", "video/mp4"), 16 * 2**20),
    "document": (("application/pdf", "application/msword", "text/plain"), 100 * 2**20),
}


@functools.cache
def _components():
    return yaml.load(SPEC.read_text(), yaml.CSafeLoader)["components"]


def validate(value, schema):
    """Check against Meta's own description, where that is at hand."""
    if SPEC.exists():
        root = {"$ref": f"#/components/schemas/{schema}", "components": _components()}
        jsonschema.Draft202012Validator(root).validate(value)


def refusal(code, message="Refused", status=400):
    error = {"message": f"(#{code}) {message}", "type": "OAuthException", "code": code, "fbtrace_id": "A1"}
    return web.json_response({"error": error}, status=status)


def _chat_of(body):
    """Return where a message goes. `to` wins, and a person has one chat under both of their names."""
    if (to := body.get("to")) is None:
        return body["recipient"]
    if to == GROUP:
        return GROUP
    number = to[1:] if to.startswith("+") else COUNTRY_CODE + to
    return {PHONE: USER, OTHER_PHONE: OTHER_USER}.get(number, number)


def _button_fault(chat, interactive):
    assert interactive["type"] == "button"
    buttons = interactive["action"]["buttons"]
    assert all(button["type"] == "reply" for button in buttons)
    ids, titles = ([button["reply"][field] for button in buttons] for field in ("id", "title"))
    rules = {
        "a group takes no interactive message": chat != GROUP,
        "the body has 1 to 1024 characters": 0 < text_length(interactive["body"]["text"], "utf16") <= 1024,
        "there are 1 to 3 buttons": 1 <= len(buttons) <= 3,
        "ids and titles are unique": len(set(ids)) == len(set(titles)) == len(buttons),
        "an id has 1 to 256 characters, trimmed": all(0 < len(id) <= 256 and id == id.strip() for id in ids),
        "a title has 1 to 20 characters": all(0 < len(title) <= 20 for title in titles),
    }
    return next((rule for rule, is_kept in rules.items() if not is_kept), None)


class FakeWhatsApp(FakeServer):
    def __init__(self):
        self.ids = map(str, itertools.count(900_000_000_000_001))
        #: The chats whose 24-hour window is open, and the ids of the messages that people sent.
        self.open_chats, self.received = set(), set()
        self.media = {}
        #: Each accepted message as (chat, id, body).
        self.sent = []
        self.marked_read = []
        #: Answers that the next sends get instead.
        self.refusals = []
        #: For a test number, the phone numbers that it may write to.
        self.test_recipients = None
        #: Where media are said to be, if not here.
        self.media_url = None

    def routes(self):
        node = r"/{version:v\d+\.0}/{id:\d+}"
        routes = [
            ("GET", node, self._read_node),
            ("POST", f"{node}/messages", self._message),
            ("POST", f"{node}/media", self._upload),
            ("GET", "/attachments/", self._download),
        ]
        return [
            web.route(method, path, functools.partial(self._guard, handler))
            for method, path, handler in routes
        ]

    def store(self, file):
        self.media[media_id := next(self.ids)] = file
        return media_id

    async def _guard(self, handler, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return refusal(190, "Invalid OAuth access token", 401)
        assert request.method == "GET" or request.match_info["id"] == NUMBER_ID
        return await handler(request)

    async def _read_node(self, request):
        if (id := request.match_info["id"]) == NUMBER_ID:
            return web.json_response({"id": id, "display_phone_number": "+1 555-010-0000"})
        if id not in self.media:
            return refusal(100, f"Unsupported get request. Object with ID '{id}' does not exist")
        url = f"{self.media_url or self.url}/attachments/?mid={id}"
        file = self.media[id]
        facts = {"sha256": hashlib.sha256(file.data).hexdigest(), "file_size": len(file.data)}
        return web.json_response({"id": id, "url": url, "mime_type": file.media_type} | facts)

    async def _download(self, request):
        return web.Response(body=self.media[request.query["mid"]].data)

    async def _upload(self, request):
        form = await request.post()
        assert form["messaging_product"] == "whatsapp"
        with form["file"].file as stream:
            file = Attachment(form["file"].filename, form["file"].content_type, stream.read())
        assert form["type"] == file.media_type
        if not any(file.media_type in types and len(file.data) <= most for types, most in MEDIA.values()):
            return refusal(100, f"Param file must be of a supported type. Received '{file.media_type}'")
        return web.json_response({"id": self.store(file)})

    async def _message(self, request):
        assert request.content_type == "application/json"
        body = await request.json()
        assert body["messaging_product"] == "whatsapp"
        if "status" in body:
            validate(body, "MarkMessageRequestPayload")
            assert body["message_id"] in self.received
            assert (body["status"], body["typing_indicator"]) == ("read", {"type": "text"})
            self.marked_read.append(body["message_id"])
            return web.json_response({"success": True})
        self._check(body)
        chat = _chat_of(body)
        if self.refusals:
            return self.refusals.pop(0)
        if self.test_recipients is not None and body.get("to") not in self.test_recipients:
            return refusal(131030, "Recipient phone number not in allowed list")
        if body["type"] == "text" and not 0 < text_length(body["text"]["body"], "utf16") <= 4096:
            return refusal(100, "Param text['body'] must be at most 4096 characters long.")
        if body["type"] == "interactive" and (fault := _button_fault(chat, body["interactive"])):
            return refusal(131009, f"Parameter value is not valid: {fault}")
        if chat not in self.open_chats:
            return refusal(131047, "Re-engagement message") if chat == USER else refusal(131009)
        self.sent.append((chat, message_id := f"wamid.{next(self.ids)}", body))
        address = body.get("to") or body["recipient"]
        contact = {"input": address, "wa_id" if "to" in body else "user_id": address.removeprefix("+")}
        return web.json_response(
            {"messaging_product": "whatsapp", "contacts": [contact], "messages": [{"id": message_id}]}
        )

    def _check(self, body):
        kind, chat = body["type"], body.get("to") or body["recipient"]
        assert "." not in body.get("to", ""), "a business-scoped id in `to` gets a 200, and reaches nobody"
        assert "." in body.get("recipient", "."), "`recipient` is for business-scoped ids"
        assert len(body.get("biz_opaque_callback_data", "")) <= 512
        assert (body["recipient_type"] == "group") == (chat == GROUP)
        assert "context" not in body or body["context"]["message_id"] in self.received
        # The description is older than `recipient`, and its schemas for whole messages admit none.
        validate({"to": chat, **body}, "BaseMessageProperties")
        schemas = {"text": "TextMessage_1", "interactive": "InteractiveObject"}
        validate(body[kind], schemas.get(kind, "MediaObject"))
        if kind not in schemas:
            assert self.media[body[kind]["id"]].media_type in MEDIA[kind][0]
            assert ("filename" in body[kind]) == (kind == "document")
