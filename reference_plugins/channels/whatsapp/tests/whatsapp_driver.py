"""The people on the fake WhatsApp, and the webhooks that they cause."""

import hmac
import json
import time
from contextlib import asynccontextmanager
from types import MappingProxyType

from fake_whatsapp import (
    APP_SECRET,
    GROUP,
    NUMBER_ID,
    OTHER_PHONE,
    OTHER_USER,
    OWN_NUMBER,
    PHONE,
    TOKEN,
    USER,
    VERIFY_TOKEN,
    FakeWhatsApp,
    refusal,
    validate,
)

from channel_sdk import Attachment, WebhookRequest
from channel_sdk.testing import Said, Seen, WebhookDriver


def signed(body, secret=APP_SECRET):
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return WebhookRequest(
        "POST", {"content-type": "application/json", "x-hub-signature-256": signature}, body
    )


def change(number_id=NUMBER_ID, **fields):
    value = {
        "messaging_product": "whatsapp",
        "metadata": {"display_phone_number": OWN_NUMBER, "phone_number_id": number_id},
        "contacts": [{"profile": {"name": "Mara"}, "wa_id": PHONE, "user_id": USER}],
    }
    return {"field": "messages", "value": value | fields}


def webhook(*entries):
    """Each entry is a list of changes."""
    entry = [{"id": "102290000000001", "changes": changes} for changes in entries]
    return signed(json.dumps({"object": "whatsapp_business_account", "entry": entry}).encode())


def group_of(said):
    return GROUP if said.chat_id == GROUP else None


