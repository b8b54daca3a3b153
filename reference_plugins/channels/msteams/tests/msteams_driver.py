"""The people on the fake Teams, and the webhooks that they cause."""

import html
import json
import math
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from types import MappingProxyType

import attrs
from fake_msteams import (
    APP_ID,
    APP_SECRET,
    BOT,
    CHANNEL,
    CONSENT_CARD,
    DM,
    GROUP,
    KINDS,
    TENANT,
    FakeOneDrive,
    FakeTeams,
    refusal,
    validate,
)
from markdown_it import MarkdownIt
from microsoft_teams.api import ActivityTypeAdapter

from channel_sdk import WebhookRequest
from channel_sdk.testing import Said, Seen, WebhookDriver

USER_ID = "3c3c3c3c-3333-4333-8333-3c3c3c3c3c3c"
USER = MappingProxyType({"id": "29:1mara", "name": "Mara", "aadObjectId": USER_ID})
THREAD = "1780000000000"


def as_read(markdown):
    """Return what a reader is shown. Teams takes HTML for markup, and a lone newline for a space."""
    breaks = {"hardbreak": "\n", "softbreak": " ", "html_inline": ""}
    blocks = []
    for block in MarkdownIt("commonmark").parse(markdown):
        if block.type == "inline":
            blocks.append("".join(breaks.get(span.type, span.content) for span in block.children))
        elif block.type in ("fence", "code_block"):
            blocks.append(block.content.removesuffix("\n"))
    return "\n\n".join(blocks)


def mention_of(account_id, name):
    return {"type": "mention", "text": f"<at>{name}</at>", "mentioned": {"id": account_id, "name": name}}


class TeamsDriver(WebhookDriver):
    lacks = MappingProxyType(
        {
            "bots": "Teams does not deliver one bot's messages to another",
            "own_messages": "no activity echoes a send",
            "signed_bodies": "the token covers only the `serviceUrl`",
            "batches": "a request holds one activity",
        }
    )
    signature_header = "authorization"
    wrong_credentials = MappingProxyType({"app_secret": "revoked8Q~test+client.secret"})
    missing_chat_id = "19:missing@thread.v2"
    mass_mention = "<at>Everyone</at> <at>General</at>"

    def __init__(self, fake):
        self.fake = fake
        #: Whether the reader accepts each file as soon as they look at the chat.
        self.accepts_files = True
        self._answered = set()

    @property
    def settings(self):
        return {
            "app_id": APP_ID,
            "app_secret": APP_SECRET,
            "tenant_id": TENANT,
            "login_url": self.fake.url,
            "openid_url": f"{self.fake.url}/v1/.well-known/openidconfiguration",
            "file_hosts": [self.fake.drive.url],
        }

    def activity(self, kind="message", chat_id=DM, tenant=TENANT, **fields):
        """Return an activity that Microsoft's models accept."""
        conversation = {"id": chat_id, "conversationType": KINDS[chat_id], "tenantId": tenant}
        channel_data = {"tenant": {"id": tenant}} | fields.pop("channelData", {})
        if chat_id != DM:
            conversation["isGroup"] = True
        if chat_id == CHANNEL:
            conversation["id"] += f";messageid={THREAD}"
            channel_data |= {"channel": {"id": CHANNEL, "name": "ops"}, "team": {"id": CHANNEL}}
        activity = {
            "type": kind,
            "id": next(self.fake.ids),
            "timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}0Z",
            "serviceUrl": self.fake.service_url,
            "channelId": "msteams",
            "from": dict(USER),
            "recipient": {"id": BOT, "name": "Clawia"},
            "conversation": conversation,
            "channelData": channel_data,
        } | fields
        validate(activity)
        ActivityTypeAdapter.validate_python(activity)
        return activity

    def request(self, activity, token=None):
        headers = {"content-type": "application/json", "authorization": f"Bearer {token or self.fake.sign()}"}
        return WebhookRequest("POST", headers, json.dumps(activity, ensure_ascii=False).encode())

    async def post(self, activity, token=None):
        return (await self.deliver(self.request(activity, token))).status

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None):
        text, entities = html.escape(text, quote=False), [{"type": "clientInfo", "locale": "en-US"}]
        if mention:
            text = f"<at>Clawia</at>&nbsp;{text}"
            entities.append(mention_of(BOT, "Clawia"))
        attachments = []
        if file:
            self.fake.drive.files[name := uuid.uuid4().hex] = file.data
            attachments.append(shared_file(file.filename, self.fake.drive.address(name)))
        chat_id = {"dm": DM, "group": GROUP, "thread": CHANNEL}[place]
        activity = self.activity("message", chat_id, text=text, entities=entities, attachments=attachments)
        # After the validation: the protocol's description allows only an object here, but Teams sends text.
        attachments.insert(0, {"contentType": "text/html", "content": f"<p>{text}</p>"})
        await self.post(activity)
        return Said(chat_id, USER_ID, activity["id"], THREAD if place == "thread" else None)

    @property
    def cards(self):
        """The consent cards that are showing, by the id of their message."""
        return {
            message_id: card
            for message_id, post in self.fake.posts.items()
            for card in post.activity.get("attachments", ())
            if card["contentType"] == CONSENT_CARD
        }

    def consent(self, card_id, action="accept", chat_id=DM, drive=None):
        """Return the activity for a press on a card."""
        card, name, drive = self.cards[card_id], uuid.uuid4().hex, drive or self.fake.drive
        value = {"type": "fileUpload", "action": action, "context": card["content"][f"{action}Context"]}
        if action == "accept":
            value["uploadInfo"] = {
                "name": card["name"],
                "uploadUrl": drive.address(name),
                "contentUrl": f"{drive.url}/{name}",
                "uniqueId": name,
                "fileType": card["name"].rpartition(".")[2],
            }
        return self.activity("invoke", chat_id, name="fileConsent/invoke", value=value, replyToId=card_id)

    async def seen(self, chat_id):
        for card_id in self.cards.keys() - self._answered if self.accepts_files else ():
            self._answered.add(card_id)
            await self.post(self.consent(card_id))
        return [
            Seen(
                text=as_read(post.activity.get("text", "")),
                thread_id=post.thread_id,
                files=post.files,
                pings=[
                    each["text"] for each in post.activity.get("entities", ()) if each["type"] == "mention"
                ],
            )
            for post in self.fake.posts.values()
            if post.chat_id == chat_id
        ]

    async def throttle(self, seconds):
        self.fake.refusals.append(refusal(429, "Throttled", {"Retry-After": str(math.ceil(seconds))}))
        return math.ceil(seconds)

    async def simulate_outage(self):
        self.fake.refusals.append(refusal(503, "ServiceUnavailable"))

    async def say_malformed(self):
        await self.post(self.activity(text="from nobody") | {"from": None})

    async def say_claiming_time(self, text, time):
        await self.post(self.activity(text=text, localTimestamp=time.isoformat()))

    def sign_wrongly(self, request):
        forged = self.fake.sign("second", kid="first")
        return attrs.evolve(request, headers={**request.headers, "authorization": f"Bearer {forged}"})


def shared_file(name, url):
    content = {"downloadUrl": url, "uniqueId": str(uuid.uuid4()), "fileType": name.rpartition(".")[2]}
    return {
        "contentType": "application/vnd.microsoft.teams.file.download.info",
        "name": name,
        "content": content,
    }


@asynccontextmanager
async def open_driver():
    async with FakeOneDrive() as drive, FakeTeams(drive) as fake:
        yield TeamsDriver(fake)
