"""Pasted pictures. Teams calls each `image/*`, and an agent needs the format before it asks for the file."""

import re
from contextlib import aclosing, suppress

import anyio
import attrs
import httpx2
import puremagic

from channel_router_msteams._connector import Address, bearer
from channel_sdk import AttachmentRefused, ChannelRouterError, InboundAttachment
from channel_sdk.http import download, trusted_url
from channel_sdk.tokens import AccessToken

#: The pictures of one message whose first bytes are read, and the seconds that a webhook waits for them.
MAX_LOOKS = 20
LOOK_SECONDS = 4
HEAD_BYTES = 512
#: The type of a picture that could not be read in time: a screenshot's. `fetch` checks it.
PRESUMED_TYPE = "image/png"

_PATH = re.compile(r"(/\w[\w.-]*)*/v3/attachments/[\w-]+/views/\w+")


@attrs.frozen
class Pictures:
    _client: httpx2.AsyncClient
    _token: AccessToken

    async def with_types(
        self, files: tuple[InboundAttachment, ...], address: Address
    ) -> tuple[InboundAttachment, ...]:
        typed = list(files)

        async def look(index: int) -> None:
            with suppress(ChannelRouterError, httpx2.HTTPError):
                if found := _type_of(await self._head(_url(files[index], address))):
                    typed[index] = attrs.evolve(files[index], media_type=found)

        with anyio.move_on_after(LOOK_SECONDS):
            async with anyio.create_task_group() as tasks:
                for index in [n for n, file in enumerate(files) if "image_url" in file.ref][:MAX_LOOKS]:
                    tasks.start_soon(look, index)
        return tuple(typed)

    async def fetch(self, file: InboundAttachment, address: Address, max_bytes: int) -> bytes:
        data = await download(self._client, _url(file, address), max_bytes, bearer(await self._token.get()))
        # A model's endpoint may refuse the whole request for a picture with the wrong type.
        if file.media_type == PRESUMED_TYPE != _type_of(data):
            raise AttachmentRefused(f"the picture is not {PRESUMED_TYPE}, and its type was not known in time")
        return data

    async def _head(self, url: str) -> bytes:
        headers = bearer(await self._token.get()) | {"Accept-Encoding": "identity"}
        async with (
            self._client.stream("GET", url, headers=headers) as response,
            aclosing(response.raise_for_status().aiter_raw(HEAD_BYTES)) as chunks,
        ):
            return await anext(chunks, b"")


def _url(file: InboundAttachment, address: Address) -> str:
    url = trusted_url(file.ref["image_url"], [address.service_url], "those that Teams holds pictures on")
    if not _PATH.fullmatch(httpx2.URL(url).path):
        raise AttachmentRefused("the picture is not one that Teams holds")
    return url


def _type_of(data: bytes) -> str | None:
    with suppress(puremagic.PureError, ValueError):
        if (found := puremagic.from_string(data[:HEAD_BYTES], mime=True)).startswith("image/"):
            return found
    return None
