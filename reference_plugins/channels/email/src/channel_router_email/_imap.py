"""One IMAP connection. IMAPClient blocks, so each call runs in a worker thread."""

import re
import socket
import ssl
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC
from typing import TypeVar

import anyio
from imapclient import IMAPClient  # type: ignore[import-untyped]

from channel_router_email._account import TIMEOUT, Account, LoginRefused
from channel_router_email._mail import Fetched
from channel_router_email._screening import Skipped
from channel_sdk import FatalError, TemporaryError

#: Bytes of one incoming mail, which is read into memory. The large providers accept no more.
MAX_MAIL_BYTES = 50 * 1024 * 1024

# Response codes of RFC 5530 that blame the server and not the request, then Gmail's and Exchange's own words.
_PASSING = re.compile(
    r"\[(UNAVAILABLE|INUSE|LIMIT|SERVERBUG|OVERQUOTA)\]|too many|throttled|bandwidth limits"
    r"|server unavailable|authenticated but not connected|AccessTokenExpired",
    re.IGNORECASE,
)
_BACKOFF = re.compile(r"Suggested Backoff Time: (\d{1,7}) milliseconds")
_T = TypeVar("_T")


def _is_temporary(error: BaseException) -> bool:
    lost = isinstance(error, IMAPClient.AbortError) or isinstance(error.__context__, IMAPClient.AbortError)
    return lost or _PASSING.search(str(error)) is not None


@asynccontextmanager
async def open_mailbox(account: Account) -> AsyncIterator["Mailbox"]:
    mailbox = Mailbox(account)
    try:
        await account.log_in(mailbox.connect)
        yield mailbox
    finally:
        mailbox.close()


class Mailbox:
    """Read-only: no flag is changed, so people can read the same mailbox."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._client: IMAPClient = None
        self._busy = threading.Lock()
        self._closed = False

    async def _call(self, work: Callable[[], _T]) -> _T:
        def guarded() -> _T:
            try:
                with self._busy:
                    return work()
            finally:
                if self._closed:  # The caller was cancelled meanwhile.
                    self.close()

        try:
            return await anyio.to_thread.run_sync(guarded, abandon_on_cancel=True)
        except ssl.SSLCertVerificationError as error:
            raise FatalError(f"check `imap_host` and `ca_file`: {error}") from None
        except (OSError, IMAPClient.Error) as error:
            wait = int(asked[1]) / 1000 if (asked := _BACKOFF.search(str(error))) else None
            raise TemporaryError(f"IMAP failed ({type(error).__name__}: {error})", wait) from None

    def close(self) -> None:
        """Never blocks: a thread that still uses the connection is woken, and closes it."""
        self._closed = True
        if self._client is not None:
            with suppress(OSError):
                socket.socket.shutdown(self._client.socket(), socket.SHUT_RDWR)
            if self._busy.acquire(blocking=False):
                self._disconnect()
                self._busy.release()

    def _disconnect(self) -> None:
        if self._client is not None:
            with suppress(OSError):
                self._client.shutdown()

    async def connect(self, secret: str) -> None:
        config, username = self._account.config, self._account.username

        def connect() -> None:
            self._disconnect()
            client = self._client = IMAPClient(
                config.imap_host, config.imap_port, ssl_context=self._account.tls, timeout=TIMEOUT
            )
            client.normalise_times = False
            # Unlike LOGIN, PLAIN takes a password in any script.
            with_password = client.plain_login if client.has_capability("AUTH=PLAIN") else client.login
            try:
                (client.oauth2_login if config.oauth else with_password)(username, secret)
            except IMAPClient.Error as error:
                if _is_temporary(error):
                    raise
                raise LoginRefused(f"the IMAP server refused the login ({error})") from None

        await self._call(connect)

    async def look(self) -> tuple[int, int]:
        """Open the mailbox afresh. Return its UIDVALIDITY, and the highest UID that it has given out."""
        name = self._account.config.mailbox

        def look() -> tuple[int, int]:
            try:
                state = self._client.select_folder(name, readonly=True)
            except IMAPClient.Error as error:
                if _is_temporary(error):
                    raise
                raise FatalError(f"`mailbox` {name!r} cannot be opened ({error})") from None
            if b"UIDNEXT" not in state:
                state |= self._client.folder_status(name, ["UIDNEXT"])
            return state[b"UIDVALIDITY"], state[b"UIDNEXT"] - 1

        return await self._call(look)

    async def uids(self, first: int, last: int) -> list[int]:
        return sorted(await self._call(lambda: self._client.search(["UID", f"{first}:{last}"])))

    async def find(self, message_id: str) -> list[int]:
        """Return the UIDs of the mails whose `Message-ID` holds this one, oldest first."""
        # As one string, since in a list IMAPClient leaves brackets and wildcards unquoted.
        escaped = message_id.replace("\\", "\\\\").replace('"', '\\"')
        return sorted(await self._call(lambda: self._client.search(f'HEADER Message-ID "{escaped}"')))

    async def fetch(self, validity: int, uid: int) -> Fetched:
        def fetch() -> Fetched:
            size = self._client.fetch(uid, ["RFC822.SIZE"]).get(uid, {}).get(b"RFC822.SIZE", 0)
            if size > MAX_MAIL_BYTES:
                raise Skipped(f"it is larger than {MAX_MAIL_BYTES:,} bytes")
            found = self._client.fetch(uid, ["INTERNALDATE", "BODY.PEEK[]"]).get(uid, {})
            if not found.get(b"BODY[]"):
                raise Skipped("it is no longer in the mailbox")
            return Fetched(validity, uid, found[b"INTERNALDATE"].astimezone(UTC), found[b"BODY[]"])

        return await self._call(fetch)

    async def wait(self, seconds: float) -> None:
        """Return when the mailbox may have changed, or after `seconds`."""

        def idle() -> None:
            self._client.idle()
            self._client.idle_check(seconds)
            self._client.idle_done()

        if await self._call(lambda: self._client.has_capability("IDLE")):
            await self._call(idle)
        else:
            await anyio.sleep(seconds)
