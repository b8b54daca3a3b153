"""The channel's hooks."""

import functools
import json
import re
from contextlib import AsyncExitStack

import attrs
import httpx2

from channel_router_msteams._config import Config
from channel_router_msteams._connector import Address, Connector, Conversation
from channel_router_msteams._files import INLINE_TYPES, MAX_INLINE_BYTES, Files
from channel_router_msteams._inbound import chat_and_thread, is_personal, read_message, tenant_of
from channel_router_msteams._offers import Offers
from channel_router_msteams._quotes import previewed, with_entra_id
from channel_router_msteams._text import readable
from channel_router_msteams._verifier import Refused, Verifier
from channel_sdk import (
    Attachment,
    ChannelMessage,
    Emit,
    Host,
    InboundAttachment,
    InboundMessage,
    Json,
    PermanentError,
    Quote,
    RecentMessages,
    ReplyLimits,
    WebhookRequest,
    WebhookResponse,
    hookimpl,
    skipping_unreadable,
)

#: Seconds for a call. A login and the send after it both fit into the minute that the router gives a send.
CALL_SECONDS = 20

# The first must fit a key of the store, and the second becomes a part of a conversation's id.
_CHAT_ID = re.compile(r"[!-~]{1,900}")
_THREAD_ID = re.compile(r"[\w-]{1,100}", re.ASCII)


