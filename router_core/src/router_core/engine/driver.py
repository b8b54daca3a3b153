"""Drives a channel's chats while this node has its lease.

An event goes to its chat, the plan is stored, and only then its effects begin. Each effect ends in an event.
"""

import math
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any

import anyio

from channel_sdk import AttachmentRefused, Outcome, TemporaryError
from router_core.chat import events
from router_core.chat.chats import Chats
from router_core.chat.shared import Shared
from router_core.engine.erasure import Erasure
from router_core.engine.services import Current, Services
from router_core.engine.sessions import Sessions
from router_core.engine.writer import Writer
from router_core.model.jobs import Send
from router_core.model.plan import Effect, Plan, router_space
from router_core.plugins.loops import Signal
from router_core.plugins.storage import Space
from router_core.plugins.workers import CANCEL_GRACE, Job

#: For each channel: bytes of files that are pending or failed.
MAX_FILE_BYTES = 500_000_000


class Driver:
    def __init__(self, services: Services, current: Current, epoch: int, lease: anyio.CancelScope) -> None:
        """`lease` ends when the lease does. Cancelling it has the channel read from the store anew."""
        self._store, self._workers, self._log = services.store, services.workers, services.log
        self._current, self._lease = current, lease
        self.channel_id = current.pipeline.policy.channel.id
        self.chats = Chats(Shared(current.pipeline.policy, services.suspects))
        self.writer = Writer(services, self.channel_id, epoch, self._act, lease.cancel)
        self.sessions = Sessions(services.store, self.channel_id, self.writer, self._after_sessions_ended)
        self.erasure = Erasure(current, self.sessions, services.log)
        #: The router's own values, such as taint and each day's spending.
        self.values = Space(services.store, router_space(self.channel_id))
        #: How each effect that takes time is carried out, and how those under way are cancelled.
        self.performers: dict[Effect, Callable[[Any], Coroutine[Any, Any, None]]] = {}
        self.cancellers: dict[object, Callable[[], None]] = {}
        self.jobs: dict[Job, Effect | None] = {}
        #: The chats in which a reply is being shown as it grows: True during a call, False between two.
        self.streaming: dict[str, bool] = {}
        #: The messages, turns, sends and failed sends that are stored.
        self.counts = 0, 0, 0, 0
        self.changed = Signal()
        self.is_closing = self.is_closed = False
        #: Until this Unix time, messages are stored before `admit` is asked, so that its crashes count.
        self.stores_first_until = 0.0

    @property
    def is_idle(self) -> bool:
        return self.is_closed or not (any(self.counts[:3]) or self.writer.queue)

    def has_room(self) -> bool:
        shared = self.chats.shared
        return shared.messages + shared.turns + shared.sends < shared.policy.options.max_waiting_per_channel

    def has_lease(self) -> bool:
        # After a pause of the process, jobs can run before the deadline's timer does.
        if self._lease.deadline != math.inf and anyio.current_time() >= self._lease.deadline:
            self._lease.cancel()  # or a late renewal would keep it alive, with work that has given up
        return not self._lease.cancel_called

    def handle(self, chat_id: str | None, event: object) -> None:
        if not self.is_closed:
            self.writer.submit(self.chats.handle(chat_id, event, self._store.now()))

    def _act(self, stored: list[Plan]) -> None:
        for plan in () if self.is_closed else stored:
            self.counts = plan.counts or self.counts
            for effect, subject in plan.effects:
                if perform := self.performers.get(effect):
                    self.jobs[self._workers.start(perform(subject), self._after_job)] = effect
                elif effect == "accept":
                    chat_id, event = subject
                    next_plan = self.chats.handle(chat_id, event, plan.now)
                    if self.writer.queue or next_plan.has_changes():
                        self.writer.submit(next_plan)
                    else:  # nothing has to be stored before it
                        stored.append(next_plan)
                elif effect == "wait":
                    given = partial(self.handle, subject.message.chat_id, events.SlotGranted(subject))
                    subject.slots.wait(subject, given)
                elif effect == "leave":
                    subject.slots.leave(subject)
                elif effect == "cancel" and subject in self.cancellers:
                    self.cancellers[subject]()
        self.changed.notify()

    def start(self, work: Coroutine[Any, Any, object]) -> None:
        """Run work that is no effect, such as showing that the agent types, until the lease ends at most."""
        self.jobs[job := self._workers.start(work, self._after_job)] = None
        job.is_cancelled |= self.is_closed

    def _after_job(self, job: Job) -> None:
        del self.jobs[job]
        if job.error and not job.is_cancelled:
            # Its chat would wait for ever, so all begin anew from the store.
            self._workers.log_failure(job)
            self._lease.cancel()
        if self.is_closing:
            self.changed.notify()

    async def add_sends(self, sends: Sequence[Send], *, may_wait: bool = True) -> None:
        """Store and queue sends that end no other work. Raises `TemporaryError` if there is no room."""
        if not sends:
            return
        chat_id, shared, plan = sends[0].address.chat_id, self.chats.shared, Plan()
        if self.chats.count_sends(chat_id) >= shared.policy.of(chat_id).options.max_waiting_per_chat:
            raise TemporaryError(f"the outbox of chat {chat_id!r} is full")
        self.check_room_for_files(sends)
        plan.add = [send.job() for send in sends]
        plan.effects = [("accept", (chat_id, send)) for send in sends]
        await self.writer.commit(plan, may_wait=may_wait)

    def check_room_for_files(self, sends: Sequence[Send]) -> None:
        size = sum(len(send.file.data) for send in sends if send.file)
        if size and size + self.chats.shared.file_bytes > MAX_FILE_BYTES:
            raise AttachmentRefused(f"the outbox can hold only {MAX_FILE_BYTES:,} bytes of files")

    def forget_sender(self, sender_id: str, layer: str | None, *, is_news: bool = True) -> None:
        """A blocked sender may go on writing, which is no news, and must not cause an erasure each time."""
        if is_news or sender_id not in self.chats.shared.blocked:
            self.handle(None, events.SenderForgotten(sender_id, is_block=True, layer=layer))
            if self.erasure.add_sender(sender_id):
                self.start(self.erasure.catch_up())

    def _after_sessions_ended(self, following: Mapping[str, str]) -> None:
        self.handle(None, events.SessionsEnded(following))

    def follow_refusal(self, sender_id: str, halt: events.Halt) -> None:
        """Whoever `user_permissions` refuses loses their buffered messages, and after a block much more."""
        if halt.is_block:
            self.forget_sender(sender_id, halt.layer, is_news=False)
        elif halt.outcome is Outcome.BLOCKED:
            self.handle(None, events.SenderForgotten(sender_id, is_block=False, layer=halt.layer))

    def follow_policy(self) -> None:
        new = self.chats.shared.policy = self._current.pipeline.policy
        for turn in list(self.chats.turns()):
            if turn.slots and not turn.is_running and turn.slots is not new.of(turn.message.chat_id).slots:
                turn.slots.leave(turn)
        self.handle(None, events.PolicyReplaced(new))

    async def drain(self, can_send: Callable[[], Coroutine[Any, Any, bool]], *, leave_backlog: bool) -> None:
        """Take no more, and finish the work that there is, for as long as the settings allow.

        Where another node will take over, only what is in progress is finished.
        """

        async def finish(count: Callable[[], int], *effects: Effect) -> None:
            if leave_backlog:
                del self.performers[effects[0]]
            busy = (lambda: not {*effects}.isdisjoint(self.jobs.values())) if leave_backlog else count
            await self.changed.until(lambda: not busy() and not self.writer.queue)

        self.is_closing = True
        self.handle(None, events.Draining(is_paused=leave_backlog))
        with anyio.move_on_after(self.chats.shared.policy.options.drain_seconds):
            await finish(lambda: sum(self.counts[:2]), "screen", "answer", "notify", "run")
            if await can_send():
                await finish(lambda: sum(self.counts[:3]), "send")
        self.handle(None, events.Drained())
        if waiting := sum(self.counts[:3]):
            self._log.warning(
                "channel %r stops with %d unfinished jobs, which stay in the store", self.channel_id, waiting
            )

    async def close(self) -> None:
        """Cut all work short, and store what has been decided, if the store still takes it."""
        self.is_closing = self.is_closed = True
        for job in list(self.jobs):
            job.cancel()
        suspects = self.chats.shared.suspects
        claims: list[Any] = [*suspects.waiting, *suspects.owners, *self.chats.turns()]
        for claim in claims:
            if claim.slots and claim.message.channel_id == self.channel_id:
                claim.slots.leave(claim)
        self.changed.notify()
        with anyio.move_on_after(CANCEL_GRACE + 1, shield=True):
            writer = self.writer
            await self.changed.until(
                lambda: not self.jobs and (not writer.queue or writer.error or self._store.overdue)
            )
        self.writer.close()
