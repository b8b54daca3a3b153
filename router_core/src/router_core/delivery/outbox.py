"""The outbox: each chat's sends, in order, until each is sent or has failed for good."""

import time
from collections.abc import Sequence

import anyio

from channel_sdk import (
    AttachmentRefused,
    AttachmentsUnsupported,
    Backoff,
    ChannelRouterError,
    FatalError,
    PermanentError,
    TemporaryError,
)
from router_core.delivery.jobs import Order, Send
from router_core.delivery.records import Entry
from router_core.delivery.workplace import Workplace
from router_core.events import SendEnded, SendResult
from router_core.lanes import Lanes
from router_core.plugins.instances import Instance, asked_delay, describe
from router_core.time_limits import TimeLimit

SEND_TIMEOUT = 60.0
FILE_TIMEOUT = 300.0
#: For each channel: failed sends are kept for the operator up to this number and this age in seconds.
MAX_FAILED = 10_000
KEEP_FAILED_FOR = 14 * 24 * 3600
#: For each channel: bytes of files that are pending or failed.
MAX_FILE_BYTES = 500_000_000

_HOPELESS = (PermanentError, AttachmentRefused, AttachmentsUnsupported)


class Outbox:
    def __init__(self, place: Workplace) -> None:
        self._place = place
        self.lanes = Lanes(self._deliver, place.crew, place.shrunk, place.services.log)
        self.failed: dict[str, Send] = {}
        self._pending: dict[str, Send] = {}
        self._files: dict[str, int] = {}
        self._waits: dict[str, anyio.CancelScope] = {}

    @property
    def is_sending(self) -> bool:
        """Whether any chat is doing more than wait for its next try."""
        return self.lanes.working > len(self._waits)

    def has_room(self, chat_id: str) -> bool:
        return len(self.lanes.of(chat_id)) < self._place.policy().options.max_waiting_per_chat

    async def add(self, sends: Sequence[Send], *, wait: bool = True) -> None:
        """Store and queue sends by themselves. Raises `TemporaryError` if there is no room."""
        if not sends:
            return
        if not self.has_room(chat_id := sends[0].address.chat_id):
            raise TemporaryError(f"the outbox of chat {chat_id!r} is full")
        size = sum(len(send.file.data) for send in sends if send.file)
        if size and size + sum(self._files.values()) > MAX_FILE_BYTES:
            raise AttachmentRefused(f"the outbox can hold only {MAX_FILE_BYTES:,} bytes of files")
        await self._place.journal.commit(add=[send.job() for send in sends], wait=wait)
        self.queue(sends)

    def queue(self, stored: Sequence[Send]) -> None:
        for send in stored:
            if send.file:
                self._files[send.id] = len(send.file.data)
            if send.has_failed:
                self.failed[send.id] = send
            else:
                self._pending[send.id] = send
                self.lanes.put(send.address.chat_id, send)

    async def obey(self, order: Order) -> None:
        """Follow the operator's `outbox` verb, which has already changed the stored jobs."""
        revived = []
        for send_id in order.send_ids:
            send = self.failed.pop(send_id, None)
            if order.action == "drop":
                self._forget(send_id)
            elif send:
                revived.append(send.revived())
            if wait := self._waits.get(send_id):
                wait.cancel()
        await self._place.journal.commit(update=[send.job() for send in revived], remove=[order.id])
        self.queue(revived)

    async def prune(self) -> None:
        sends = list(self.failed.values())
        too_old = self._place.services.now() - KEEP_FAILED_FOR
        expired = [s for i, s in enumerate(sends) if i < len(sends) - MAX_FAILED or s.queued_at < too_old]
        for send in expired:
            del self.failed[send.id]
            self._forget(send.id)
        if expired:
            entries = [self._entry(send, "dropped", "failed, and nobody retried it") for send in expired]
            await self._place.journal.commit(*entries, remove=[send.id for send in expired])

    async def _deliver(self, send: Send, limit: TimeLimit) -> None:
        place, backoff = self._place, Backoff(1.0, 120.0)
        while self._pending.get(send.id) is send:
            if place.has_ended:
                await anyio.sleep_forever()
            if (channel := place.connection.live) is None:
                await place.connection.when_live()
                continue
            began = time.perf_counter()
            try:
                message_ids = await _call(channel, send, limit)
            except FatalError as error:
                place.connection.fail(channel, error)
                await self._note_error(send, error)
            except Exception as error:
                await self._after_failure(send, error, backoff)
            else:
                self._forget(send.id)
                event = SendEnded(
                    send.address.trace, place.journal.channel_id, "sent", "", time.perf_counter() - began
                )
                entry = Entry(event, {"send": send.id, "message_ids": message_ids})
                await place.journal.commit(entry, remove=[send.id])

    async def _after_failure(self, send: Send, error: Exception, backoff: Backoff) -> None:
        services = self._place.services
        if isinstance(error, _HOPELESS) and send.edits:
            send.edits = None  # the streamed message is gone, so the text goes as a new one
            return
        if not isinstance(error, ChannelRouterError) and send.error is None:
            services.log.error("a send raised", exc_info=error, extra={"trace": send.address.trace})
        if send.failing_since is None:
            send.failing_since = services.now()
        is_too_old = services.now() - send.failing_since >= self._place.policy().options.send_retry_seconds
        if isinstance(error, _HOPELESS) or is_too_old:
            await self._hold_reply(send, describe(error))
            return
        try:
            with anyio.CancelScope() as self._waits[send.id]:
                await self._note_error(send, error)
                self._place.shrunk.notify()  # a hand-over need not wait for this chat
                await services.clock.sleep(asked_delay(error) or backoff.next_delay())
        finally:
            del self._waits[send.id]

    async def _note_error(self, send: Send, error: Exception) -> None:
        """Let `outbox` and `why` show the reason, with one write for each new reason."""
        journal = self._place.journal
        if (reason := journal.clean(describe(error))) != send.error:
            send.error = reason
            await journal.commit(self._entry(send, "retrying", reason), update=[send.job()])

    async def _hold_reply(self, send: Send, reason: str) -> None:
        """A reply with a hole in it misleads, so the rest fails with this piece."""
        lane = self.lanes.of(send.address.chat_id)
        held = [s for s in lane if s.reply_id == send.reply_id and self._pending.get(s.id) is s]
        for piece in held:
            piece.has_failed = True
            piece.error = self._place.journal.clean(reason) if piece is send else "an earlier piece failed"
            self.failed[piece.id] = self._pending.pop(piece.id)
        entries = [self._entry(piece, "failed", piece.error or "") for piece in held]
        await self._place.journal.commit(*entries, update=[piece.job() for piece in held])

    def _forget(self, send_id: str) -> None:
        self._pending.pop(send_id, None)
        self._files.pop(send_id, None)

    def _entry(self, send: Send, result: SendResult, reason: str) -> Entry:
        return send_entry(self._place.journal.channel_id, send, result, reason)


