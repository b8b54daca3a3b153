"""nio's client, made to raise the contract's errors and to fail closed in encrypted rooms."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import aiohttp
import anyio
import nio  # type: ignore[import-untyped]
from nio.crypto import decrypt_attachment  # type: ignore[import-untyped]
from nio.store import SqliteStore  # type: ignore[import-untyped]

from channel_router_matrix._config import Config
from channel_router_matrix._events import Room
from channel_sdk import AttachmentRefused, FatalError, Host, Json, PermanentError, TemporaryError
from channel_sdk.http import is_temporary, retry_after

_MXC = re.compile(r"mxc://([\w\[][\w.:\[\]-]*/[\w-]+)", re.ASCII)


class NotFound(PermanentError):
    """The homeserver has no such thing."""


@contextmanager
def _network_errors() -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientConnectorCertificateError as error:
        raise FatalError(f"the homeserver's certificate is not trusted: {error.certificate_error}") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise TemporaryError(f"the homeserver did not answer ({type(error).__name__}: {error})") from None


def _refusal(status: int, headers: Mapping[str, str], body: Mapping[str, Json]) -> Exception:
    cause = f"HTTP {status} {body.get('errcode', '')} {body.get('error', '')}".strip()
    if status == 401:
        return FatalError(f"the homeserver refused `access_token` ({cause}): log in again for a new one")
    if is_temporary(status):
        delay, milliseconds = retry_after(headers), body.get("retry_after_ms")
        if delay is None and isinstance(milliseconds, int):
            delay = milliseconds / 1000
        return TemporaryError(f"the homeserver cannot answer now ({cause})", delay)
    kind = NotFound if body.get("errcode") == "M_NOT_FOUND" else PermanentError
    return kind(f"the homeserver refused the request ({cause})")


def _garble_proof(decrypt: Callable[..., Any]) -> Callable[..., Any]:
    """nio lets many errors escape from a garbled message, which would then fail the same sync for ever."""

    def guarded(*args: Any) -> Any:
        try:
            return decrypt(*args)
        except (ValueError, TypeError, LookupError, AttributeError, AssertionError, RecursionError) as error:
            raise nio.EncryptionError(type(error).__name__) from None

    return guarded


class Client(nio.AsyncClient):  # type: ignore[misc]
    """nio returns errors instead of raising them, and overlooks those of the requests it makes itself."""

    def __init__(self, config: Config, host: Host) -> None:
        super().__init__(
            config.server_url.rstrip("/"),
            store_path=str(config.key_folder),
            config=nio.AsyncClientConfig(store=SqliteStore, max_timeouts=0, max_limit_exceeded=0),
        )
        self.access_token = config.access_token.reveal()
        self._host = host
        self._key_folder = config.key_folder
        self._keys_lock = anyio.Lock()
        self._key_delivery_error: Exception | None = None

    async def send(self, *args: Any, **kwargs: Any) -> aiohttp.ClientResponse:
        response: aiohttp.ClientResponse = await super().send(*args, **kwargs)
        if not response.ok:
            body = await self.parse_body(response)
            raise _refusal(response.status, response.headers, body if isinstance(body, dict) else {})
        return response

    async def _send(self, response_class: type, *args: Any, **kwargs: Any) -> Any:
        try:
            with _network_errors():
                response = await super()._send(response_class, *args, **kwargs)
            if isinstance(response, nio.ErrorResponse):
                raise TemporaryError(f"the homeserver's answer is not a valid {response_class.__name__}")
        except Exception as error:
            if response_class is nio.ShareGroupSessionResponse:
                self._key_delivery_error = error
            raise
        return response

    def _handle_timeline_event(self, event: Any, room_id: str, room: Any, encrypted_rooms: set[str]) -> Any:
        """Decrypt, but apply no state from inside: nio would, and so let any member add or remove others."""
        if isinstance(event, nio.MegolmEvent):
            event.room_id = room_id
            return self.olm.decrypt_event(event)
        return super()._handle_timeline_event(event, room_id, room, encrypted_rooms)

    def _handle_decrypt_to_device(self, event: Any) -> Any:
        try:
            return _garble_proof(super()._handle_decrypt_to_device)(event)
        except nio.EncryptionError as error:
            self._host.logger.warning("Skipped a garbled key message from %s (%s)", event.sender, error)
            return None

    async def log_in(self) -> None:
        """Learn whose the token is, and open that device's keys."""
        try:
            await self.whoami()
        except PermanentError as error:
            raise FatalError(f"`server_url` must be the base URL of a Matrix client API: {error}") from None
        if not self.device_id:
            raise FatalError("`access_token` belongs to no device: use a token from a login")
        try:
            self._key_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise FatalError(f"`key_folder` cannot be made: {error}") from None
        self.load_store()
        self.olm.decrypt_megolm_event = _garble_proof(self.olm.decrypt_megolm_event)

        self.users_for_key_query.add(self.user_id)
        devices = (await self.keys_query()).device_keys.get(self.user_id, {})
        published = devices.get(self.device_id, {}).get("keys", {}).get(f"ed25519:{self.device_id}")
        if published is None:
            self.olm.account.shared = False
            await self.keys_upload()
        elif published != self.olm.account.identity_keys["ed25519"]:
            raise FatalError(
                "the device of `access_token` has encryption keys that are not in `key_folder`: "
                "restore the folder, or log in again for a token that no other client has used"
            )

    async def close(self) -> None:
        await super().close()
        if self.store:
            self.store.database.close()

    async def tend_keys(self, batch: nio.SyncResponse) -> None:
        """Do what encryption needs after each sync."""
        if batch.device_key_count.signed_curve25519 == 0:  # nio takes "none left" for "no news".
            self.olm.uploaded_key_count = 0
        async with self._keys_lock:
            if self.should_upload_keys:
                await self.keys_upload()
            if self.should_query_keys:
                await self.keys_query()
            if self.should_claim_keys:
                await self.keys_claim(self.get_users_for_key_claiming())
            for message in list(self.outgoing_to_device_messages):
                await self.to_device(message)

    def describe_room(self, room_id: str) -> Room:
        state = self.rooms[room_id]
        names = {user_id: user.display_name for user_id, user in state.users.items()}
        return Room(room_id, state.named_room_name(), state.member_count > 2, self.user_id, names)

    async def event_source(self, room_id: str, event_id: str) -> dict[str, Json]:
        """Fetch an event as it is. nio's own request loses the latest edit when it decrypts."""
        path = f"/_matrix/client/v3/rooms/{quote(room_id, safe='')}/event/{quote(event_id, safe='')}"
        headers = {"Authorization": f"Bearer {self.access_token}"}
        with _network_errors():
            async with await self.send("GET", path, headers=headers) as response:
                source = await self.parse_body(response)
        if not (isinstance(source, dict) and "type" in source):
            raise TemporaryError("the homeserver's answer is not an event")
        return source

    def open_event(self, room_id: str, source: Mapping[str, Json]) -> nio.Event:
        """Parse an event, and decrypt it if its key is here."""
        event = nio.Event.parse_event(source)
        if isinstance(event, nio.MegolmEvent):
            event.room_id = room_id
            return self.olm.decrypt_event(event) or event
        return event

    async def is_encrypted(self, room_id: str) -> bool:
        """Ask the homeserver before any plain text, since our own view of the room may lag."""
        if not room_id.startswith("!"):
            raise PermanentError("a Matrix chat id is a room id, which starts with '!'")
        room = self.rooms.get(room_id)
        if room is None:
            if room_id in (await self.joined_rooms()).rooms:
                raise TemporaryError("the room was only just joined", retry_after=1)
            raise PermanentError("the bot is not in this room: invite it")
        if not room.encrypted:
            with suppress(NotFound):
                await self.room_get_state_event(room_id, "m.room.encryption")
                room.encrypted = True
        return bool(room.encrypted)

    async def send_content(self, room_id: str, content: Mapping[str, Json], key: str | None = None) -> str:
        """Send an `m.room.message`, encrypted if the room is, and return its event id."""
        if await self.is_encrypted(room_id):
            async with self._keys_lock:
                await self._share_room_key(room_id)
                kind, content = self.encrypt(room_id, "m.room.message", content)
        else:
            kind = "m.room.message"
        request = nio.Api.room_send(self.access_token, room_id, kind, content, key or uuid4())
        return str((await self._send(nio.RoomSendResponse, *request, (room_id,))).event_id)

    async def _share_room_key(self, room_id: str) -> None:
        room = self.rooms[room_id]
        if not room.members_synced:
            await self.joined_members(room_id)
        self.olm.update_tracked_users(room)  # No sync may have shown yet that the room is encrypted.
        if self.should_query_keys:
            await self.keys_query()
        if not self.olm.should_share_group_session(room_id):
            return
        self._key_delivery_error = None
        try:
            await self.share_group_session(room_id, ignore_unverified_devices=True)
        finally:
            self.sharing_session.pop(room_id, None)  # nio leaves this behind if claiming keys fails.
        if self._key_delivery_error:  # nio would go on, and send what nobody can read.
            self.invalidate_outbound_session(room_id)
            raise self._key_delivery_error

    async def download_file(self, file: Mapping[str, Json], max_bytes: int) -> bytes:
        """Fetch from our own homeserver. On a redirect to another origin, aiohttp drops the token."""
        if not (uri := _MXC.fullmatch(str(file.get("url")))):
            raise AttachmentRefused("the file's address is not an mxc:// URI")
        path = f"/_matrix/client/v1/media/download/{quote(uri[1])}"
        headers = {"Authorization": f"Bearer {self.access_token}", "Accept-Encoding": "identity"}
        data = bytearray()
        with _network_errors():
            async with await self.send("GET", path, headers=headers) as response:
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > max_bytes:
                        raise AttachmentRefused(f"the file is larger than {max_bytes:,} bytes")
        if "key" not in file:
            return bytes(data)
        try:
            secrets = file["key"]["k"], file["hashes"]["sha256"], file["iv"]
            return bytes(await anyio.to_thread.run_sync(decrypt_attachment, bytes(data), *secrets))
        except (nio.EncryptionError, LookupError, TypeError, ValueError):
            raise AttachmentRefused("the file does not match its key and hash") from None
