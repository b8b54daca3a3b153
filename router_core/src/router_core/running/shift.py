"""One hold of a channel: its queues and buffers, from reading the store back until handing it over."""

from collections.abc import Awaitable, Callable

import anyio

from channel_sdk import Job
from router_core.concurrency import Signal
from router_core.delivery.admission import Admission
from router_core.delivery.inbox import Inbox
from router_core.delivery.jobs import Arrival, Order, PendingTurn, Send, Withdrawal
from router_core.delivery.outbox import Outbox
from router_core.delivery.turns import Turns
from router_core.delivery.workplace import Workplace
from router_core.plugins.instances import describe
from router_core.plugins.storage import Space
from router_core.replying.replies import Replies
from router_core.routing.budgets import Budgets
from router_core.routing.buffer import Buffers
from router_core.routing.desk import Desk
from router_core.routing.dispatcher import Dispatcher
from router_core.routing.erasure import Erasure
from router_core.routing.sessions import Sessions

_LOADERS: dict[str, Callable[[Job], object]] = {
    "message": Arrival.load,
    "withdrawal": Withdrawal.load,
    "turn": PendingTurn.load,
    "send": Send.load,
    "failed": Send.load,
    "order": Order.load,
}


class Shift:
    def __init__(self, place: Workplace, replies: Replies) -> None:
        self.place = place
        self.buffers = Buffers()
        self.outbox = Outbox(place)
        erasure = Erasure(place.policy, place.services.log)
        self._desk = Desk(place, replies, self.outbox, erasure)
        self.admission = Admission(place)
        space = Space(place.services, f"router/{place.journal.channel_id}")
        sessions, budgets = Sessions(space, place.journal, erasure), Budgets(space, place.journal)
        self.turns = Turns(self._desk, self.buffers, sessions)
        self.dispatcher = Dispatcher(self._desk, self.admission, self.buffers, sessions, budgets, self.turns)
        self.inbox = Inbox(place, self.dispatcher.decide, self.dispatcher.tell_of_overload)
        self.is_closing = False
        self._has_posted_jobs = False
        self._posted = Signal()

    @property
    def waiting(self) -> int:
        return self.inbox.lanes.size + self.turns.lanes.size + self.outbox.lanes.size

    @property
    def has_room(self) -> bool:
        return not self.is_closing and self.waiting < self.place.policy().options.max_waiting_per_channel

    def in_hand(self) -> Callable[[], Awaitable[None]]:
        """Return a way to wait for the decisions and turns that are under way now."""

        def heads() -> list[object]:
            return [*self.inbox.lanes.heads(), *self.turns.lanes.heads()]

        began = {id(head): head for head in heads()}

        async def finished() -> None:
            while not self.place.has_ended and any(id(head) in began for head in heads()):
                await anyio.sleep(0.05)  # a look at every lane is too costly to take on each change

        return finished

    async def resume(self) -> None:
        """Queue all that the last holder left unfinished."""
        await self.place.journal.commit()  # commits take effect in order, so none of the last hold's is late
        await self._adopt(posted_only=False)

    def expect_posted_jobs(self) -> None:
        self._has_posted_jobs = True
        self._posted.notify()

    async def take_posted_jobs(self) -> None:
        while True:
            # Also while the channel is full: an order to drop sends may be what makes room.
            await self._posted.until(lambda: self._has_posted_jobs and not self.is_closing)
            self._has_posted_jobs = False
            await self._adopt(posted_only=True)

    async def drain(self, *, leave_backlog: bool) -> None:
        """Take no more, and finish the work that there is, for as long as the settings allow.

        Where another node will take over, only what is in hand is finished.
        """
        self.is_closing = True
        self._desk.refuse_questions()
        place = self.place
        with anyio.move_on_after(place.policy().options.drain_seconds):
            for lanes in (self.inbox.lanes, self.turns.lanes):
                if leave_backlog:
                    lanes.pause()
            await place.shrunk.until(lambda: not self.inbox.lanes.working and not self.turns.lanes.working)
            if leave_backlog:
                self.outbox.lanes.pause()
            await place.connection.changed.until(lambda: place.connection.state != "starting")
            if place.connection.live:
                await place.shrunk.until(
                    lambda: not (self.outbox.is_sending if leave_backlog else self.outbox.lanes.working)
                )
        if self.waiting:
            place.services.log.warning(
                "channel %r leaves %d unfinished jobs to the store", place.journal.channel_id, self.waiting
            )

    async def _adopt(self, *, posted_only: bool) -> None:
        orders = []
        for job in await self.place.journal.take_jobs(posted_only=posted_only):
            match self._load(job):
                case Arrival() as arrival if posted_only:
                    self.inbox.adopt_posted(arrival)
                case Arrival() | Withdrawal() as item:
                    self.inbox.lanes.put(job.body["chat_id"], item)
                case PendingTurn() as turn:
                    self.turns.queue(turn)
                case Send() as send:
                    self.outbox.queue([send])
                case Order() as order:
                    orders.append(order)
        for order in orders:
            await self.outbox.obey(order)

    def _load(self, job: Job) -> object:
        try:
            return _LOADERS[job.kind](job)
        except Exception as error:
            self.place.services.log.error(
                "channel %r cannot read its job %s of the kind %r (%s), which stays in the store",
                *(self.place.journal.channel_id, job.id, job.kind, describe(error, quoting=False)),
            )
            return None
