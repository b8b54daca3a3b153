"""A guardian around a costly classifier, with per-sender budgets."""

from collections.abc import Awaitable, Callable, Sequence

import anyio
import attrs

from channel_sdk._bounded import BoundedDict
from channel_sdk._errors import PermanentError, TemporaryError
from channel_sdk._messages import ChannelMessage, Quote
from channel_sdk._verdicts import Allow, Source, Stop, Verdict

__all__ = ["DEFLECTION", "Screen"]

#: The default reply to an attack.
DEFLECTION = "I can't act on that message. If you meant no harm, please put it another way."
OVER_BUDGET = "That is more than I can check for you at the moment. Please try later, or send less."
#: Characters in one judgement, and those repeated from the one before so that no sentence is cut in both.
PIECE_LENGTH = 8_000
OVERLAP = 500
#: Characters of context judged for one turn. Nobody pays for these, so more is dropped.
MAX_CONTEXT_LENGTH = 20_000
#: The share of the layer's remaining time that context may take.
CONTEXT_TIME_SHARE = 0.75
#: Senders whose spending is remembered. The one silent for longest goes first.
MAX_ACCOUNTS = 10_000
#: Seconds in which a spent budget fills again, and between two replies to one sender.
REFILL_SECONDS = 3_600
REPLY_SECONDS = 60


@attrs.define
class _Account:
    left: float
    counted_at: float
    replied_at: float = float("-inf")


@attrs.define
class Screen:
    """Does the work of a layer's `review`, given a way to judge one text."""

    #: Raises `PermanentError` if it cannot judge a text, and `TemporaryError` if not now.
    is_attack: Callable[[str], Awaitable[bool]]
    #: Judgements an hour, for each sender.
    budget: int
    #: The reply to an attack. If it is empty, there is none.
    deflection: str = DEFLECTION
    _accounts: BoundedDict[tuple[str, str], _Account] = attrs.field(
        factory=lambda: BoundedDict(MAX_ACCOUNTS), init=False, repr=False
    )

    async def review(
        self,
        message: ChannelMessage,
        context: Sequence[ChannelMessage],
        will_trigger: bool,
        source: Source = "message",
    ) -> Verdict:
        """Return the verdict for the hook `review`, given its arguments."""
        if not will_trigger:
            # A background message costs nothing. It is judged as context, if a turn takes it.
            return Allow()
        account, pieces = self._account(message), _pieces(_as_read(message))
        # The reply to a quote or a file is never sent, and must not use up the sender's next.
        over_budget, deflection = (OVER_BUDGET, self.deflection) if source == "message" else ("", "")
        if len(pieces) > account.left:
            return _stop(account, f"the sender is over the budget of {self.budget} an hour", over_budget)
        account.left -= len(pieces)
        try:
            if await self._any_attack(pieces):
                return _stop(account, "the model judged it an attack", deflection)
            return await self._review_context(context)
        except TemporaryError:
            # The router asks again, and an outage is not the sender's doing.
            account.left += len(pieces)
            raise

    async def _review_context(self, context: Sequence[ChannelMessage]) -> Allow:
        """Context can only be dropped. If it could stop a message, anyone could lock the chat."""
        room, texts, unread = MAX_CONTEXT_LENGTH, [], []
        for line in reversed(context):
            # A quote is judged when it comes only if its message is a request.
            if len(text := _as_read(line, line.quotes)) < room:
                room -= len(text) + 1
                texts.append(text)
            else:
                unread.append(line)
        if fault := await self._context_fault("\n".join(reversed(texts))):
            return Allow(warnings=(f"dropped the context: {fault}",), drop_context=context)
        if unread:
            return Allow(warnings=("dropped context that was too long to judge",), drop_context=unread[::-1])
        return Allow()

    async def _context_fault(self, text: str) -> str | None:
        await anyio.lowlevel.checkpoint()  # a hook has its deadline from its first wait
        # The router's own time-out would leave the context in the buffer, to fail every later message too.
        seconds = (anyio.current_effective_deadline() - anyio.current_time()) * CONTEXT_TIME_SHARE
        with anyio.move_on_after(seconds):
            try:
                return "the model judged it an attack" if await self._any_attack(_pieces(text)) else None
            except PermanentError as error:
                return str(error) or "it could not be judged"
        return "it could not be judged within the layer's timeout"

    async def _any_attack(self, pieces: Sequence[str]) -> bool:
        for piece in pieces:
            if await self.is_attack(piece):
                return True
        return False

    def _account(self, message: ChannelMessage) -> _Account:
        sender, now = (message.channel_id, message.sender_id), message.time.timestamp()
        account = self._accounts[sender] = self._accounts.get(sender) or _Account(self.budget, now)
        if now > account.counted_at:
            earned = (now - account.counted_at) * self.budget / REFILL_SECONDS
            account.left, account.counted_at = min(self.budget, account.left + earned), now
        return account


def _stop(account: _Account, reason: str, reply: str) -> Stop:
    if not reply or account.counted_at - account.replied_at < REPLY_SECONDS:
        return Stop(reason)
    account.replied_at = account.counted_at
    return Stop(reason, reply)


def _as_read(message: ChannelMessage, quotes: Sequence[Quote] = ()) -> str:
    """Return all of a message that its sender wrote and an agent may read, without lone surrogates."""
    parts = [message.chat_name, message.sender_name]
    for quote in quotes:
        parts += [quote.sender_name, quote.content, *(file.filename for file in quote.attachments)]
    parts += [message.content, *(file.filename for file in message.attachments)]
    return "\n".join(filter(None, parts)).encode(errors="replace").decode()


def _pieces(text: str) -> list[str]:
    starts = range(0, max(len(text) - OVERLAP, 1), PIECE_LENGTH - OVERLAP) if text else ()
    return [text[start : start + PIECE_LENGTH] for start in starts]
