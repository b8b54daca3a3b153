"""Files, both ways. The servers that hold them never get the token."""

import base64
import hashlib
import re
from functools import partial

import anyio
import attrs
import httpx2

from channel_router_qqbot._api import Api
from channel_router_qqbot._chats import Chat
from channel_router_qqbot._config import Config
from channel_sdk import Attachment, AttachmentRefused, Host, Json, PermanentError, Reconnector, TemporaryError
from channel_sdk.http import download, hide_query, network_errors, trusted_url

#: Bytes, as in Tencent's SDKs: the largest file, the size from which one goes in parts, and the head that
#: gets a checksum of its own.
MAX_FILE_BYTES = 100_000_000
IN_PARTS_FROM = 5_000_000
HEAD_BYTES = 10_002_432
#: Seconds for one call of an upload.
UPLOAD_SECONDS = 120
#: Times, over a minute or two, that QQ is told of a part which it does not see yet.
PART_TRIES = 9

#: What QQ shows or plays in the chat, with its `file_type` and its most bytes. The rest goes as a file.
_INLINE = {
    "image/png": (1, 30_000_000),
    "image/jpeg": (1, 30_000_000),
    "video/mp4": (2, MAX_FILE_BYTES),
    "audio/silk": (3, 20_000_000),
}
_FILE = 4
_PLAN = ("upload_id", "block_size", "parts")


@attrs.frozen
class Media:
    _config: Config
    _host: Host
    _api: Api
    _client: httpx2.AsyncClient

    async def download(self, address: str, max_bytes: int) -> bytes:
        return await download(self._client, self._trusted(address), max_bytes)

    async def upload(self, chat: Chat, file: Attachment) -> str:
        """Return the `file_info` that a message to this chat can carry."""
        file_type, most = _INLINE.get(file.media_type, (_FILE, MAX_FILE_BYTES))
        about = {"file_type": file_type if len(file.data) <= most else _FILE, "file_name": file.filename}
        if len(file.data) < IN_PARTS_FROM:
            body = about | {"file_data": base64.b64encode(file.data).decode(), "srv_send_msg": False}
        else:
            body = {"upload_id": await self._upload_parts(chat, file.data, about)}
        return str((await self._post(chat, "files", body, "file_info"))["file_info"])

    async def _upload_parts(self, chat: Chat, data: bytes, about: dict[str, Json]) -> Json:
        sums = await anyio.to_thread.run_sync(_checksums, data)
        plan = await self._post(chat, "upload_prepare", about | sums | {"file_size": len(data)}, *_PLAN)
        size = int(plan["block_size"])
        retrying = Reconnector(self._host, "finishing a part of an upload", tries=PART_TRIES)
        for part in plan["parts"]:
            index = int(part["index"])
            block = data[(index - 1) * size : index * size]
            await self._put(part["presigned_url"], block)
            md5 = await anyio.to_thread.run_sync(_md5, block)
            done = {"upload_id": plan["upload_id"], "part_index": index, "block_size": len(block), "md5": md5}
            await retrying.run(partial(self._post, chat, "upload_part_finish", done))
        return plan["upload_id"]

    async def _put(self, address: str, block: bytes) -> None:
        try:
            url = self._trusted(address)
        except AttachmentRefused as error:
            raise PermanentError(str(error)) from None
        with network_errors("QQ's file server"):
            response = await self._client.put(url, content=block, timeout=UPLOAD_SECONDS, auth=hide_query)
        if not response.is_success:
            # The next try gets fresh addresses.
            raise TemporaryError(f"QQ's file server refused a part (HTTP {response.status_code})")

    async def _post(self, chat: Chat, call: str, body: Json, *needed: str) -> dict[str, Json]:
        return await self._api.call("POST", f"{chat.path}/{call}", *needed, json=body, timeout=UPLOAD_SECONDS)

    def _trusted(self, address: str) -> str:
        if not address.startswith(f"{self._config.api_url.rstrip('/')}/"):
            # QQ leaves the scheme out of some, and its file servers all speak HTTPS.
            address = "https://" + re.sub(r"^(https?:)?//", "", address)
        return trusted_url(address, (self._config.api_url, *self._config.file_hosts), "`file_hosts`")


def _md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()


def _checksums(data: bytes) -> dict[str, str]:
    sha1 = hashlib.sha1(data, usedforsecurity=False).hexdigest()
    return {"md5": _md5(data), "sha1": sha1, "md5_10m": _md5(data[:HEAD_BYTES])}
