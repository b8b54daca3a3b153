"""What the operator's `forget` takes out of a message, and out of work that no router is serving."""

from collections import Counter
from collections.abc import Iterable, Mapping

from channel_sdk import ChannelMessage
from router_core.model.jobs import Arrival, Forget, PendingTurn, Send, Withdrawal
from router_core.model.messages import is_among
from router_core.model.plan import Plan
from router_core.rules.quotes import DELETED, without_quotes

FORGOTTEN = "erased by the operator"
#: What is counted for the operator.
BUFFERED, MESSAGES, TURNS, SENDS = "buffered message", "waiting message", "turn", "unsent piece"


def concerns(order: Forget, message: ChannelMessage) -> bool:
    return order.covers(message) or any(map(order.covers_quote, message.quotes))


def concerns_turn(order: Forget, turn: PendingTurn, next_sessions: Mapping[str, str]) -> bool:
    return turn.session_id in next_sessions or any(concerns(order, m) for m in turn.context + turn.messages)


def without_quotes_of(order: Forget, message: ChannelMessage) -> ChannelMessage:
    return without_quotes(message, order.covers_quote, DELETED)


def erase_from_turn(order: Forget, turn: PendingTurn) -> int:
    """Take out context and quotes, and return how many messages of the context went."""
    before, kept = len(turn.context), [m for m in turn.context if not order.covers(m)]
    turn.context = tuple(without_quotes_of(order, message) for message in kept)
    turn.spent = tuple(new for old, new in zip(kept, turn.context, strict=True) if is_among(old, turn.spent))
    turn.set_messages(tuple(without_quotes_of(order, message) for message in turn.messages))
    return before - len(kept)


def erase_from_jobs(
    order: Forget, next_sessions: Mapping[str, str], items: Iterable[object], plan: Plan
) -> Counter[str]:
    erased = Counter[str]()
    for item in items:
        match item:
            case Send() if order.covers_send(item):
                erased[SENDS] += 1
                plan.remove.append(item.id)
            case Withdrawal() if item.chat_id == order.chat_id:
                plan.remove.append(item.id)
            case PendingTurn() if concerns_turn(order, item, next_sessions):
                item.session_id = next_sessions.get(item.session_id, item.session_id)
                erased[BUFFERED] += erase_from_turn(order, item)
                if order.covers(item.message):
                    erased[TURNS] += 1
                    plan.remove.append(item.id)
                else:
                    plan.update.append(item.job())
            case Arrival() if order.covers(item.message):
                erased[MESSAGES] += 1
                plan.remove.append(item.id)
            case Arrival() if concerns(order, item.message):
                item.message = without_quotes_of(order, item.message)
                plan.update.append(item.job())
    return erased
