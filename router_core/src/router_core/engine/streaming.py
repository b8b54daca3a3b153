"""A reply that grows in place while the agent writes it.

What is shown early goes straight to the channel, at best effort. The final text goes through the outbox.
"""

from collections.abc import Sequence
from functools import cached_property, partial

import anyio
import attrs

from channel_sdk import ChannelRouterError, NoAnswer, Piece, TextKind
from channel_sdk.hosting import asked_delay
from channel_sdk.tags import is_only_reasoning, strip_internal_tags, visible_reply, visible_so_far
from router_core import notices
from router_core.engine.connection import SEND_TIMEOUT, Connection
from router_core.engine.driver import Driver
from router_core.engine.filters import Recipient
from router_core.engine.replies import MAX_REPLY_CHARACTERS, RENDER_IN_THREAD_FROM, Replies, Reply
from router_core.engine.services import Current
from router_core.model.jobs import Send
from router_core.model.messages import new_id, new_uuid
from router_core.plugins.errors import Log, describe
from router_core.plugins.loops import Signal

#: Seconds between looks at a stream whose new text is all hidden. Each look reads the whole text.
HIDDEN_INTERVAL = 0.2


class ReplyTooLong(ChannelRouterError):
    """Raised into an agent that streams without end."""


@attrs.define
class _Shown:
    message_id: str | None
    #: None while it is not known whether an edit went through.
    piece: Piece | None


