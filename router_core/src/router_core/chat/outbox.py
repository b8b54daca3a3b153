"""A chat's sends, one at a time and in order, until each is sent or has failed for good."""

from collections.abc import Set

from channel_sdk import SendEnded
from router_core.chat.events import SendDone, Timer
from router_core.chat.shared import Shared
from router_core.model.jobs import Order, Send
from router_core.model.plan import Plan


class Outbox:
    __slots__ = ("_awaited", "_shared", "failed", "pending")

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self.pending: list[Send] = []
        self.failed: list[Send] = []
        #: The try that is under way, or the wait before the next.
        self._awaited: Send | Timer | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.pending or self.failed or self._awaited)

    def add(self, send: Send, now: float, plan: Plan) -> None:
        shared = self._shared
        shared.file_bytes += len(send.file.data) if send.file else 0
        if send.has_failed:
            self.failed.append(send)
            shared.failed += 1
            return
        self.pending.append(send)
        shared.sends += 1
        if self._awaited is None:
            self._try_next(send.not_before - now, plan)

    def end_try(self, done: SendDone, now: float, plan: Plan) -> None:
        send, delay = done.send, 0.0
        if done.result == "sent":
            address = send.address
            ended = SendEnded(address.trace, self._shared.policy.channel.id, "sent", "", done.seconds)
            plan.entries.append(
                (ended, {"chat": address.chat_id, "send": send.id, "message_ids": done.message_ids})
            )
            plan.remove.append(send.id)
            if not send.is_dropped:
                self._remove(send)
        elif not send.is_dropped:
            delay = self._after_failure(done, now, plan)
        self._try_next(delay, plan)

    def wake(self, timer: Timer, plan: Plan) -> None:
        if timer is self._awaited:
            self.pending[0].tried_seconds += timer.seconds
            self._try_next(0.0, plan)

    def follow_order(self, order: Order, now: float, plan: Plan) -> None:
        """Follow the `outbox` subcommand, which has already changed the stored jobs."""
        is_wait_over = isinstance(self._awaited, Timer) and self.pending[0].id in order.send_ids
        if order.action == "drop":
            self.drop(order.send_ids)
        for send in [send for send in self.failed if send.id in order.send_ids]:
            self._remove(send)
            self.add(revived := send.revived(), now, plan)
            plan.update.append(revived.job())
        if is_wait_over:
            self._try_next(0.0, plan)

    def withdraw(self, send_ids: frozenset[str], now: float, plan: Plan) -> None:
        meant = [send for send in self.pending if send.id in send_ids]
        for send in meant:
            plan.record_send(self._shared.policy.channel.id, send, "dropped", "its question is over")
        self.discard(meant, now, plan)

    def discard(self, sends: list[Send], now: float, plan: Plan) -> None:
        """Take these out of the queue and the store."""
        plan.remove += [send.id for send in sends]
        self.follow_order(Order("", "drop", frozenset(send.id for send in sends)), now, plan)

    def drop(self, send_ids: Set[str]) -> None:
        for send in [send for send in (*self.pending, *self.failed) if send.id in send_ids]:
            send.is_dropped = True
            self._remove(send)

    def _try_next(self, delay: float, plan: Plan) -> None:
        if not self.pending:
            self._awaited = None
        elif delay > 0:
            self._awaited = Timer(self.pending[0].address.chat_id, delay)
            plan.effects.append(("wake", self._awaited))
        else:
            self._awaited = self.pending[0]
            plan.effects.append(("send", self._awaited))

    def _after_failure(self, done: SendDone, now: float, plan: Plan) -> float:
        """Return the seconds until this chat's next try."""
        send, policy = done.send, self._shared.policy.of(done.send.address.chat_id)
        if done.result == "permanent" and send.edits:
            send.edits = None  # the streamed message is gone, so the text goes as a new one
            return 0.0
        send.tried_seconds += done.seconds
        is_too_old = done.result == "temporary" and send.tried_seconds >= policy.options.send_retry_seconds
        if done.result == "permanent" or is_too_old:
            # A reply with a hole in it misleads, so the rest fails with this piece.
            for piece in [piece for piece in self.pending if piece.reply_id == send.reply_id]:
                self._remove(piece)
                piece.has_failed, piece.error = (
                    True,
                    done.reason if piece is send else "an earlier piece failed",
                )
                self.add(piece, now, plan)
                seconds = done.seconds if piece is send else 0.0
                plan.record_send(policy.channel.id, piece, "failed", piece.error, seconds)
                plan.update.append(piece.job())
            return 0.0
        if done.reason != send.error:
            plan.record_send(policy.channel.id, send, "retrying", done.reason, done.seconds)
        send.error, send.not_before = done.reason, now + done.delay if done.is_asked else 0.0
        plan.update.append(send.job())
        return done.delay

    def _remove(self, send: Send) -> None:
        shared = self._shared
        shared.file_bytes -= len(send.file.data) if send.file else 0
        if send.has_failed:
            self.failed.remove(send)
            shared.failed -= 1
        else:
            self.pending.remove(send)
            shared.sends -= 1
