"""Files both ways: pictures inside a message, and anything else through the reader's OneDrive."""

import base64
import re
from contextlib import suppress

import httpx2

from channel_router_msteams._config import Config
from channel_router_msteams._connector import Address, Connector, Conversation, bearer
from channel_router_msteams._offers import Offer, Offers
from channel_sdk import Attachment, AttachmentRefused, Host, Json, PermanentError, TemporaryError
from channel_sdk.http import download, hide_query, network_errors, status_error, trusted_url

#: The pictures that go inside a message.
INLINE_TYPES = ("image/png", "image/jpeg", "image/gif")
MAX_INLINE_BYTES = 1_000_000

_PICTURE_PATH = re.compile(r"(/\w[\w.-]*)*/v3/attachments/[\w-]+/views/\w+")


class Files:
    def __init__(self, config: Config, client: httpx2.AsyncClient, connector: Connector, host: Host) -> None:
        self._config = config
        self._client = client
        self._connector = connector
        self._host = host
        self._offers = Offers(host.storage)

    async def fetch(self, ref: Json, address: Address, max_bytes: int) -> bytes:
        if "file_url" in ref:
            return await download(self._client, self._on_file_host(ref["file_url"]), max_bytes)
        url = trusted_url(ref["image_url"], [address.service_url], "those that Teams holds pictures on")
        if not _PICTURE_PATH.fullmatch(httpx2.URL(url).path):
            raise AttachmentRefused("the picture is not one that Teams holds")
        return await download(self._client, url, max_bytes, bearer(await self._connector.token.get()))

    async def send(self, to: Conversation, file: Attachment, key: str, sender_id: str | None) -> str | None:
        if not file.data:
            raise PermanentError("Teams takes no empty file")
        if file.media_type in INLINE_TYPES and len(file.data) <= MAX_INLINE_BYTES:
            url = f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"
            return await self._post(to, contentType=file.media_type, name=file.filename, contentUrl=url)
        if not to.address.is_personal:
            raise PermanentError(
                "Teams lets a bot send files only in a DM; elsewhere, a PNG, JPEG or GIF of up to 1 MB"
            )
        offer = await self._offers.add(key, to.id, file, sender_id)
        context = {"offer": offer.id}
        card = {
            "description": "",
            "sizeInBytes": offer.size,
            "acceptContext": context,
            "declineContext": context,
        }
        kind = "application/vnd.microsoft.teams.card.file.consent"
        try:
            return await self._post(to, contentType=kind, name=file.filename, content=card)
        except PermanentError:
            await self._offers.remove(offer)
            raise

    async def take_consent(self, chat: Conversation, answer: Json, card_id: str | None) -> None:
        """Act on the reader's answer to a card. After a `TemporaryError` the card can be pressed again."""
        offer = await self._offers.find(answer["context"]["offer"], chat.id)
        is_accepted = answer["action"] == "accept"
        if offer is None:
            if is_accepted:
                await self._say(chat, "That file is no longer available.")
            return
        try:
            if not is_accepted:
                raise PermanentError("the reader declined the file")
            await self._deliver(chat, offer, answer["uploadInfo"])
        except (AttachmentRefused, PermanentError) as error:
            await self._host.report_failure(chat.id, card_id or offer.id, str(error))
            if is_accepted:
                await self._say(chat, "The file could not be delivered.")
        await self._offers.remove(offer)
        if card_id:
            # Teams leaves the buttons up. They do no harm if this fails.
            with suppress(PermanentError, TemporaryError):
                await self._connector.delete(chat, card_id)

    async def _deliver(self, chat: Conversation, offer: Offer, upload: Json) -> None:
        url = self._on_file_host(upload["uploadUrl"])
        headers = {"Content-Range": f"bytes 0-{offer.size - 1}/{offer.size}"}
        data = await self._offers.read(offer)
        with network_errors("OneDrive"):
            response = await self._client.put(url, content=data, headers=headers, auth=hide_query)
        if not response.is_success:
            error = status_error(response, "OneDrive refused the file")
            # Its 401 is about this one address, not about the bot.
            raise error if isinstance(error, TemporaryError) else PermanentError(str(error))
        await self._post(
            chat,
            contentType="application/vnd.microsoft.teams.card.file.info",
            name=upload["name"],
            contentUrl=upload["contentUrl"],
            content={"uniqueId": upload["uniqueId"], "fileType": upload["fileType"]},
        )

    async def _post(self, to: Conversation, **attachment: Json) -> str | None:
        return await self._connector.post(to, {"type": "message", "attachments": [attachment]})

    async def _say(self, to: Conversation, text: str) -> None:
        with suppress(PermanentError):
            await self._connector.post(to, {"type": "message", "text": text, "textFormat": "plain"})

    def _on_file_host(self, address: str) -> str:
        return trusted_url(address, self._config.file_hosts, "`file_hosts`")