class Draft:
    """The text of one turn. A question or a file in mid-turn ends a part of it, so that order is kept."""

    # Few turns stream, so the others do not pay for setting these.
    _size = 0
    _ended_parts = ""
    #: What had been written when the first part with any text ended.
    _sent = ""
    #: The text of the part that was last shown.
    _part = ""
    _withheld: str | None = None
    _is_stale = _is_closed = False
    #: Whether a part, a question or a file has gone before the end of the turn.
    has_sent = False

    def __init__(
        self,
        driver: Driver,
        current: Current,
        connection: Connection,
        replies: Replies,
        to: Recipient,
        log: Log,
    ) -> None:
        self._driver, self._current, self._connection = driver, current, connection
        self._replies, self._to, self._log = replies, to, log
        self.tags = current.of(to.address.chat_id).policy.options.internal_tags
        self._written: list[str] = []
        self._shown: list[_Shown] = []
        self._has_grown = Signal()

    @cached_property
    def _showing(self) -> anyio.Semaphore:
        return anyio.Semaphore(1, fast_acquire=True)  # not a lock, since a job can change its task

    @property
    def _can_show(self) -> bool:
        can_edit = (
            self._current.of(self._to.address.chat_id).policy.reply.stream
            and "edit_message" in self._connection.hooks
        )
        return can_edit and self._can_judge_parts

    @property
    def _can_judge_parts(self) -> bool:
        filters = self._current.of(self._to.address.chat_id).stages["output_filter"]
        return all("filter_partial" in layer.instance.hooks for layer in filters if layer.options.enforce)

    @property
    def _owes_an_answer(self) -> bool:
        message = self._to.address.reply_to
        return message is not None and not message.is_group and not self.has_sent

    def write(self, text: str) -> None:
        self._size += len(text)
        self._check_size()
        if not self._written and self._can_show:
            self._driver.start(self._keep_showing())
        self._written.append(text)
        self._is_stale = True
        self._has_grown.notify()

    def close(self) -> None:
        """Show no more. A call that is under way is not cancelled, or its message would be sent twice."""
        self._is_closed = True
        self._has_grown.notify()

    async def wait_idle(self) -> None:
        if self._written:
            async with self._showing:
                pass

    async def end_part(self, *then: Send) -> None:
        """Queue what has been streamed so far as a finished text, and `then` after it."""
        async with self._showing:
            written = "".join(self._written)
            text = await self._that_can_end(await self._current_part())
            part = await self._settle(text)
            await self._driver.add_sends([*part.sends, *then])
            # Only now, so that a refusal loses nothing. The agent may have written more meanwhile.
            self._ended_parts += text
            if text.strip() and not self._sent:
                self._sent = written
            self._part, self._shown, self.has_sent = "", [], True
            self._withheld = self._withheld or part.withheld

    async def finish(self, final: str | None) -> Reply:
        """Return the sends that complete the reply. Without a `final` text, it is what was streamed."""
        await self.wait_idle()
        if final is None:
            self._check_size()  # the agent may have caught the error, and its text has a hole then
            final = "".join(self._written)
        if len(final) <= MAX_REPLY_CHARACTERS:
            visible = visible_reply(final, self.tags, sent=self._sent)
            if not visible and self._owes_an_answer and is_only_reasoning(final):
                raise NoAnswer("the reply was only reasoning")
            final = visible.removeprefix(self._ended_parts.strip())
        reply = await self._settle(final)
        reply.withheld = reply.withheld or self._withheld
        return reply

    async def withdraw(self, notice: str) -> Sequence[Send]:
        """Return the sends that put `notice` in the place of what was shown."""
        await self.wait_idle()
        return (await self._settle(strip_internal_tags(notice, self.tags), "notice")).sends

    async def _current_part(self) -> str:
        """Read all that was written again, since a closer can turn what was shown into reasoning."""
        text = "".join(self._written)
        read = partial(visible_so_far, text, self.tags, sent=self._sent)
        is_short, threads = len(text) < RENDER_IN_THREAD_FROM, self._replies.threads
        visible = read() if is_short else await anyio.to_thread.run_sync(read, limiter=threads)
        if not visible:
            return ""
        if not visible.startswith(self._ended_parts.rstrip()):
            self._ended_parts = ""  # they were reasoning, and cannot be called back
        return visible[len(self._ended_parts) :]

    def _check_size(self) -> None:
        if self._size > MAX_REPLY_CHARACTERS:
            raise ReplyTooLong(f"streamed more than {MAX_REPLY_CHARACTERS:,} characters")

    async def _that_can_end(self, text: str) -> str:
        """Leave out last words that may be the start of a secret, whose two halves would each pass."""
        if not text.strip() or not self._can_judge_parts:
            return text
        safe = (await self._replies.filters.text(text, self._to, partial=True)).text or ""
        if safe == text or safe == (await self._replies.filters.text(text, self._to)).text:
            return text
        pairs = enumerate(zip(text.lstrip(), safe, strict=False))
        same = next((index for index, (one, other) in pairs if one != other), len(safe))
        # `safe` is trimmed, so the spaces before and after its words count as safe too.
        end = len(text) - len(text.lstrip()) + same + 1
        return text[: max(text.rfind(" ", 0, end), text.rfind("\n", 0, end)) + 1]

    async def _keep_showing(self) -> None:
        """A chat gets one call at a time, and one edit in each interval, however many threads stream."""
        driver, chat_id = self._driver, self._to.address.chat_id
        delay: float | None = 0.0
        while delay is not None:
            await self._has_grown.until(lambda: self._is_stale or self._is_closed)
            while chat_id in driver.streaming or driver.chats.count_sends(chat_id):
                await driver.changed.wait()
            try:
                driver.streaming[chat_id] = False
                async with self._showing:
                    if driver.chats.count_sends(chat_id):  # a part ended meanwhile
                        continue
                    driver.streaming[chat_id] = True
                    delay = await self._show_news()
                driver.streaming[chat_id] = False
                driver.changed.notify()
                with anyio.move_on_after(delay or 0):
                    await self._has_grown.until(lambda: self._is_closed)
            finally:
                del driver.streaming[chat_id]
                driver.changed.notify()
            await anyio.lowlevel.checkpoint()  # another thread's turn

    async def _show_news(self) -> float | None:
        """Return the seconds until the next look, or None if streaming is over."""
        interval, self._is_stale = self._connection.manifest.edit_interval, False
        try:
            text = (await self._current_part()).strip()
            if text == self._part and not self._is_closed:
                return min(interval, HIDDEN_INTERVAL)
            if self._is_closed or not await self._show(text):
                return None
        except Exception as error:
            if (asked := asked_delay(error)) is None:
                self._log.warning("streaming ended early: %s", describe(error))
            self._is_stale = True
            return asked and max(interval, asked)
        self._part = text
        return interval

    async def _show(self, text: str) -> bool:
        """Bring the chat up to date. Returns False if streaming cannot go on."""
        address = self._to.address
        max_length, max_pieces = await self._replies.limits(address)
        pieces: list[Piece] = []
        if text:
            safe = await self._replies.filters.text(text, self._to, partial=True) if self._can_show else None
            if safe is None or safe.text is None:
                return False
            pieces = await self._replies.render(safe.text, max_length)
        if max_pieces and len(pieces) > max_pieces:
            return False
        if (surplus := len(self._shown) - len(pieces)) > 0:
            pieces += (await self._replies.render(notices.WITHDRAWN, max_length, literal=True)) * surplus
        for index, piece in enumerate(pieces):
            if (channel := self._connection.live) is None or not self._driver.has_lease():
                return False
            offered = address.arguments() | {"text": piece.text, "plain_text": piece.plain_text}
            if index == len(self._shown):
                offered |= {"idempotency_key": new_uuid(), "choices": ()}
                message_id = await channel.call("send_message", offered, SEND_TIMEOUT)
                self._shown.append(_Shown(None if message_id is None else str(message_id), piece))
            shown = self._shown[index]
            if shown.message_id is None:
                return False
            if shown.piece != piece:
                shown.piece = None
                await channel.call("edit_message", offered | {"message_id": shown.message_id}, SEND_TIMEOUT)
                shown.piece = piece
        return True

    async def _settle(self, text: str, kind: TextKind = "reply") -> Reply:
        """Compose `text`, with its pieces taking the places of the messages shown so far."""
        shown = self._shown
        reply = await self._replies.visible_text(text, self._to, kind, may_batch=not shown)
        if not shown:
            return reply
        texts = [send for send in reply.sends if send.pieces]
        surplus = await self._withdrawals(shown[len(texts) :])
        for send, message in zip(texts, shown, strict=False):
            send.edits = message.message_id
        done = [send for send, old in zip(texts, shown, strict=False) if send.pieces == (old.piece,)]
        return attrs.evolve(reply, sends=[*surplus, *(send for send in reply.sends if send not in done)])

    async def _withdrawals(self, shown: Sequence[_Shown]) -> list[Send]:
        if not (ids := [message.message_id for message in shown if message.message_id]):
            return []
        max_length, _ = await self._replies.limits(self._to.address)
        pieces = tuple(await self._replies.render(notices.WITHDRAWN, max_length, literal=True))
        return [Send(self._to.address, new_id(), self._replies.now(), pieces, edits=old) for old in ids]