class Teams:
    _verifier: Verifier
    _connector: Connector
    _files: Files

    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._host = host
        self._opened = AsyncExitStack()
        self._recent = RecentMessages()
        # Since anybody can send a webhook.
        self._warn_once = functools.cache(host.logger.warning)

    @hookimpl
    async def start(self) -> None:
        # It has no headers of its own, since it also talks to hosts that must not see the token.
        client = httpx2.AsyncClient(timeout=CALL_SECONDS)
        self._opened.push_async_callback(client.aclose)
        self._verifier = Verifier(self._config, client, self._host)
        self._connector = Connector(self._config, client, self._host)
        self._files = Files(self._config, client, self._connector, self._host)
        await self._connector.token.get()
        await self._verifier.fetch_keys()

    @hookimpl
    async def stop(self) -> None:
        await self._opened.aclose()

    @hookimpl
    async def handle_webhook(self, request: WebhookRequest, emit: Emit) -> WebhookResponse:
        log = self._host.logger
        try:
            service_url = await self._verifier.service_url(request.headers.get("authorization", ""))
            activity = _read_activity(request.body, service_url)
        except Refused as refusal:
            self._warn_once("refused a webhook: %s", str(refusal))
            return WebhookResponse(403, b"refused")
        if not (tenant := tenant_of(activity)) or not self._config.admits(tenant):
            log.warning("refused a webhook from the tenant %.40r, which is not in `allow_tenants`", tenant)
            return WebhookResponse(403, b"refused")
        with skipping_unreadable(self._host, "activity"):
            await self._take(activity, Address(service_url, tenant, is_personal(activity)), emit)
        return WebhookResponse()

    async def _take(self, activity: Json, address: Address, emit: Emit) -> None:
        chat_id, _ = chat_and_thread(activity)
        key, stored = f"chat:{chat_id}", attrs.asdict(address)
        if activity["type"] == "installationUpdate" and activity.get("action") == "remove":
            await self._host.storage.delete(key)
            return

        def newest(known: Json) -> Json:
            # An event of another kind may leave out what kind of chat it is in, so it replaces no address.
            return stored if known is None or activity["type"] == "message" else known

        if newest(known := await self._host.storage.get(key)) != known:  # most webhooks need no write
            await self._host.storage.update(key, newest)
        match activity:
            case {"recipient": {"isTargeted": True}}:  # The group would see its answer.
                self._warn_once(
                    "skipped a private message: remove `supportsTargetedMessages` from the manifest"
                )
            case {"type": "message"} | {"type": "messageUpdate", "channelData": {"eventType": "editMessage"}}:
                if (message := read_message(activity)) and not (message.is_from_me and message.replaces):
                    await self._take_message(message, emit)
            case {"type": "messageDelete"}:
                self._recent.remove(chat_id, activity["id"])
                await self._host.forget_message(chat_id, activity["id"])
            case {"type": "invoke", "name": "fileConsent/invoke"}:
                chat = Conversation(chat_id, address)
                await self._files.take_consent(chat, activity["value"], activity.get("replyToId"))
            case _:
                self._host.logger.debug("skipped an activity of type %.40r", activity["type"])

    async def _take_message(self, message: InboundMessage, emit: Emit) -> None:
        # Now, since `fetch_message` may be asked on a node that has not seen the quoted message.
        if message.quoted and (known := self._recent.get(message.chat_id, message.quoted.id or "")):
            is_ours = known.sender_id == self._connector.bot_id
            message = attrs.evolve(message, quoted=known, mentions_bot=message.mentions_bot or is_ours)
        self._recent.add(message)  # first, since an edit's original may come while `emit` waits
        if not message.is_from_me:
            await emit(self._recent.as_edited(message))

    @hookimpl
    async def forget(self, sender_id: str | None, chat_id: str | None) -> str | None:
        counts = {
            "recent messages": self._recent.forget(sender_id, chat_id),
            "offered files": await Offers(self._host.storage).forget(sender_id, chat_id),
        }
        erased = [f"{count:,} of the {what}" for what, count in counts.items() if count]
        return f"erased {', '.join(erased)}" if erased else None

    @hookimpl
    async def fetch_message(self, chat_id: str, message_id: str, message: ChannelMessage) -> Quote | None:
        if known := self._recent.get(chat_id, message_id):
            return known
        if preview := previewed(message, message_id):
            return await with_entra_id(preview, self._connector, await self._find(chat_id, None))
        return None

    @hookimpl
    async def reply_limits(self, chat_id: str) -> ReplyLimits | None:
        address = await self._address_of(chat_id)
        if address is None or address.is_personal:
            return None
        return ReplyLimits(max_attachment_bytes=MAX_INLINE_BYTES, media_types=INLINE_TYPES)

    @hookimpl
    async def send_message(self, chat_id: str, text: str, thread_id: str | None) -> str | None:
        message_id = await self._connector.post(await self._find(chat_id, thread_id), _message(text))
        self._remember_own(chat_id, message_id, text)
        return message_id

    @hookimpl
    async def edit_message(self, chat_id: str, message_id: str, text: str, thread_id: str | None) -> None:
        await self._connector.replace(await self._find(chat_id, thread_id), message_id, _message(text))
        self._remember_own(chat_id, message_id, text)

    def _remember_own(self, chat_id: str, message_id: str | None, text: str) -> None:
        bot_id = self._connector.bot_id
        self._recent.add(
            InboundMessage(chat_id=chat_id, sender_id=bot_id, content=readable(text), replaces=message_id)
        )

    @hookimpl
    async def send_typing(self, chat_id: str, thread_id: str | None) -> None:
        await self._connector.post(await self._find(chat_id, thread_id), {"type": "typing"})

    @hookimpl
    async def send_attachment(
        self,
        chat_id: str,
        attachment: Attachment,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        idempotency_key: str,
    ) -> str | None:
        to, sender_id = await self._find(chat_id, thread_id), reply_to.sender_id if reply_to else None
        return await self._files.send(to, attachment, idempotency_key, sender_id)

    @hookimpl
    async def fetch_attachment(
        self, attachment: InboundAttachment, message: ChannelMessage, max_bytes: int
    ) -> bytes:
        chat = await self._find(message.chat_id, None)
        return await self._files.fetch(attachment.ref, chat.address, max_bytes)

    async def _address_of(self, chat_id: str) -> Address | None:
        stored = await self._host.storage.get(f"chat:{chat_id}") if _CHAT_ID.fullmatch(chat_id) else None
        return Address(**stored) if stored else None

    async def _find(self, chat_id: str, thread_id: str | None) -> Conversation:
        if thread_id and not _THREAD_ID.fullmatch(thread_id):
            raise PermanentError(f"{thread_id!r:.100} is not the id of a Teams thread")
        if (address := await self._address_of(chat_id)) is None:
            raise PermanentError(
                "this chat's address is not known: add the bot to it, or write to the bot there"
            )
        if not self._config.admits(address.tenant):
            raise PermanentError(f"this chat's tenant, {address.tenant}, is not in `allow_tenants`")
        return Conversation(f"{chat_id};messageid={thread_id}" if thread_id else chat_id, address)


def _read_activity(body: bytes, service_url: str) -> Json:
    try:
        activity = json.loads(body)
        claimed_url, channel = activity["serviceUrl"].rstrip("/"), activity["channelId"]
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise Refused("its body is not an activity") from None
    # The body is not signed, and must not decide where our token goes.
    if claimed_url != service_url:
        raise Refused("its `serviceUrl` is not the one in its token")
    # On a bot's other channels, such as Web Chat, callers choose their own ids.
    if channel != "msteams":
        raise Refused("it is not from Teams")
    return activity


def _message(text: str) -> Json:
    # With no mention entity, the text can notify nobody.
    return {"type": "message", "text": text, "textFormat": "markdown"}