class WhatsAppDriver(WebhookDriver):
    lacks = MappingProxyType(
        {
            "threads": "WhatsApp has none",
            "bots": "no message is marked as a bot's",
            "own_messages": "sends come back only as statuses",
            "mass_mentions": "the Cloud API has no mentions",
            "claimed_times": "a sender gives no time",
            "thread_roots": "WhatsApp has no threads",
            "group_buttons": "the Groups API takes no interactive messages",
        }
    )
    signature_header = "x-hub-signature-256"
    wrong_credentials = MappingProxyType({"access_token": "EAAexpiredDashboardToken"})
    missing_chat_id = "US.404"
    speaks_first = True

    def __init__(self, fake):
        self.fake = fake

    @property
    def settings(self):
        secrets = {"access_token": TOKEN, "app_secret": APP_SECRET, "verify_token": VERIFY_TOKEN}
        return {"phone_number_id": NUMBER_ID, "api_url": self.fake.url, **secrets}

    def message(self, content, kind="text", **fields):
        """Return a message that opens its chat's window. A field given as None is left out."""
        message = {
            "id": f"wamid.{next(self.fake.ids)}",
            "from": PHONE,
            "from_user_id": USER,
            "timestamp": str(int(time.time())),
            "type": kind,
            kind: {"body": content} if kind == "text" else content,
        }
        if kind not in ("edit", "revoke"):
            self.fake.received.add(message["id"])
        self.fake.open_chats |= {GROUP} if fields.get("group_id") else {USER}
        return {name: value for name, value in (message | fields).items() if value is not None}

    def media(self, kind, media_type, data, caption=None, **fields):
        content = {"id": self.fake.store(Attachment("", media_type, data)), "mime_type": media_type}
        return self.message(
            content | {"sha256": "unchecked"} | ({"caption": caption} if caption else {}), kind, **fields
        )

    def edit(self, said, text, **fields):
        edit = {"original_message_id": said.id, "message": {"type": "text", "text": {"body": text}}}
        return self.message(edit, "edit", group_id=group_of(said), **fields)

    async def post(self, *messages, **fields):
        return await self.deliver(webhook([change(messages=messages, **fields)]))

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        """The only way to address the bot is to reply to it, so that is what `mention` does."""
        fields = {
            "group_id": None if place == "dm" else GROUP,
            "context": {"from": OWN_NUMBER, "id": "wamid.earlier"} if mention else None,
        }
        if file:
            document = {"id": self.fake.store(file), "filename": file.filename, "mime_type": file.media_type}
            message = self.message(document | {"caption": text, "sha256": "unchecked"}, "document", **fields)
        else:
            message = self.message(text, **fields)
        await self.post(message)
        return Said(fields["group_id"] or USER, USER, message["id"])

    async def say_batch(self, texts):
        """Spread over every level at which Meta batches."""
        *most, last = messages = [self.message(text) for text in texts]
        await self.deliver(webhook([change(messages=[]), change(messages=most)], [change(messages=[last])]))
        return [Said(USER, USER, message["id"]) for message in messages]

    async def say_quoting(self, text, original):
        first = self.message(original, group_id=GROUP, from_user_id=OTHER_USER, **{"from": OTHER_PHONE})
        jun = {"profile": {"name": "Jun"}, "wa_id": OTHER_PHONE, "user_id": OTHER_USER}
        await self.post(first, contacts=[jun])
        reply = self.message(text, group_id=GROUP, context={"from": OTHER_PHONE, "id": first["id"]})
        await self.post(reply)
        return Said(GROUP, OTHER_USER, first["id"]), Said(GROUP, USER, reply["id"])

    async def say_forwarding(self, original):
        await self.post(message := self.message(original, context={"forwarded": True}))
        return Said(USER, USER, message["id"])

    async def edit_said(self, said, text):
        await self.post(self.edit(said, text))

    async def delete_said(self, said):
        await self.post(self.message({"original_message_id": said.id}, "revoke", group_id=group_of(said)))

    async def fail_last_send(self, code):
        """A failed status has no contacts, and names the person only as the send did."""
        _, message_id, body = self.fake.sent[-1]
        status = {"id": message_id, "status": "failed", "timestamp": "1", "errors": [{"code": code}]}
        status |= (
            {"recipient_id": body["to"][1:]} if "to" in body else {"recipient_user_id": body["recipient"]}
        )
        if label := body.get("biz_opaque_callback_data"):
            status["biz_opaque_callback_data"] = label
        await self.post(statuses=[status], contacts=[])

    async def seen(self, chat_id):
        return [self._as_seen(body) for chat, _, body in self.fake.sent if chat == chat_id]

    def _as_seen(self, body):
        match body:
            case {"text": {"body": text}} | {"interactive": {"body": {"text": text}}}:
                return Seen(text)
        return Seen(files=[self.fake.media[body[body["type"]]["id"]]])

    def _buttons(self, chat_id):
        return [
            (message_id, button["reply"])
            for chat, message_id, body in self.fake.sent
            if chat == chat_id and "interactive" in body
            for button in body["interactive"]["action"]["buttons"]
        ]

    def choices(self, chat_id):
        return [reply["title"] for _, reply in self._buttons(chat_id)]

    async def click(self, chat_id, label, sender_id):
        assert sender_id == chat_id == USER, "only a DM has buttons"
        *_, (message_id, reply) = (each for each in self._buttons(chat_id) if each[1]["title"] == label)
        content = {"type": "button_reply", "button_reply": reply}
        validate(content, "InteractiveButtonReplyContent")
        await self.post(self.message(content, "interactive", context={"from": OWN_NUMBER, "id": message_id}))

    async def throttle(self, seconds):
        self.fake.refusals.append(refusal(130429, "Rate limit hit"))

    async def simulate_outage(self):
        self.fake.refusals.append(refusal(131016, "Service unavailable", 503))

    async def say_malformed(self):
        await self.post(self.message("from nobody", from_user_id=None, **{"from": None}))

    def sign_wrongly(self, request):
        return signed(request.body, VERIFY_TOKEN)


@asynccontextmanager
async def open_driver():
    async with FakeWhatsApp() as fake:
        yield WhatsAppDriver(fake)
