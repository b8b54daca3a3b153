"""A channel's turns and tokens in each day. The counts are stored, so that a restart refills no cap."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import attrs

from router_core.model.plan import Plan, router_space, stored_value
from router_core.model.policy import Policy

#: The starts of the stored keys. A day follows, and then the id of a chat that has a cap of its own.
PREFIXES = "turns/", "tokens/"


@attrs.define
class Spending:
    #: By stored key: a number of turns, or a pair of input and output tokens.
    counts: dict[str, Any] = attrs.Factory(dict)

    def spend_turn(self, policy: Policy, day: date, cap: int, now: float, plan: Plan) -> bool:
        if (count := self.counts.get(key := _key("turns", policy, day), 0) + 1) > cap:
            return False
        self._store(policy, day, key, count, now, plan)
        return True

    def spend_tokens(self, policy: Policy, tokens: tuple[int, int], now: float, plan: Plan) -> None:
        before = self.counts.get(key := _key("tokens", policy, day := day_of(now)), (0, 0))
        self._store(policy, day, key, [before[0] + tokens[0], before[1] + tokens[1]], now, plan)

    def tokens_against_cap(self, policy: Policy, now: float) -> int:
        return sum(self.counts.get(_key("tokens", policy, day_of(now)), ()))

    def tokens_today(self, now: float) -> tuple[int, int]:
        """Those of all the channel's chats."""
        pairs = [pair for key, pair in self.counts.items() if key.startswith(f"tokens/{day_of(now)}")]
        return sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)

    def _store(self, policy: Policy, day: date, key: str, count: object, now: float, plan: Plan) -> None:
        if key not in self.counts:
            oldest = str(day - timedelta(days=1))
            self.counts = {other: n for other, n in self.counts.items() if other.split("/")[1] >= oldest}
        self.counts[key] = count
        plan.values.append(stored_value(router_space(policy.channel.id), key, count, now, ttl=2 * 86_400))


def day_of(now: float) -> date:
    return datetime.fromtimestamp(now, UTC).date()


def _key(what: str, policy: Policy, day: date) -> str:
    is_own = f"max_{what}_per_day" in policy.own_options
    return f"{what}/{day}/{policy.channel.chat_id}" if is_own else f"{what}/{day}"
