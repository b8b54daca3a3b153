"""The effects that send: one try of a chat's next piece, and the waits that a chat asks for."""

import time

import attrs

from channel_sdk import (
    AttachmentRefused,
    AttachmentsUnsupported,
    Backoff,
    ChannelRouterError,
    FatalError,
    PermanentError,
)
from channel_sdk.hosting import asked_delay
from router_core.chat.events import SendDone, Timer
from router_core.clock import Clock
from router_core.engine.connection import FILE_TIMEOUT, SEND_TIMEOUT, Connection
from router_core.engine.driver import Driver
from router_core.model.jobs import Send
from router_core.plugins.errors import Log, describe
from router_core.plugins.instances import Instance


@attrs.frozen
class Sender:
    _driver: Driver
    _connection: Connection
    _clock: Clock
    _log: Log

    async def send(self, send: Send) -> None:
        driver, chat_id = self._driver, send.address.chat_id
        while (channel := self._connection.live) is None or driver.streaming.get(chat_id):
            await self._connection.when_live()
            await driver.changed.until(lambda: not driver.streaming.get(chat_id))
        if not driver.has_lease():
            return
        done, began = SendDone(send, "stalled"), time.perf_counter()
        try:
            if not send.is_dropped:
                done.message_ids, done.result = await _call(channel, send), "sent"
        except Exception as error:
            done.reason = self._log.clean(describe(error))
            if isinstance(error, FatalError):
                self._connection.fail(channel, error)
            elif isinstance(error, PermanentError | AttachmentRefused | AttachmentsUnsupported):
                done.result = "permanent"
            else:
                if not isinstance(error, ChannelRouterError) and send.error is None:
                    self._log.exception("a send raised", extra={"trace": send.address.trace})
                send.backoff, asked = send.backoff or Backoff(1.0, 120.0), asked_delay(error)
                done.result, done.is_asked = "temporary", bool(asked)
                done.delay = asked or send.backoff.next_delay()
        done.seconds = time.perf_counter() - began
        driver.handle(chat_id, done)
        if send.watcher:
            send.watcher(done)

    async def wake(self, timer: Timer) -> None:
        await self._clock.sleep(max(min(timer.seconds, timer.due - self._clock.now().timestamp()), 0))
        self._driver.handle(timer.chat_id, timer)


async def _call(channel: Instance, send: Send) -> list[str]:
    """Make the one call that `send` stands for, and return the platform's ids."""
    offered = send.address.arguments() | {"idempotency_key": send.id, "choices": send.choices}
    if send.file:
        if "send_attachment" not in channel.hooks:
            raise AttachmentsUnsupported(f"{channel} cannot send files")
        ids = [await channel.call("send_attachment", offered | {"attachment": send.file}, FILE_TIMEOUT)]
    elif "send_messages" in channel.hooks and not send.edits:
        texts = [piece.text for piece in send.pieces]
        ids = await channel.call("send_messages", offered | {"texts": texts}, SEND_TIMEOUT)
    else:
        ids = []
        hook = "edit_message" if send.edits and "edit_message" in channel.hooks else "send_message"
        for piece in send.pieces:
            text = {"text": piece.text, "plain_text": piece.plain_text, "message_id": send.edits}
            ids.append(await channel.call(hook, offered | text, SEND_TIMEOUT) or send.edits)
    return [str(sent) for sent in ids if sent is not None] if isinstance(ids, (list, tuple)) else []
