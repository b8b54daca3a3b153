"""How much a chat may ask for: turns in line, turns and tokens in a day, answers to bots, and notices."""

from datetime import date, datetime, timedelta

from channel_sdk import ChannelMessage, Outcome
from router_core import notices
from router_core.chat.events import Halt, TokensSpent
from router_core.chat.shared import Shared
from router_core.chat.spending import day_of
from router_core.model.plan import Plan
from router_core.model.policy import Policy

#: A chat is told once in this time that it is overloaded, not once for each message.
NOTICE_INTERVAL = timedelta(hours=1)


class Budget:
    __slots__ = ("_bot_answers", "_shared", "_told_at", "_told_of_tokens_on")

    def __init__(self, shared: Shared) -> None:
        self._shared, self._bot_answers = shared, 0
        self._told_at: datetime | None = None
        self._told_of_tokens_on: date | None = None

    def spend_turn(
        self, message: ChannelMessage, policy: Policy, waiting: int, now: float, plan: Plan
    ) -> Halt | None:
        """Return why the message may not become a turn, if it may not. `waiting` counts the chat's turns."""
        options, is_bot = policy.options, message.is_bot or message.is_from_me
        if is_bot and not self.may_answer(message):
            reason = f"bots have had their {options.max_bot_turns} answers in a row in this chat"
            return Halt(Outcome.LOOP_LIMITED, reason)
        if options.max_tokens_per_day and (halt := self.check_tokens(policy, now)):
            return halt
        cap = options.max_turns_per_day
        if waiting >= options.max_waiting_per_chat:
            reason, notice = f"{waiting:,} turns wait in this chat", notices.OVERLOADED
        elif cap and not self._shared.spending.spend_turn(policy, message.received_at.date(), cap, now, plan):
            reason, notice = f"the daily cap of {cap:,} turns is spent", notices.DAILY_CAP
        else:
            self._bot_answers = self._bot_answers if is_bot else 0
            return None
        return Halt(Outcome.OVERLOADED, reason, notice=notice if self.may_tell(message) else None)

    def check_tokens(self, policy: Policy, now: float) -> Halt | None:
        """Return why no turn may begin, if the day's tokens are spent. The chat is told once in that day."""
        cap = policy.options.max_tokens_per_day
        if not cap or self._shared.spending.tokens_against_cap(policy, now) < cap:
            return None
        notice = None if self._told_of_tokens_on == day_of(now) else notices.DAILY_CAP
        self._told_of_tokens_on = day_of(now)
        return Halt(Outcome.OVERLOADED, f"the daily cap of {cap:,} tokens is spent", notice=notice)

    def spend_tokens(self, spent: TokensSpent, policy: Policy, now: float, plan: Plan) -> None:
        self._shared.spending.spend_tokens(policy, (spent.input_tokens, spent.output_tokens), now, plan)
        turn = spent.turn
        turn.tokens = turn.tokens[0] + spent.input_tokens, turn.tokens[1] + spent.output_tokens
        plan.update.append(turn.job())

    def may_answer(self, message: ChannelMessage) -> bool:
        """A turn or a notice can keep two bots going. Counted, not timed, so that a slow loop ends too."""
        if message.is_bot or message.is_from_me:
            self._bot_answers += 1
            return self._bot_answers <= self._shared.policy.of(message.chat_id).options.max_bot_turns
        return True

    def may_tell(self, message: ChannelMessage) -> bool:
        if is_due := self._told_at is None or message.received_at - self._told_at >= NOTICE_INTERVAL:
            self._told_at = message.received_at
        return is_due
