"""The ways into a channel: its adapter's messages and webhooks, and a program's sends.

Any node takes them. One that lacks the lease, or is not alone in taking them, passes them on via the store.
"""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from weakref import WeakValueDictionary

import anyio

from channel_sdk import (
    Attachment,
    BoundedDict,
    Decision,
    FatalError,
    InboundMessage,
    Json,
    Outcome,
    Role,
    SendEnded,
    Step,
    TemporaryError,
    TurnEnded,
    WebhookRequest,
    WebhookResponse,
)
from channel_sdk.hosting import MAX_EMITTED, emit_fault
from router_core import notices
from router_core.chat.events import Halt, Notice, Screening
from router_core.engine.connection import Connection
from router_core.engine.driver import Driver
from router_core.engine.filters import FileStopped, Recipient
from router_core.engine.layers import Layers
from router_core.engine.replies import Replies
from router_core.engine.services import Current, Services
from router_core.engine.writer import Writer
from router_core.model.jobs import Address, Arrival, Send, Withdrawal
from router_core.model.messages import new_id
from router_core.model.plan import Plan, stored_value
from router_core.plugins.errors import describe
from router_core.plugins.loops import Signal
from router_core.rules.messages import MAX_MESSAGE_CHARACTERS, key_in, stamp
from router_core.rules.triggers import evaluate, exclusion

#: Seconds for which an adapter waits for `admit`. After that the message is stored, and waits in its chat.
ADMIT_WAIT = 1.0
#: Seconds for which a page of backlog waits for its chats to catch up.
BACKLOG_WAIT = 1.0
#: For each channel: the senders, each in one chat, whose messages are stored before `admit` is asked.
MAX_ADMITTED = 10_000
#: Seconds. A webhook waits this long for a channel that is starting, inside LINE's deadline of two.
WEBHOOK_START_WAIT = 1.5
WEBHOOK_TIMEOUT = 15.0


