"""The operator's `forget`, on what one chat holds."""

from functools import partial

from channel_sdk import Outcome
from router_core.chat import revisions
from router_core.chat.conversation import Conversation
from router_core.chat.events import Erase, Halt, Screening
from router_core.chat.inbox import Inbox
from router_core.chat.outbox import Outbox
from router_core.chat.schedule import Schedule
from router_core.model.jobs import Arrival, Forget, PendingTurn
from router_core.model.plan import Plan
from router_core.rules import forgetting as rules


def erase_from_queues(event: Erase, inbox: Inbox, outbox: Outbox, now: float, plan: Plan) -> None:
    order = event.order

    def is_concerned(*arrivals: Arrival) -> bool:
        return any(rules.concerns(order, arrival.message) for arrival in arrivals)

    inbox.end_batches(plan, lambda batch: is_concerned(*batch.parts, *batch.edits))
    first = inbox.queue[0] if inbox.queue else None
    if isinstance(first, Arrival) and is_concerned(first, *first.rest):
        event.ends.append(lambda: inbox.queue[:1] != [first])
    event.erased[rules.MESSAGES] += inbox.forget(order, plan)
    if sends := list(filter(order.covers_send, outbox.pending + outbox.failed)):
        event.erased[rules.SENDS] += len(sends)
        outbox.discard(sends, now, plan)


def erase_from_conversation(event: Erase, conversation: Conversation, schedule: Schedule, plan: Plan) -> None:
    order, buffer = event.order, conversation.buffer
    if buffered := sum(map(order.covers, buffer.messages)):
        event.erased[rules.BUFFERED] += buffered
        buffer.keep(tuple(message for message in buffer.messages if not order.covers(message)))
    for turn in conversation.turns[:]:
        if not rules.concerns_turn(order, turn, event.next_sessions):
            continue
        event.erased[rules.BUFFERED] += rules.erase_from_turn(order, turn)
        if is_dropped := order.covers(turn.message):
            event.erased[rules.TURNS] += turn.drop_reason != rules.FORGOTTEN
            turn.drop_reason = rules.FORGOTTEN
            if turn.is_running:
                conversation.cancel(turn, plan)
            elif turn is not conversation.turns[0]:
                schedule.discard(conversation, turn, plan)
                continue
        plan.update.append(turn.job())
        # Another's turn runs on, since it may have begun to act. The agent erases once that has ended.
        if is_dropped or turn.is_running:
            event.ends.append(partial(_has_ended, conversation, turn))
    revisions.delete_quotes(conversation, order.covers_quote, plan)


def erase_from_screening(order: Forget, screening: Screening) -> None:
    """Its message was in the stages when the order came."""
    if order.covers(screening.message):
        screening.halt, screening.is_sanitized = Halt(Outcome.IGNORED, rules.FORGOTTEN), False
    screening.message = rules.without_quotes_of(order, screening.message)
    screening.parts = tuple(rules.without_quotes_of(order, part) for part in screening.parts)


def _has_ended(conversation: Conversation, turn: PendingTurn) -> bool:
    return turn not in conversation.turns
