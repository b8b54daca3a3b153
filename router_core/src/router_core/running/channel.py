"""One configured channel on this node: the ways in and out, whether or not the node holds it."""

import itertools
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence

import anyio

from channel_sdk import (
    Attachment,
    BoundedDict,
    FatalError,
    Host,
    InboundMessage,
    Json,
    TemporaryError,
    WebhookRequest,
    WebhookResponse,
)
from channel_sdk.hosting import emit_fault
from router_core.concurrency import Signal
from router_core.delivery.admission import Refusal, find_refusal
from router_core.delivery.inbox import stamp, store_once
from router_core.delivery.jobs import Address, Arrival, Send, Withdrawal, new_id
from router_core.delivery.journal import Journal
from router_core.delivery.records import Entry
from router_core.delivery.workplace import Workplace
from router_core.events import Outcome, SendEnded, TurnEnded
from router_core.lanes import BATCH
from router_core.plugins.instances import Recipe, describe
from router_core.plugins.storage import store_name
from router_core.replying.replies import Replies
from router_core.routing.policy import Policy
from router_core.running.connection import Connection
from router_core.running.shift import Shift
from router_core.services import Services

#: Seconds. A webhook waits this long for a channel that is starting, inside LINE's deadline of two.
WEBHOOK_START_WAIT = 1.5
WEBHOOK_TIMEOUT = 15.0
#: An adapter asks about a sender just after their message, so few need be remembered.
MAX_REFUSED = 1_000