class Intake:
    #: There while this node has the channel's lease.
    driver: Driver | None = None
    #: Whether other nodes serve the channel too, and the waiting work last reported by the one that runs it.
    is_shared = False
    waiting_elsewhere = 0
    has_posted_jobs = False

    def __init__(
        self, current: Current, connection: Connection, replies: Replies, services: Services
    ) -> None:
        self._id = connection.spec.id
        self._current, self._connection, self._replies = current, connection, replies
        self._now, self._clock, self._log = services.store.now, services.clock, services.log
        self._poster, self.posted = Writer(services, self._id), Signal()
        self.admitted: BoundedDict[tuple[str, str], None] = BoundedDict(MAX_ADMITTED)
        #: The senders whose latest message was kept out. An adapter asks about them just after `emit`.
        self.refused: BoundedDict[str, None] = BoundedDict(MAX_EMITTED)
        self._asking: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()
        self._askers = 0

    async def emit(
        self,
        *messages: InboundMessage,
        values: Mapping[str, Json] | None = None,
        ttl: float | None = None,
        may_wait: bool = True,
    ) -> None:
        """Store the messages, or only why they are refused, in one commit with the adapter's values."""
        if fault := emit_fault(messages, values, ttl):
            raise ValueError(f"channel {self._id!r} emitted a bad message: {fault}")
        arrivals, last = [], Plan() if values else None
        must_ask = self._askers > 0
        for emitted in messages:
            message = stamp(emitted, self._id, self._connection.spec.type, self._clock.now())
            arrivals.append(Arrival(new_id(), message))
            is_known = (
                not self._current.of(message.chat_id).admitting
                or (message.chat_id, message.sender_id) in self.admitted
            )
            must_ask |= not is_known or len(message.content) > MAX_MESSAGE_CHARACTERS
        if last and values:
            space, now = f"channel/{self._id}", self._now()
            last.values = [stored_value(space, *entry, now, ttl) for entry in values.items()]
        if not may_wait:
            self._check_room()
        elif len(arrivals) > 1 or not (self.driver and self.driver.has_room()) or self.driver.is_closing:
            await self._wait_for_room(arrivals)
        halts = await self._ask_admission(arrivals) if must_ask else {}
        # Where other nodes take webhooks too, all go through the store, which keeps their order.
        driver = self.driver
        if driver and not may_wait and (self.is_shared or driver.is_closing):
            driver = None
        plans = [self._plan(arrival, halts.get(arrival)) for arrival in arrivals]
        writer = driver.writer if driver else self._poster
        await writer.commit(*plans, *([last] if last else ()), may_wait=may_wait)
        for arrival, plan in zip(arrivals, plans, strict=True):
            if plan.is_duplicate or arrival.is_overloaded or not driver:
                await self._follow_up(arrivals, plans, driver, may_wait=may_wait)
                break

    def _plan(self, arrival: Arrival, screening: Screening | None) -> Plan:
        message, plan = arrival.message, Plan()
        # An edit under its original's id is no duplicate of that.
        if message.id and message.id != message.replaces:
            plan.once = key_in(self._id, message.chat_id, message.id)
        halt = screening.halt if screening else None
        if reason := exclusion(self._current.of(message.chat_id).policy.trigger, message):
            halt = Halt(Outcome.NOT_ALLOWED, self._log.clean(reason))
        if halt is None:
            if self.refused:
                self.refused.pop(message.sender_id, None)
            plan.add.append(arrival.job())
            plan.effects.append(("accept", (message.chat_id, arrival)))
            return plan
        if halt.outcome is not Outcome.REJECTED:
            self.refused[message.sender_id] = None
        if halt.is_block and self.driver:
            self.driver.forget_sender(message.sender_id, halt.layer, is_news=False)
        role, steps = (screening.role, screening.steps) if screening else (Role.USER, ())
        decision = Decision(arrival.id, message, halt.outcome, halt.reason, halt.layer, role, steps)
        plan.record_decision(decision, self._current.of(message.chat_id).policy, {})
        if halt.notice:
            plan.effects.append(("accept", (message.chat_id, Notice(arrival.id, message, halt.notice))))
        return plan

    async def _follow_up(
        self, arrivals: list[Arrival], plans: list[Plan], driver: Driver | None, *, may_wait: bool
    ) -> None:
        """Record the duplicates, and send the notices that no driver will."""
        rest = Plan()
        for arrival, plan in zip(arrivals, plans, strict=True):
            if plan.is_duplicate:
                reason = "its id has been seen in this chat"
                rest.entries.append((Decision(arrival.id, arrival.message, Outcome.DUPLICATE, reason), {}))
            elif not driver and plan.effects and isinstance(notice := plan.effects[0][1][1], Notice):
                to = Recipient.of(notice.trace, notice.message)
                await self.queue(await self._replies.notice(notice.text, to))
        if not driver:
            self.expect_posted_jobs()
        await (driver.writer if driver else self._poster).commit(rest, may_wait=may_wait)

    async def _wait_for_room(self, arrivals: Sequence[Arrival]) -> None:
        if (driver := self.driver) is None:
            raise TemporaryError(f"channel {self._id!r} is not running")
        # Pages are stored faster than a chat answers them, and a backlog is no flood.
        chat_ids = {arrival.message.chat_id for arrival in arrivals} if len(arrivals) > 1 else ()
        most = {chat: self._current.of(chat).policy.options.max_waiting_per_chat // 2 for chat in chat_ids}
        with anyio.move_on_after(BACKLOG_WAIT):
            while any(
                driver.chats.count_unanswered(chat) > max(most[chat] - len(arrivals), 0) for chat in most
            ):
                await driver.changed.wait()
        # A channel that is closing never has room again, and its `run` is about to be cancelled.
        await driver.changed.until(lambda: driver.has_room() and not driver.is_closing)

    def _check_room(self) -> None:
        most = self._current.pipeline.policy.options.max_waiting_per_channel
        if not (self.driver.has_room() if self.driver else self.waiting_elsewhere < most):
            raise TemporaryError(f"channel {self._id!r} is full")

    async def _ask_admission(self, arrivals: Sequence[Arrival]) -> dict[Arrival, Screening | None]:
        """Refuse before storing, so that a stranger's text is never kept and fills no queue."""
        self._askers += 1
        try:
            async with AsyncExitStack() as locks:
                # The locks keep each chat's order.
                for chat_id in sorted({arrival.message.chat_id for arrival in arrivals}):
                    lock = self._asking.setdefault(chat_id, anyio.Lock(fast_acquire=True))
                    await locks.enter_async_context(lock)
                return {arrival: await self._admit(arrival) for arrival in arrivals}
        finally:
            self._askers -= 1

    async def _admit(self, arrival: Arrival) -> Screening | None:
        pipeline, message = self._current.of(arrival.message.chat_id), arrival.message
        is_too_long = len(message.content) > MAX_MESSAGE_CHARACTERS
        is_known = (message.chat_id, message.sender_id) in self.admitted
        stores_first = self.driver and self._now() < self.driver.stores_first_until
        if exclusion(pipeline.policy.trigger, message) or ((is_known or stores_first) and not is_too_long):
            return None
        screening = Screening(arrival.id, message, *evaluate(pipeline.policy.trigger, message), [])
        with anyio.move_on_after(ADMIT_WAIT) as waiting:
            enforced = [layer for layer in pipeline.admitting if layer.options.enforce]
            await Layers(pipeline, self._clock, self._log, None).ask(enforced, screening)
        if screening.halt and screening.halt.outcome is not Outcome.LAYER_FAILED:
            return screening
        if not is_too_long:
            return None  # a layer that failed is asked again from the chat's queue, which has time for that
        gets_no_notice = screening.halt or waiting.cancelled_caught or message.is_bot or message.is_from_me
        notice = notices.MESSAGE_TOO_LONG if screening.will_trigger and not gets_no_notice else None
        reason = f"longer than {MAX_MESSAGE_CHARACTERS:,} characters"
        screening.halt = Halt(Outcome.REJECTED, reason, notice=notice)
        return screening

    async def handle_webhook(self, request: WebhookRequest) -> WebhookResponse:
        connection = self._connection
        if not connection.live:
            with anyio.move_on_after(WEBHOOK_START_WAIT):
                await connection.changed.until(lambda: connection.state in ("up", "failed", "restarting"))
        if (instance := connection.live) is None:
            return WebhookResponse(503, b"the channel is down")
        try:
            offered = {"request": request, "emit": partial(self.emit, may_wait=False)}
            response = await instance.call("handle_webhook", offered, WEBHOOK_TIMEOUT)
            if not isinstance(response, WebhookResponse):
                raise TypeError(f"handle_webhook returned {type(response).__name__}, not a WebhookResponse")
        except Exception as error:
            if isinstance(error, FatalError):
                connection.fail(instance, error)
            is_foreign = not isinstance(error, TemporaryError | FatalError)
            self._log.error("a webhook of %r failed: %s", self._id, describe(error), exc_info=is_foreign)
            return WebhookResponse(503, b"try again later")
        return response

    async def withdraw(self, chat_id: str, message_id: str) -> None:
        withdrawal, plan = Withdrawal(new_id(), chat_id, message_id), Plan()
        plan.add.append(withdrawal.job())
        if self.driver and not self.is_shared:
            plan.effects.append(("accept", (chat_id, withdrawal)))
            await self.driver.writer.commit(plan)
        else:
            await self.post(plan)

    async def report_failure(self, chat_id: str, message_id: str, reason: str) -> None:
        trace, reason, plan = new_id(), self._log.clean(reason), Plan()
        send = Send(Address(trace, chat_id), trace, self._now(), error=reason, has_failed=True)
        plan.add.append(send.job())
        details = {"chat": chat_id, "reported_for": message_id}
        plan.entries.append((SendEnded(trace, self._id, "failed", reason), details))
        await self.post(plan)

    async def send_text(self, text: str, address: Address) -> None:
        reply = await self._replies.text(text, Recipient(address))
        if reply.withheld:
            await self._record_withheld(address, reply.withheld, reply.steps)
        await self.queue(reply.sends)

    async def send_file(self, attachment: Attachment, address: Address) -> None:
        try:
            await self.queue(await self._replies.file(attachment, to := Recipient(address)))
        except FileStopped as refusal:
            await self._record_withheld(address, str(refusal), to.file_steps)
            await self.queue(await self._replies.notice(refusal.notice or "", to))
            raise

    async def _record_withheld(self, address: Address, reason: str, steps: Sequence[Step]) -> None:
        ended, plan = TurnEnded(address.trace, self._id, "withheld", reason, steps=steps), Plan()
        plan.entries.append((ended, {"chat": address.chat_id}))
        await self.post(plan)

    async def queue(self, sends: Sequence[Send]) -> None:
        self._check_room()
        if self.driver and self.driver.has_lease():
            await self.driver.add_sends(sends, may_wait=False)
        else:
            (plan := Plan()).add = [send.job() for send in sends]
            await self.post(plan)

    async def post(self, plan: Plan) -> None:
        await self._poster.commit(plan, may_wait=False)
        self.expect_posted_jobs()

    def expect_posted_jobs(self) -> None:
        self.has_posted_jobs = True
        self.posted.notify()
