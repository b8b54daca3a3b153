"""Refusing a message before it is stored, so that a stranger's text is never kept and fills no queue."""

from weakref import WeakValueDictionary

import anyio
import attrs

from channel_sdk import BoundedDict, ChannelMessage
from router_core import notices
from router_core.concurrency import run_in
from router_core.delivery.jobs import Arrival
from router_core.delivery.records import clean
from router_core.delivery.workplace import Workplace
from router_core.events import Decision, Outcome
from router_core.routing.pipeline import Passage, check_admission
from router_core.routing.policy import Policy
from router_core.routing.triggers import evaluate, exclusion
from router_core.services import Services

#: What the router will store of one message. The sanitizer's own limit is lower.
MAX_MESSAGE_CHARACTERS = 1_000_000
#: Seconds for which an adapter waits for `admit`. After that the message is stored, and waits in its chat.
ADMIT_WAIT = 1.0
#: For each channel: the senders, each in one chat, whose messages are stored before `admit` is asked.
MAX_KNOWN = 10_000


@attrs.frozen
class Refusal:
    decision: Decision
    notice: str | None = None


class Admission:
    """Spares the adapter the wait for `admit` once a sender is known. It is asked before the stages too."""

    def __init__(self, place: Workplace) -> None:
        self._place = place
        self._known: BoundedDict[tuple[str, str], None] = BoundedDict(MAX_KNOWN)
        self._asking: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()

    async def refusal(self, arrival: Arrival) -> Refusal | None:
        place, policy, message = self._place, self._place.policy(), arrival.message
        if refusal := _by_allow_lists(policy, arrival):
            return refusal
        is_known = (message.chat_id, message.sender_id) in self._known
        may_skip = not policy.admitting or (is_known and message.chat_id not in self._asking)
        if may_skip and len(message.content) <= MAX_MESSAGE_CHARACTERS:
            return None
        async with self._asking.setdefault(message.chat_id, anyio.Lock(fast_acquire=True)):  # keeps the order
            return await run_in(place.tasks, find_refusal, place.services, policy, arrival)

    def note(self, message: ChannelMessage, *, is_admitted: bool) -> None:
        if is_admitted:
            self._known[message.chat_id, message.sender_id] = None
        else:
            self._known.pop((message.chat_id, message.sender_id), None)


async def find_refusal(services: Services, policy: Policy, arrival: Arrival) -> Refusal | None:
    message = arrival.message
    passage = Passage(message, *evaluate(policy.trigger, message))
    layers = [layer for layer in policy.admitting if layer.options.enforce]
    with anyio.move_on_after(ADMIT_WAIT) as waiting:
        await check_admission(services, policy, passage, layers)
    # A layer that failed is asked again from the chat's queue, where there is time for more tries.
    if (halt := passage.halt) is None or halt.outcome is Outcome.LAYER_FAILED:
        return _by_length(arrival, may_tell=passage.will_trigger and not (halt or waiting.cancelled_caught))
    reason = clean(halt.reason, services.redactor)
    decision = Decision(arrival.id, message, halt.outcome, reason, halt.layer, passage.role, passage.steps)
    return Refusal(decision, halt.notice)


def _by_allow_lists(policy: Policy, arrival: Arrival) -> Refusal | None:
    reason = exclusion(policy.trigger, arrival.message)
    return Refusal(Decision(arrival.id, arrival.message, Outcome.NOT_ALLOWED, reason)) if reason else None


def _by_length(arrival: Arrival, *, may_tell: bool) -> Refusal | None:
    message = arrival.message
    if len(message.content) <= MAX_MESSAGE_CHARACTERS:
        return None
    reason = f"longer than {MAX_MESSAGE_CHARACTERS:,} characters"
    is_told = may_tell and not (message.is_bot or message.is_from_me)
    decision = Decision(arrival.id, message, Outcome.REJECTED, reason)
    return Refusal(decision, notices.MESSAGE_TOO_LONG if is_told else None)
