"""Calls to the Cloud API, for one phone number."""

from typing import Any
from urllib.parse import quote

import httpx2

from channel_router_whatsapp._config import Config
from channel_router_whatsapp._errors import refusal
from channel_sdk import Attachment, Json, TemporaryError
from channel_sdk.http import download, json_object, network_errors, trusted_url

#: Seconds without a byte after which a call has failed.
SILENCE_SECONDS = 30
#: Where Meta keeps media. A download needs the token, so it goes nowhere else but to the API's own server.
MEDIA_ORIGIN = "https://lookaside.fbsbx.com"
#: What a chat can show or play: the kind of message, its media types, and its largest size in bytes.
_PLAYABLE = (
    ("image", ("image/jpeg", "image/png"), 5_000_000),
    ("audio", ("audio/aac", "audio/amr", "audio/mp4", "audio/mpeg", "audio/ogg"), 16_000_000),
    ("video", ("video/3gpp", "video/mp4"), 16_000_000),
)


class CloudApi:
    def __init__(self, config: Config) -> None:
        self._number = config.phone_number_id
        self._download_origins = (MEDIA_ORIGIN, config.api_url)
        self._client = httpx2.AsyncClient(
            base_url=f"{config.api_url.rstrip('/')}/{config.graph_version}",
            headers={"Authorization": f"Bearer {config.access_token.reveal()}"},
            timeout=SILENCE_SECONDS,
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def own_number(self) -> str:
        """Return the business's phone number, as it is written for people."""
        answer = await self._call("GET", self._number, params={"fields": "display_phone_number"})
        return str(answer.get("display_phone_number", ""))

    async def send(self, fields: Json) -> str | None:
        """Return the message's id. To raise for the lack of one would have the message sent again."""
        match await self._post_message(fields):
            case {"messages": [{"id": str(message_id)}, *_]}:
                return message_id
        return None

    async def show_typing(self, message_id: str) -> None:
        await self._post_message(
            {"status": "read", "message_id": message_id, "typing_indicator": {"type": "text"}}
        )

    async def upload(self, file: Attachment) -> tuple[str, Json]:
        """Return the kind and the content of the message that carries the file."""
        media_type = file.media_type
        # Of all the types of text, WhatsApp takes only this one. The file keeps its name.
        if media_type.startswith("text/") or media_type == "application/json":
            media_type = "text/plain"
        uploaded = await self._call(
            "POST",
            f"{self._number}/media",
            data={"messaging_product": "whatsapp", "type": media_type},
            files={"file": (file.filename, file.data, media_type)},
        )
        for kind, media_types, max_bytes in _PLAYABLE:
            if media_type in media_types and len(file.data) <= max_bytes:
                return kind, {"id": uploaded["id"]}
        return "document", {"id": uploaded["id"], "filename": file.filename}

    async def download(self, media_id: str, max_bytes: int) -> bytes:
        # The address lasts five minutes, so it is asked for only now.
        media = await self._call("GET", quote(media_id, safe=""), params={"phone_number_id": self._number})
        url = trusted_url(media["url"], self._download_origins, "WhatsApp's own hosts")
        return await download(self._client, url, max_bytes)

    async def _post_message(self, body: Json) -> Json:
        return await self._call(
            "POST", f"{self._number}/messages", json={"messaging_product": "whatsapp", **body}
        )

    async def _call(self, method: str, path: str, **request: Any) -> Json:
        with network_errors("WhatsApp"):
            response = await self._client.request(method, path, **request)
        if not response.is_success:
            raise refusal(response)
        if (answer := json_object(response)) is None:
            raise TemporaryError("the answer is not the Cloud API's: check `api_url`")
        return answer