def send_entry(channel_id: str, send: Send, result: SendResult, reason: str) -> Entry:
    return Entry(SendEnded(send.address.trace, channel_id, result, reason), {"send": send.id})


async def _call(channel: Instance, send: Send, limit: TimeLimit) -> list[str]:
    """Make the one call that `send` stands for, and return the platform's ids."""
    offered = send.address.arguments() | {"idempotency_key": send.id}
    if send.file:
        if "send_attachment" not in channel.hooks:
            raise AttachmentsUnsupported(f"{channel} cannot send files")
        ids = [
            await limit.run(
                channel.call("send_attachment", offered | {"attachment": send.file}), FILE_TIMEOUT
            )
        ]
    elif "send_messages" in channel.hooks and not send.edits:
        texts = [piece.text for piece in send.pieces]
        ids = await limit.run(channel.call("send_messages", offered | {"texts": texts}), SEND_TIMEOUT)
    else:
        ids = []
        hook = "edit_message" if send.edits and "edit_message" in channel.hooks else "send_message"
        for piece in send.pieces:
            text = {"text": piece.text, "plain_text": piece.plain_text, "message_id": send.edits}
            ids.append(await limit.run(channel.call(hook, offered | text), SEND_TIMEOUT) or send.edits)
    return [str(sent) for sent in ids if sent is not None] if isinstance(ids, (list, tuple)) else []
