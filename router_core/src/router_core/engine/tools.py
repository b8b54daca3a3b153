"""Whether a turn's tool call may run: the stage `tool_policy`, then a person if that says so."""

import time
from collections.abc import Awaitable, Callable

import attrs

from channel_sdk import (
    Approver,
    Ask,
    Role,
    Step,
    Stop,
    TemporaryError,
    ToolCall,
    ToolDecided,
    ToolResult,
    ToolVerdict,
    strictest,
)
from router_core.chat.events import Tainted
from router_core.engine.driver import Driver
from router_core.engine.filters import Recipient
from router_core.engine.layers import Layers
from router_core.engine.services import Current, Services
from router_core.model.jobs import PendingTurn
from router_core.model.plan import Plan
from router_core.plugins.registry import Layer
from router_core.rules.triggers import exclusion

TURN_ENDED = "the turn ended first"


@attrs.define
class Review:
    """What the layers said of one call."""

    layers: tuple[Layer, ...] = ()
    tainted: bool = False
    role: Role = Role.USER
    steps: list[Step] = attrs.Factory(list)
    asks: list[Ask] = attrs.Factory(list)
    stop: Stop | None = None

    def add(self, verdict: ToolVerdict, step: Step) -> None:
        self.steps.append(step)
        if step.enforced and isinstance(verdict, Stop):
            self.stop = verdict
        elif step.enforced and isinstance(verdict, Ask):
            self.asks.append(verdict)

    @property
    def approver(self) -> Approver | None:
        return strictest(*(ask.approver for ask in self.asks))

    @property
    def summary(self) -> str:
        return "; ".join(str(step) for step in self.steps if step.enforced) or "no layer of tool_policy"


@attrs.define
class Tools:
    _turn: PendingTurn
    _to: Recipient
    _driver: Driver
    _current: Current
    _services: Services
    #: The agent's turn: whether it has ended, and how it asks, tells the chat and marks a side effect.
    _has_ended: Callable[[], bool]
    _ask: Callable[[ToolCall, list[str], Approver | None], Awaitable[str | None]]
    _notify: Callable[[str], Awaitable[bool]]
    _mark_side_effect: Callable[[], None]

    async def authorize(self, call: ToolCall) -> bool:
        # Layers and the question get copies, so only the agent can change what it runs, and that is noticed.
        asked, began, review = attrs.evolve(call), time.perf_counter(), Review(tainted=self._is_tainted())
        result: ToolResult = "declined"
        reason = TURN_ENDED
        try:
            review = await self._review(asked)
            result, reason = await self._decide(asked, review)
            if result in ("allowed", "approved") and repr(call.arguments) != repr(asked.arguments):
                result, reason = "denied", "its arguments were changed meanwhile"
        finally:
            self._note(asked, result, reason, review, time.perf_counter() - began)
        if result not in ("allowed", "approved"):
            return False
        try:
            await self._driver.writer.commit()
        except TemporaryError:
            return False
        return self._refusal() is None and repr(call.arguments) == repr(asked.arguments)

    def note_unasked(self, call: ToolCall) -> None:
        self._note(call, "unasked", "the agent ran it without asking", Review(tainted=True), 0.0)

    def taint(self) -> None:
        self._driver.handle(self._turn.message.chat_id, Tainted(self._turn))

    async def _decide(self, call: ToolCall, review: Review) -> tuple[ToolResult, str]:
        if refusal := self._refusal():
            return "denied", refusal
        if review.stop:
            if review.stop.reply:
                await self._notify(review.stop.reply)
            return "failed" if review.steps[-1].result == "failed" else "denied", review.summary
        if not review.asks:
            return "allowed", review.summary
        reasons = list(dict.fromkeys(ask.reason for ask in review.asks if ask.reason))
        if refusal := await self._ask(call, reasons, review.approver):
            return "declined", f"{refusal}; {review.summary}"
        anew = await self._review(call, review)
        if anew.stop or (anew.asks and strictest(anew.approver, review.approver) != review.approver):
            return "denied", f"access or the rules changed while the question was open:  {anew.summary}"
        if refusal := self._refusal():
            return "denied", refusal
        return "approved", review.summary

    async def _review(self, call: ToolCall, earlier: Review | None = None) -> Review:
        """An `earlier` review stands while the layers and the sender's role are the same."""
        services, turn, to = self._services, self._turn, self._to
        while True:
            pipeline = self._current.of(to.address.chat_id)
            layers = Layers(pipeline, services.clock, services.log, services.store.now())
            # A turn can last long, and a block or a lower role may come from another process.
            access = await layers.check_access(turn.id, turn.message, to.labels)
            role = min(access.role, to.role, key=lambda role: role.rank)
            review = Review(pipeline.stages["tool_policy"], self._is_tainted(), role)
            if access.halt:
                review.stop, review.steps = Stop(access.halt.reason), access.steps[-1:]
                return review
            if earlier and (earlier.layers, earlier.role) == (self._layers(), role):
                return earlier
            offered = {
                "message": to.message,
                "role": role,
                "labels": to.labels.all,
                "tainted": review.tainted,
            }
            for layer in review.layers:
                verdict, step = await layers.tool_verdict(layer, offered | {"call": attrs.evolve(call)})
                review.add(verdict, step)
                if review.stop:
                    return review
            if not any(layer.options.enforce for layer in review.layers):
                review.asks.append(Ask())
            # Or another call has tainted the session meanwhile, or a reload has come.
            if (review.layers, review.tainted) == (self._layers(), self._is_tainted()):
                return review

    def _layers(self) -> tuple[Layer, ...]:
        return self._current.of(self._turn.message.chat_id).stages["tool_policy"]

    def _refusal(self) -> str | None:
        turn = self._turn
        if turn.drop_reason:
            return f"the turn was stopped: {turn.drop_reason}"
        if turn.is_stopped or self._has_ended() or self._driver.is_closed or not self._driver.has_lease():
            return TURN_ENDED
        return exclusion(self._current.of(turn.message.chat_id).policy.trigger, turn.message)

    def _is_tainted(self) -> bool:
        turn, here = self._turn, self._driver.chats.conversation(self._turn.message)
        return here is None or here.typed_by != (turn.session_id, turn.message.sender_id)

    def _note(self, call: ToolCall, result: ToolResult, reason: str, review: Review, seconds: float) -> None:
        """Queue all that has to be stored before the tool runs."""
        message, clean, plan = self._turn.message, self._services.log.clean, Plan()
        if result in ("allowed", "approved", "unasked"):
            self.taint()
            if call.kind != "read":
                self._mark_side_effect()
        is_recorded = self._current.of(message.chat_id).policy.options.record_text
        arguments = attrs.evolve(call).arguments if is_recorded else None
        what = clean(call.name), clean(call.kind), result, clean(reason), review.tainted
        event = ToolDecided(self._turn.id, message.channel_id, *what, seconds, review.steps, arguments)
        plan.entries.append((event, {"chat": message.chat_id}))
        if not self._driver.is_closed:
            self._driver.writer.submit(plan)
