"""The channel's hooks: following the mailbox, and deciding who may be written to."""

import anyio
import attrs

from channel_router_email._account import Account
from channel_router_email._bounces import read_bounce
from channel_router_email._config import Config
from channel_router_email._imap import Mailbox, open_mailbox
from channel_router_email._mail import Fetched, Route, compose, read_message
from channel_router_email._originals import Originals
from channel_router_email._parts import read_file
from channel_router_email._screening import ADDRESS, Skipped
from channel_router_email._smtp import submit
from channel_sdk import (
    Attachment,
    AttachmentRefused,
    Backoff,
    ChannelMessage,
    Emit,
    Host,
    InboundAttachment,
    InboundMessage,
    Json,
    Pacer,
    PermanentError,
    Quote,
    hookimpl,
    skipping_unreadable,
)

#: Mails to one address in an hour: the last guard against a responder that does not say it is one.
MAX_MAILS_AN_HOUR = 60
#: Seconds for which a sender, and each of their threads, is remembered after their last mail.
ROUTE_SECONDS = 90 * 24 * 3600
#: Seconds for which a bounce is matched to its mail. Servers give up after about five days.
BOUNCE_SECONDS = 7 * 24 * 3600
#: The most seconds between two polls of the mailbox. A poll also detects a dead connection.
LONGEST_WAIT = 60.0


