"""nio's client, made to raise the contract's errors and to fail closed in encrypted rooms."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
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
from channel_sdk.aiohttp import ProxyConnector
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
    if body.get("errcode") == "M_USER_LOCKED":  # The token works again once the lock is lifted.
        return TemporaryError(f"the homeserver's administrator has locked the account ({cause})")
    if status == 401 and "flows" in body:
        return PermanentError("the homeserver asks for the account's password")
    if status == 401:
        return FatalError(f"the homeserver refused `access_token` ({cause}): log in again for a new one")
    if is_temporary(status):
        delay, milliseconds = retry_after(headers), body.get("retry_after_ms")
        if delay is None and isinstance(milliseconds, int):
            delay = milliseconds / 1000
        return TemporaryError(f"the homeserver cannot answer now ({cause})", delay)
    kind = NotFound if body.get("errcode") == "M_NOT_FOUND" else PermanentError
    return kind(f"the homeserver refused the request ({cause})")


def _catch_malformed(decrypt: Callable[..., Any]) -> Callable[..., Any]:
    """nio lets many errors escape from a garbled message, which would then fail the same sync for ever."""

    def guarded(*args: Any) -> Any:
        try:
            return decrypt(*args)
        except (ValueError, TypeError, LookupError, AttributeError, AssertionError, RecursionError) as error:
            raise nio.EncryptionError(type(error).__name__) from None

    return guarded


def _apply_rotation_rules(session: Any, rules: Mapping[str, Json]) -> None:
    """nio changes a room key after 100 messages or a week, even if the room asks for less."""
    if isinstance(count := rules.get("rotation_period_msgs"), int):
        session.max_messages = min(session.max_messages, count)
    if isinstance(milliseconds := rules.get("rotation_period_ms"), int):
        session.max_age = timedelta(seconds=min(session.max_age.total_seconds(), max(0, milliseconds) / 1000))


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

    async def send(self, method: str, path: str, data: Any = None, *args: Any) -> aiohttp.ClientResponse:
        if method == "POST" and data is None:  # nio joins and leaves without the body that is required.
            data = "{}"
        response: aiohttp.ClientResponse = await super().send(method, path, data, *args)
        if not response.ok:
            raise _refusal(response.status, response.headers, await self.parse_body(response))
        return response

    async def parse_body(self, response: aiohttp.ClientResponse) -> dict[str, Json]:
        """Anything but a JSON object, such as a reverse proxy's page, counts as an empty one."""
        with suppress(ValueError):
            if isinstance(body := await response.json(content_type=None), dict):
                return body
        return {}

    async def request(self, method: str, *parts: str, body: Json = None) -> dict[str, Json]:
        """Call the client API where nio has no call, or drops a part of the answer."""
        path = "/_matrix/client/v3/" + "/".join(quote(part, safe="") for part in parts)
        headers = {"Authorization": f"Bearer {self.access_token}", "Content-Type": "application/json"}
        with _network_errors():
            async with await self.send(method, path, body and json.dumps(body), headers) as response:
                return await self.parse_body(response)

    async def _send(self, response_class: type, *args: Any, **kwargs: Any) -> Any:
        if response_class is nio.KeysUploadResponse:
            # nio saves them after the answer. Without one, it would reuse their ids, and be refused for ever.
            self.olm.save_account()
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
            return _catch_malformed(super()._handle_decrypt_to_device)(event)
        except nio.EncryptionError as error:
            self._host.logger.warning("Skipped a garbled key message from %s (%s)", event.sender, error)
            return None

    async def log_in(self) -> None:
        """Learn whose the token is, and open that device's keys."""
        self.client_session = aiohttp.ClientSession(connector=ProxyConnector())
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
        self.olm.decrypt_megolm_event = _catch_malformed(self.olm.decrypt_megolm_event)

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

    async def maintain_keys(self, batch: nio.SyncResponse) -> None:
        """Do what encryption needs after each sync."""
        if not batch.device_key_count.signed_curve25519:  # 0 or no count means none left. nio ignores both.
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

    def is_group(self, room_id: str) -> bool:
        return room_id in self.rooms and self.rooms[room_id].member_count > 2

    def describe_room(self, room_id: str) -> Room:
        state = self.rooms[room_id]
        names = {user_id: user.display_name for user_id, user in state.users.items()}
        return Room(room_id, state.named_room_name(), self.is_group(room_id), self.user_id, names)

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
        if not room.encrypted and await self._encryption_rules(room_id) is not None:
            room.encrypted = True
        return bool(room.encrypted)

    async def _encryption_rules(self, room_id: str) -> dict[str, Json] | None:
        with suppress(NotFound):
            return await self.request("GET", "rooms", room_id, "state", "m.room.encryption")
        return None

    async def send_content(self, room_id: str, content: Mapping[str, Json], key: str | None = None) -> str:
        """Send an `m.room.message`, encrypted if the room is, and return its event id."""
        kind = "m.room.message"
        if await self.is_encrypted(room_id):
            async with self._keys_lock:
                rules = await self._share_room_key(room_id)
                kind, content = self.encrypt(room_id, kind, content)
                if rules:  # Only now, so that even the shortest period allows one message.
                    _apply_rotation_rules(self.olm.outbound_group_sessions[room_id], rules)
        request = nio.Api.room_send(self.access_token, room_id, kind, content, key or uuid4())
        return str((await self._send(nio.RoomSendResponse, *request, (room_id,))).event_id)

    async def _share_room_key(self, room_id: str) -> dict[str, Json] | None:
        """If a new key was due, return the room's rules for how long it may be used."""
        room = self.rooms[room_id]
        if not room.members_synced:
            await self.joined_members(room_id)
        self.olm.update_tracked_users(room)  # No sync may have shown yet that the room is encrypted.
        if self.should_query_keys:
            await self.keys_query()
        if not self.olm.should_share_group_session(room_id):
            return None
        rules = await self._encryption_rules(room_id)
        self._key_delivery_error = None
        try:
            await self.share_group_session(room_id, ignore_unverified_devices=True)
        finally:
            self.sharing_session.pop(room_id, None)  # nio leaves this behind if claiming keys fails.
        if self._key_delivery_error:  # nio would go on, and send what nobody can read.
            self.invalidate_outbound_session(room_id)
            raise self._key_delivery_error
        return rules

    async def download_file(self, file: Mapping[str, Json], max_bytes: int) -> bytes:
        """Fetch from our own homeserver. On a redirect to another origin, aiohttp drops the token."""
        if not (uri := _MXC.fullmatch(str(file.get("url")))):
            raise AttachmentRefused("the file's address is not an mxc:// URI")
        path = f"/_matrix/client/v1/media/download/{quote(uri[1])}"
        headers = {"Authorization": f"Bearer {self.access_token}", "Accept-Encoding": "identity"}
        data = bytearray()
        with _network_errors():
            async with await self.send("GET", path, None, headers) as response:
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
