"""What may keep a message that triggers from its turn: a loop of bots, a full queue, the daily cap."""

from datetime import date, datetime, timedelta

from channel_sdk import BoundedDict, ChannelMessage
from router_core import notices
from router_core.config.options import Options
from router_core.delivery.journal import Journal
from router_core.events import Outcome
from router_core.plugins.storage import Space
from router_core.routing.pipeline import Halt

NOTICE_INTERVAL = timedelta(hours=1)
#: For each channel: the chats whose counts are kept.
MAX_CHATS = 10_000


class Budgets:
    def __init__(self, space: Space, journal: Journal) -> None:
        self._space, self._journal = space, journal
        self._bot_answers: BoundedDict[str, int] = BoundedDict(MAX_CHATS)
        self._last_notices: BoundedDict[str, datetime] = BoundedDict(MAX_CHATS)
        self._turns_on: dict[date, int] = {}

    async def spend(self, message: ChannelMessage, waiting: int, options: Options) -> Halt | None:
        if not self.spend_answer(message, options):
            reason = f"bots have had their {options.max_bot_turns} answers in a row in this chat"
            return Halt(Outcome.LOOP_LIMITED, reason)
        if waiting >= options.max_waiting_per_chat:
            return self._overloaded(message, f"{waiting:,} turns wait in this chat", notices.OVERLOADED)
        if (cap := options.max_turns_per_day) and not await self._count_turn(message.received_at.date(), cap):
            return self._overloaded(message, f"the daily cap of {cap:,} turns is spent", notices.DAILY_CAP)
        if not _is_bot(message):
            self._bot_answers.pop(message.chat_id, None)
        return None

    def spend_answer(self, message: ChannelMessage, options: Options) -> bool:
        """Whether a turn or a notice may answer this message, since either can keep two bots going.

        Counted, not timed, so that a slow loop ends too. A person's turn refills it.
        """
        if not _is_bot(message):
            return True
        if (answers := self._bot_answers.get(message.chat_id, 0)) >= options.max_bot_turns:
            return False
        self._bot_answers[message.chat_id] = answers + 1
        return True

    def may_notify(self, message: ChannelMessage) -> bool:
        """A chat hears once that it is overloaded, not once for each message."""
        last = self._last_notices.get(message.chat_id)
        if last is not None and message.received_at - last < NOTICE_INTERVAL:
            return False
        self._last_notices[message.chat_id] = message.received_at
        return True

    def _overloaded(self, message: ChannelMessage, reason: str, notice: str) -> Halt:
        return Halt(Outcome.OVERLOADED, reason, notice=notice if self.may_notify(message) else None)

    async def _count_turn(self, day: date, cap: int) -> bool:
        """The count is stored, so that a restart does not refill it."""
        key = f"turns/{day}"
        if day not in self._turns_on:
            stored = await self._journal.use(lambda: self._space.get(key))
            self._turns_on = {d: n for d, n in self._turns_on.items() if abs(d - day) <= timedelta(days=1)}
            self._turns_on.setdefault(day, stored or 0)
        if (count := self._turns_on[day] + 1) > cap:
            return False
        self._turns_on[day] = count
        await self._journal.use(lambda: self._space.set(key, count, ttl=timedelta(days=2).total_seconds()))
        return True


def _is_bot(message: ChannelMessage) -> bool:
    return message.is_bot or message.is_from_me