class EmailChannel:
    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._host = host
        self._account = Account(config, host)
        self._originals = Originals(self._account, host)
        self._pacer = Pacer(MAX_MAILS_AN_HOUR, 3600)
        self._cursor_key = f"cursor:{config.imap_host}:{self._account.username}:{config.mailbox}"
        self._position_at_start = (0, 0)
        #: The routes of the mail being delivered, which are stored once its sender is known to be admitted.
        self._unstored: dict[str, Json] = {}

    @hookimpl
    async def start(self) -> None:
        async with open_mailbox(self._account) as mailbox:
            self._position_at_start = await mailbox.look()
        await submit(self._account, None)

    @hookimpl
    async def stop(self) -> None:
        await self._account.token.save()

    @hookimpl
    async def run(self, emit: Emit) -> None:
        storage = self._host.storage
        validity, last = await storage.get(self._cursor_key) or self._position_at_start
        await storage.set(self._cursor_key, [validity, last])
        # IDLE can miss a mail that lands just as it begins, so waits start short and grow while all is quiet.
        waits = Backoff(longest=LONGEST_WAIT)
        async with open_mailbox(self._account) as mailbox:
            while True:
                current, newest = await mailbox.look()
                if current != validity:
                    self._host.logger.warning("The mailbox was renumbered: all that it holds counts as old")
                elif newest > last:
                    for uid in await mailbox.uids(last + 1, newest):
                        await self._receive(mailbox, validity, uid, emit)
                        last = uid
                else:
                    await mailbox.wait(waits.next_delay())
                    continue
                if (validity, last) != (current, newest):
                    validity, last = current, newest
                    await storage.set(self._cursor_key, [validity, last])
                waits.reset()

    async def _receive(self, mailbox: Mailbox, validity: int, uid: int, emit: Emit) -> None:
        cursor = {self._cursor_key: [validity, uid]}
        if message := await self._fetch(mailbox, validity, uid):
            # A first route lets the bot write to its sender, so the cursor waits for it: a crash loses none.
            is_known = await self._host.storage.get(_route_key(message.chat_id, None))
            with skipping_unreadable(self._host, "mail"):
                await self._deliver(message, cursor if is_known else None, emit)
                if is_known:
                    return
        await emit(values=cursor)

    async def _fetch(self, mailbox: Mailbox, validity: int, uid: int) -> InboundMessage | None:
        try:
            fetched = await mailbox.fetch(validity, uid)
            if not await self._report_bounce(fetched):
                message = await anyio.to_thread.run_sync(self._read, fetched, abandon_on_cancel=True)
                quote = await self._originals.best_quote(message)
                await self._originals.note_received(fetched)
                return attrs.evolve(message, quoted=quote)
        except Skipped as reason:
            self._host.logger.warning("Skipped mail %d: %s", uid, reason)
        return None

    async def _deliver(self, message: InboundMessage, cursor: dict[str, Json] | None, emit: Emit) -> None:
        route = message.metadata["route"]
        self._unstored = {
            _route_key(message.chat_id, None): {"to": route["to"]},
            _route_key(message.chat_id, message.thread_id): route,
        }
        try:
            await emit(message, values=cursor)
            if self._host.has_admitted(message.sender_id):
                await emit(values=self._unstored, ttl=ROUTE_SECONDS)
        finally:
            self._unstored = {}

    async def _report_bounce(self, fetched: Fetched) -> bool:
        """Anyone can write a bounce, so it counts only if it names the random id of a mail that was sent."""
        bounce = await anyio.to_thread.run_sync(read_bounce, fetched.data, abandon_on_cancel=True)
        if not bounce or not (chat_id := await self._host.storage.get(key := f"sent:{bounce.message_id}")):
            return False
        await self._host.report_failure(chat_id, bounce.message_id, bounce.reason)
        await self._host.storage.delete(key)
        return True

    def _read(self, fetched: Fetched) -> InboundMessage:
        try:
            return read_message(fetched, self._config)
        except Skipped:
            raise
        except Exception as error:  # The standard parser fails in many ways on broken mail.
            raise Skipped(f"it cannot be parsed ({type(error).__name__})") from None

    @hookimpl
    async def send_message(
        self,
        chat_id: str,
        text: str,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        idempotency_key: str,
    ) -> str:
        message_id = await self._send(await self._route(chat_id, thread_id, reply_to), text, idempotency_key)
        if reply_to:
            self._originals.note_answer(chat_id, thread_id, text)
        return message_id

    @hookimpl
    async def send_attachment(
        self,
        chat_id: str,
        attachment: Attachment,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        idempotency_key: str,
    ) -> str:
        return await self._send(await self._route(chat_id, thread_id, reply_to), attachment, idempotency_key)

    async def _route(self, chat_id: str, thread_id: str | None, reply_to: ChannelMessage | None) -> Route:
        if not ADDRESS.fullmatch(chat_id):
            raise PermanentError("an email chat id is one bare ASCII address")
        address = chat_id.lower()
        if reply_to and reply_to.chat_id == address and "route" in reply_to.metadata:
            return Route(**reply_to.metadata["route"])
        for key in (_route_key(address, thread_id), _route_key(address, None)):
            unstored = self._unstored.get(key) if self._host.has_admitted(address) else None
            if route := unstored or await self._host.storage.get(key):
                return Route(**route)
        # That an open channel admits anybody does not let the bot write to anybody.
        if self._host.allows(address, address) and not self._host.allows_everyone(address):
            return Route(chat_id)
        raise PermanentError(f"{address} has not written to the bot, and is not named in allow_from")

    async def _send(self, route: Route, content: str | Attachment, key: str) -> str:
        await self._pacer.wait(route.to.lower())
        now = self._host.now()
        mail = await anyio.to_thread.run_sync(compose, self._config.address, route, content, key, now)
        message_id = str(mail["Message-ID"])
        # Before the send, since a store that failed after it would have the mail sent twice.
        await self._host.storage.set(f"sent:{message_id}", route.to.lower(), ttl=BOUNCE_SECONDS)
        await submit(self._account, mail)
        return message_id

    @hookimpl
    async def forget(self, sender_id: str | None, chat_id: str | None) -> str | None:
        # A chat is its sender.
        if not ADDRESS.fullmatch(given := sender_id or chat_id or ""):
            return None
        storage, address = self._host.storage, given.lower()
        self._originals.forget(address)
        routes = await storage.items(_route_key(address, None))
        sent = [key for key, to in (await storage.items("sent:")).items() if to == address]
        for key in (*routes, *sent):
            await storage.delete(key)
        if not (routes or sent):
            return None
        return f"erased {len(routes):,} of the routes and {len(sent):,} of the ids of sent mail"

    @hookimpl
    async def fetch_message(self, chat_id: str, message_id: str, message: ChannelMessage) -> Quote | None:
        # The thread of a new mail is named after that mail itself.
        if message.metadata.get("route", {}).get("references", [])[-1:] == [message_id]:
            return None
        return await self._originals.fetch(message_id, chat_id)

    @hookimpl
    async def fetch_attachment(self, attachment: InboundAttachment, max_bytes: int) -> bytes:
        ref = attachment.ref
        async with open_mailbox(self._account) as mailbox:
            validity, _ = await mailbox.look()
            if validity != ref["validity"]:  # The UID may now be that of someone else's mail.
                raise AttachmentRefused("the mailbox was renumbered since the mail came")
            try:
                fetched = await mailbox.fetch(validity, ref["uid"])
            except Skipped as reason:
                raise AttachmentRefused(f"the mail cannot be read: {reason}") from None
        data = await anyio.to_thread.run_sync(read_file, fetched.data, ref["index"], ref.get("inner"))
        if len(data) > max_bytes:
            raise AttachmentRefused(f"the file is larger than {max_bytes:,} bytes")
        return data


def _route_key(address: str, thread_id: str | None) -> str:
    return f"route:{address} {thread_id or '':.300}"
