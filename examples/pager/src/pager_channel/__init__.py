"""The finished channel of docs/write-a-channel.md, for a made-up service of direct messages."""

from typing import Any

import attrs
import httpx2

from channel_sdk import ChannelManifest, Emit, Host, InboundMessage, Secret, hookimpl, skipping_unreadable
from channel_sdk.http import network_errors, status_error


@attrs.frozen
class Config:
    url: str
    token: Secret


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(api_version=1, config_type=Config, max_message_length=500)


@hookimpl
def create(config: Config, host: Host) -> object:
    return Pager(config, host)


class Pager:
    def __init__(self, config: Config, host: Host) -> None:
        self.config, self.host = config, host

    @hookimpl
    async def start(self) -> None:
        headers = {"Authorization": f"Bearer {self.config.token.reveal()}"}
        self.http = httpx2.AsyncClient(base_url=self.config.url, headers=headers, timeout=60)
        await self.request("GET", "/me")  # so that a wrong token fails here

    @hookimpl
    async def stop(self) -> None:
        await self.http.aclose()

    @hookimpl
    async def run(self, emit: Emit) -> None:
        # With a stored cursor, a restart neither loses pages nor reads them all again.
        after = await self.host.storage.get("cursor") or 0
        while True:
            for page in await self.request("GET", "/pages", params={"after": after}):
                after = page["id"]
                with skipping_unreadable(self.host, "page"):
                    user, text = page["from"], page["text"]
                    message = InboundMessage(id=str(after), chat_id=user, sender_id=user, content=text)
                    # One commit stores both, so the cursor never passes a page that the router lacks.
                    await emit(message, values={"cursor": after})

    @hookimpl
    async def send_message(self, chat_id: str, text: str) -> str:
        sent = await self.request("POST", "/pages", json={"to": chat_id, "text": text})
        return str(sent["id"])

    async def request(self, method: str, path: str, **options: Any) -> Any:
        """The two helpers choose among `TemporaryError`, `PermanentError` and `FatalError`."""
        with network_errors("Pager"):
            response = await self.http.request(method, path, **options)
        if not response.is_success:
            raise status_error(response, f"Pager refused {method} {path}")
        return response.json()