class Channel:
    def __init__(self, recipe: Recipe, policy: Policy, host: Host, services: Services) -> None:
        self.id, self.policy, self._services = recipe.id, policy, services
        self._storage = host.storage
        self.connection = Connection(recipe, host, services)
        self.replies = Replies(services, self.connection, lambda: self.policy)
        #: The senders whose latest message was kept out.
        self.refused: BoundedDict[str, None] = BoundedDict(MAX_REFUSED)
        #: There while this node holds the channel.
        self.shift: Shift | None = None
        self.changed = Signal()
        self._for_holder = Journal(services, recipe.id)
        self._epoch: int | None = None
        self._held_until = math.inf
        self.is_leaving = False
        #: What another node that holds the channel last reported of its queues.
        self.waiting_elsewhere = 0
        self._emitted = itertools.count()
        self._hold: anyio.CancelScope | None = None

    @property
    def is_settled(self) -> bool:
        """Whether it is doing what the store last said."""
        return self._epoch is None or self.shift is not None

    @property
    def is_shared(self) -> bool:
        return self._held_until != math.inf

    @property
    def store_error(self) -> str | None:
        return self.shift.place.journal.error if self.shift else None

    # Coming in

    async def emit(
        self, *messages: InboundMessage, values: Mapping[str, Json] | None = None, ttl: float | None = None
    ) -> None:
        await self._emit_each(self._emit_one, messages, values, ttl)

    async def _emit_at_once(
        self, *messages: InboundMessage, values: Mapping[str, Json] | None = None, ttl: float | None = None
    ) -> None:
        await self._emit_each(self._emit_one_at_once, messages, values, ttl)

    async def _emit_each(
        self,
        emit: Callable[[InboundMessage], Awaitable[None]],
        messages: Sequence[InboundMessage],
        values: Mapping[str, Json] | None,
        ttl: float | None,
    ) -> None:
        if (values is not None or len(messages) != 1) and (fault := emit_fault(messages, values, ttl)):
            raise ValueError(fault)
        for message in messages:
            await emit(message)
        for key, value in (values or {}).items():
            await self._storage.set(key, value, ttl=ttl)

    async def _emit_one(self, message: InboundMessage) -> None:
        arrival = self._stamp(message)
        if next(self._emitted) % BATCH == 0:
            await anyio.lowlevel.checkpoint()  # an adapter with a backlog must not starve the router
        if (shift := self.shift) is None:
            raise TemporaryError(f"channel {self.id!r} is not running")
        # A channel that is closing never has room again, and its `run` is about to be cancelled.
        if not shift.has_room:
            await shift.place.shrunk.until(lambda: shift.has_room)
        if refusal := await shift.admission.refusal(arrival):
            await self._refuse(shift.place.journal, arrival, refusal, wait=True)
        else:
            self.refused.pop(message.sender_id, None)
            await shift.inbox.accept(arrival, wait=True)

    async def handle_webhook(self, request: WebhookRequest) -> WebhookResponse:
        connection = self.connection
        if not connection.live:
            with anyio.move_on_after(WEBHOOK_START_WAIT):
                await connection.changed.until(lambda: connection.state in ("up", "failed", "restarting"))
        if (instance := connection.live) is None:
            return WebhookResponse(503, b"the channel is down")
        try:
            offered = {"request": request, "emit": self._emit_at_once}
            response = await instance.call("handle_webhook", offered, WEBHOOK_TIMEOUT)
            if not isinstance(response, WebhookResponse):
                raise TypeError(f"handle_webhook returned {type(response).__name__}, not a WebhookResponse")
        except Exception as error:
            if isinstance(error, FatalError):
                connection.fail(instance, error)
            is_foreign = not isinstance(error, TemporaryError | FatalError)
            self._services.log.error(
                "a webhook of %r failed: %s", self.id, describe(error), exc_info=is_foreign
            )
            return WebhookResponse(503, b"try again later")
        return response

    async def _emit_one_at_once(self, message: InboundMessage) -> None:
        arrival, shift = self._stamp(message), self.shift
        self._check_room()
        if shift and not shift.is_closing:
            refusal = await shift.admission.refusal(arrival)
        else:
            refusal = await find_refusal(self._services, self.policy, arrival)
        if refusal:
            await self._refuse(self._for_holder, arrival, refusal, wait=False)
            return
        self.refused.pop(message.sender_id, None)
        # Where other nodes take webhooks too, all go through the store, which keeps their order.
        if shift and not shift.is_closing and not self.is_shared:
            await shift.inbox.accept(arrival, wait=False)
        else:
            await store_once(self._for_holder, arrival, None, wait=False)
            self.expect_posted_jobs()

    async def _refuse(self, journal: Journal, arrival: Arrival, refusal: Refusal, *, wait: bool) -> None:
        if refusal.decision.outcome is not Outcome.REJECTED:
            self.refused[arrival.message.sender_id] = None
        if self.shift and refusal.decision.outcome is Outcome.BLOCKED:
            self.shift.dispatcher.note_block(arrival.message.sender_id)
        if not await store_once(journal, arrival, refusal.decision, wait=wait) or not refusal.notice:
            return
        if self.shift and not self.shift.is_closing:
            self.shift.inbox.lanes.put(arrival.message.chat_id, refusal)  # the adapter need not wait for it
        else:
            sends = await self.replies.notice(refusal.notice, Address.answering(arrival.id, arrival.message))
            await self._for_holder.commit(add=[send.job() for send in sends], wait=False)

    async def withdraw(self, chat_id: str, message_id: str) -> None:
        withdrawal = Withdrawal(new_id(), chat_id, message_id)
        if self.shift and not self.is_shared:
            self.shift.inbox.lanes.put(chat_id, withdrawal)  # not stored, as the buffers are not
        else:
            await self._for_holder.commit(add=[withdrawal.job()], wait=False)
            self.expect_posted_jobs()

    async def report_failure(self, chat_id: str, message_id: str, reason: str) -> None:
        trace, reason = new_id(), self._for_holder.clean(reason)
        failed = Send(Address(trace, chat_id), trace, self._services.now(), error=reason, has_failed=True)
        entry = Entry(SendEnded(trace, self.id, "failed", reason), {"reported_for": message_id})
        await self._for_holder.commit(entry, add=[failed.job()], wait=False)
        self.expect_posted_jobs()

    def _check_room(self) -> None:
        waiting = self.shift.waiting if self.shift else self.waiting_elsewhere
        if waiting >= self.policy.options.max_waiting_per_channel:
            raise TemporaryError(f"channel {self.id!r} is full")

    def _stamp(self, message: InboundMessage) -> Arrival:
        return Arrival(
            new_id(), stamp(message, self.id, self.connection.recipe.type, self._services.clock.now())
        )

    # Going out

    async def send_text(self, text: str, address: Address) -> None:
        reply = await self.replies.text(text, address)
        if reply.withheld:
            event = TurnEnded(address.trace, self.id, "withheld", reply.withheld, steps=reply.steps)
            await self._for_holder.commit(Entry(event), wait=False)
        await self._queue(reply.sends)

    async def send_file(self, attachment: Attachment, address: Address) -> None:
        await self._queue(await self.replies.file(attachment, address))

    async def _queue(self, sends: Sequence[Send]) -> None:
        self._check_room()
        if self.shift and not self.shift.place.has_ended:
            await self.shift.outbox.add(sends, wait=False)
        elif sends:
            await self._for_holder.commit(add=[send.job() for send in sends], wait=False)

    def expect_posted_jobs(self) -> None:
        if self.shift:
            self.shift.expect_posted_jobs()

    # Holding

    def set_hold(self, epoch: int | None, until: float) -> None:
        """Follow the store's word. `until` is the end of the lease, on the event loop's clock."""
        if self._hold is not None and epoch is not None and self._epoch not in (None, epoch):
            self._hold.cancel()
        self._epoch, self._held_until = epoch, until
        if self._hold is not None and epoch is not None:
            self._hold.deadline = until
        self.changed.notify()

    def leave(self) -> None:
        """Have `serve` drain the channel and return."""
        self.is_leaving = True
        self.changed.notify()

    async def serve(self) -> None:
        while not self.is_leaving:
            if self._epoch is None:
                await self._stand_by()
                continue
            await self._work(self._epoch)
            await self._release()
            self._epoch = None  # until the store says so again

    async def _stand_by(self) -> None:
        """Any node accepts a channel's webhooks, so such a channel is started everywhere."""
        async with anyio.create_task_group() as tasks:
            if self.connection.can("handle_webhook"):
                tasks.start_soon(self.connection.supervise, None)
            else:
                self.connection.rest()
            await self.changed.until(lambda: self._epoch is not None or self.is_leaving)
            tasks.cancel_scope.cancel()

    async def _work(self, epoch: int) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                self._hold = tasks.cancel_scope
                self._hold.deadline = self._held_until
                journal = Journal(self._services, self.id, epoch, self._hold)
                place = Workplace(self._services, self.connection, lambda: self.policy, journal, tasks)
                shift = Shift(place, self.replies)
                await shift.resume()
                self.shift = shift
                self.connection.wake()
                tasks.start_soon(self.connection.supervise, self.emit)
                tasks.start_soon(shift.take_posted_jobs)
                self.changed.notify()
                await self.changed.until(lambda: self._epoch is None or self.is_leaving)
                await shift.drain(leave_backlog=self.is_shared)
                self._hold.cancel()
        finally:
            if self.shift:
                self.shift.is_closing = True
                self.shift.buffers.clear()
                self.shift.place.shrunk.notify()
            self.shift = self._hold = None
            self.changed.notify()

    async def _release(self) -> None:
        try:
            await self._services.store.call("release", {"channel_id": store_name(self.id)}, timeout=5.0)
        except Exception as error:
            self._services.log.warning("channel %r was not handed over: %s", self.id, describe(error))
