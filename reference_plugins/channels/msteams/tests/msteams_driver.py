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
JUN_ID = "4d4d4d4d-4444-4444-8444-4d4d4d4d4d4d"
JUN = MappingProxyType({"id": "29:1jun", "name": "Jun", "aadObjectId": JUN_ID})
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


def quote_of(message_id, preview, **fields):
    """Return the entity for a quote of Jun's message. Teams cuts its preview short."""
    author = {"senderId": JUN["id"], "senderName": JUN["name"], "validatedMessageReference": True}
    return {
        "type": "quotedReply",
        "quotedReply": {"messageId": message_id, "preview": preview[:150]} | author | fields,
    }


def block(kind, inner, message_id=None):
    """Return the HTML of a "Reply" or a "Forward"."""
    item = f' itemid="{message_id}"' if message_id else ""
    return f'<blockquote itemscope="" itemtype="http://schema.skype.com/{kind}"{item}>\r\n{inner}\r\n</blockquote>'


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
    speaks_first = True
    mass_mention = "<at>Everyone</at> <at>General</at>"

    def __init__(self, fake):
        self.fake = fake
        fake.members |= {each["id"]: dict(each) for each in (USER, JUN)}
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

    def activity(self, kind="message", chat_id=DM, tenant=TENANT, thread=THREAD, markup=None, **fields):
        """Return an activity that Microsoft's models accept. `markup` is the message's copy in HTML."""
        conversation = {"id": chat_id, "conversationType": KINDS[chat_id], "tenantId": tenant}
        channel_data = {"tenant": {"id": tenant}} | fields.pop("channelData", {})
        if chat_id != DM:
            conversation["isGroup"] = True
        if chat_id == CHANNEL:
            conversation["id"] += f";messageid={thread}"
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
        if markup:
            # After the validation: the description allows only an object here, but Teams sends text.
            copy = {"contentType": "text/html", "content": markup}
            activity["attachments"] = [copy, *activity.get("attachments", ())]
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
        return await self.write(chat_id, text, entities=entities, attachments=attachments)

    async def write(self, chat_id, text, sender=USER, thread=THREAD, **fields):
        """Post a message whose `text` is escaped already."""
        fields = {"from": dict(sender), "markup": f"<p>{text}</p>"} | fields
        await self.post(activity := self.activity("message", chat_id, thread=thread, text=text, **fields))
        return Said(chat_id, sender["aadObjectId"], activity["id"], thread if chat_id == CHANNEL else None)

    async def say_quoting(self, text, original):
        first = await self.write(GROUP, html.escape(original, quote=False), JUN)
        return first, await self.quote(first.id, original, html.escape(text, quote=False))

    async def quote(self, message_id, original, text="why?", mentions=(), **fields):
        inner = f'<strong itemprop="mri">Jun</strong><p itemprop="preview">{html.escape(original[:150])}</p>'
        return await self.write(
            GROUP,
            f'<quoted messageId="{message_id}"/>\n{text}',
            entities=[quote_of(message_id, original, **fields), *mentions],
            markup=f"{block('Reply', inner, message_id)}<p>{text}</p>",
        )

    async def say_under(self, text, root):
        root_id = next(self.fake.ids)
        first = await self.write(CHANNEL, html.escape(root, quote=False), JUN, root_id, id=root_id)
        return first, await self.write(CHANNEL, html.escape(text, quote=False), thread=root_id)

    async def say_forwarding(self, original):
        text = html.escape(original, quote=False)
        return await self.write(DM, text, markup=block("Forward", f"<p>{text}</p>"))

    def change(self, said, kind, event_type, **fields):
        """Return the activity for an edit or a delete, which has the id of its message."""
        fields |= {"id": said.id, "channelData": {"eventType": event_type}}
        return self.activity(kind, said.chat_id, thread=said.thread_id, **fields)

    async def edit_said(self, said, text):
        await self.post(
            self.change(said, "messageUpdate", "editMessage", text=html.escape(text, quote=False))
        )

    async def delete_said(self, said):
        await self.post(self.change(said, "messageDelete", "softDeleteMessage"))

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
