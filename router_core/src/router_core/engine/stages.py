"""The effect `screen`: a message's way through the inbound stages."""

from collections.abc import Callable, MutableMapping

import attrs

from channel_sdk import ChannelMessage, ChatCommand, Outcome, Purpose
from router_core.chat.events import Halt, Screening
from router_core.clock import Clock
from router_core.engine.connection import Connection
from router_core.engine.driver import Driver
from router_core.engine.edits import find_original_in_log
from router_core.engine.joining import review_with_turn, sanitize_parts
from router_core.engine.layers import Layers
from router_core.engine.operator import Operator
from router_core.engine.quotes import Quotes
from router_core.engine.services import Current
from router_core.model.jobs import Arrival, Context
from router_core.model.messages import joined, with_quotes
from router_core.plugins.errors import Log
from router_core.plugins.registry import Layer, Pipeline
from router_core.plugins.storage import Store
from router_core.rules.commands import as_typed, recognise
from router_core.rules.quotes import WITHHELD, without_quotes
from router_core.rules.triggers import evaluate, exclusion


@attrs.frozen
class Stages:
    _driver: Driver
    _current: Current
    #: The senders, each in one chat, whom `admit` last let in.
    _admitted: MutableMapping[tuple[str, str], None]
    _connection: Connection
    _store: Store
    _clock: Clock
    _log: Log
    _operator: Operator

    async def screen(self, arrival: Arrival) -> None:
        driver, message = self._driver, arrival.message
        if message.is_from_operator:
            return await self._operator.screen(arrival)
        parts: Context = ()
        if arrival.rest:
            message = joined(parts := (message, *(part.message for part in arrival.rest)))
        pipeline = self._current.of(message.chat_id)
        will_trigger, why = evaluate(pipeline.policy.trigger, message)
        screening, late = Screening(arrival.id, message, will_trigger, why, [], parts=parts), pipeline.late
        layers = Layers(pipeline, self._clock, self._log, message.received_at.timestamp())
        if reason := exclusion(pipeline.policy.trigger, message):
            screening.halt = Halt(Outcome.NOT_ALLOWED, self._log.clean(reason))
        elif pipeline.admitting:
            await layers.ask(pipeline.admitting, screening)
            self._admitted.pop(key := (message.chat_id, message.sender_id), None)
            if not screening.halt:
                self._admitted[key] = None
        if message.replaces and not screening.halt:
            driver.chats.match_edit(screening)
            await self._ask_early(layers, pipeline, screening)
            await find_original_in_log(driver, self._store, screening)
            late = tuple(layer for layer in late if layer.stage != "permission_gate")  # it is no answer
        else:
            await self._ask_early(layers, pipeline, screening)
            if driver.chats.shared.questions:
                late = _asking_gates_first(pipeline, screening.gate, self._remote_gates(message))
        context, screening.session_id = driver.chats.conversation_of(
            message.chat_id, screening.message.thread_id
        )
        shared, blocks = driver.chats.shared, driver.chats.shared.blocks
        await layers.ask(late, screening, context)
        needs_session = screening.will_trigger or screening.command or pipeline.policy.options.quiet_seconds
        if needs_session and not (screening.session_id or screening.halt):
            screening.session_id = await driver.sessions.current(screening.message)
        is_plain = not (message.quoted or message.thread_id or parts or message.replaces)
        if not is_plain or (screening.will_trigger and pipeline.policy.collects):
            await self._complete(layers, pipeline, screening)
        while not screening.halt and (
            self._current.of(message.chat_id) is not pipeline or shared.blocks != blocks
        ):
            old, pipeline, blocks = pipeline, self._current.of(message.chat_id), shared.blocks
            await self._check_access_again(layers, old, pipeline, screening, context)
        if screening.halt:
            driver.follow_refusal(message.sender_id, screening.halt)
        return driver.handle(message.chat_id, screening)

    async def _check_access_again(
        self, layers: Layers, old: Pipeline, pipeline: Pipeline, screening: Screening, context: Context
    ) -> None:
        """The access of the sender, or of a quote's author, may have changed since that stage."""
        blocked, new = self._driver.chats.shared.blocked, pipeline.stages["user_permissions"]
        _change_each(screening, lambda m: without_quotes(m, lambda q: q.sender_id in blocked, WITHHELD))
        if new != old.stages["user_permissions"] or screening.message.sender_id in blocked:
            screening.forget_permissions()
            await layers.ask(pipeline.admitting + new, screening, context)

    async def _ask_early(self, layers: Layers, pipeline: Pipeline, screening: Screening) -> None:
        message = screening.message
        if screening.halt:
            screening.is_sanitized = not pipeline.stages["sanitizer"]
            return
        if message.replaces:
            screening.purpose = _purpose(screening)
        else:
            screening.command = recognise(pipeline.policy, message)
            if self._driver.chats.shared.questions:
                screening.gate = await self._answered_gate(layers, message)
            screening.purpose = "answer" if screening.gate else _purpose(screening)
        if screening.parts:
            await layers.ask(pipeline.stages["rate_limiter"], screening)
            await sanitize_parts(layers, pipeline, screening)
        else:
            await layers.ask(pipeline.early, screening)
        screening.is_sanitized = not (screening.halt and pipeline.stages["sanitizer"])
        if screening.message is not message:
            await self._read_again(layers, pipeline, screening)

    async def _answered_gate(self, layers: Layers, message: ChannelMessage) -> Layer | None:
        return await layers.answered_gate(message, self._remote_gates(message))

    def _remote_gates(self, message: ChannelMessage) -> list[Layer]:
        gates = self._driver.chats.shared.remote_gates.get(message.chat_id, ())
        return list({gate.instance: gate for gate in gates}.values())

    async def _complete(self, layers: Layers, pipeline: Pipeline, screening: Screening) -> None:
        """Make it what a turn is to hold, and have the guardian read it with the turn that it joins."""
        chats, name = self._driver.chats, screening.message.chat_name
        if screening.halt or screening.command:
            if screening.message.quoted:  # no layer has screened it
                _change_each(screening, lambda part: with_quotes(part, ()))
            return
        if screening.parts:  # the guardian may have withheld the name
            _change_each(screening, lambda part: attrs.evolve(part, chat_name=name))
        if screening.message.quoted or (screening.message.thread_id and screening.will_trigger):
            await Quotes(screening, pipeline, chats, self._connection, self._clock, self._log).complete()
        if (message := screening.message).replaces:
            screening.parts = (attrs.evolve(message, id=message.replaces, replaces=None),)
        if screening.will_trigger and not screening.edits and (here := chats.conversation(message)):
            await review_with_turn(layers, pipeline, screening, here)

    async def _read_again(self, layers: Layers, pipeline: Pipeline, screening: Screening) -> None:
        """The sanitizer has changed the message, and may have uncovered an answer, a command or a mention."""
        if not screening.message.replaces:
            may_be_hidden = (
                screening.typed and screening.purpose != "answer" and self._driver.chats.shared.questions
            )
            if may_be_hidden and (gate := await self._answered_gate(layers, screening.message)):
                screening.typed, screening.gate = None, gate
            screening.command = _command_after_sanitizing(pipeline, screening)
        # Or one hidden character in a mention would have a request rate-limited as a background message.
        if screening.purpose == "talk" and (purpose := _purpose(screening)) != "talk":
            screening.purpose = purpose
            await layers.ask(pipeline.stages["rate_limiter"], screening)


def _asking_gates_first(pipeline: Pipeline, answered: Layer | None, remote: list[Layer]) -> tuple[Layer, ...]:
    """An answer goes to the gate that asked the question, before another can refuse its code as unknown.

    A remote gate that cannot say whether a message is an answer is given every one.
    """
    first = [answered] if answered else [gate for gate in remote if "is_answer" not in gate.instance.hooks]
    late = pipeline.late
    at = next((index for index, layer in enumerate(late) if layer in pipeline.gates), len(late))
    moved = [gate for gate in first if gate not in late[:at]]
    return (*late[:at], *moved, *(layer for layer in late[at:] if layer not in moved))


def _change_each(screening: Screening, change: Callable[[ChannelMessage], ChannelMessage]) -> None:
    screening.message, screening.parts = change(screening.message), tuple(map(change, screening.parts))


def _command_after_sanitizing(pipeline: Pipeline, screening: Screening) -> tuple[ChatCommand, str] | None:
    """The router and the layers get a command as it was typed. An agent gets only what is sanitized."""
    typed = recognise(pipeline.policy, as_typed(screening.message, screening.typed))
    owner = typed and pipeline.command_owners.get(typed[0].name)
    is_for_agent = owner and owner.spec.kind == "agent"
    return typed if typed and not is_for_agent else recognise(pipeline.policy, screening.message)


def _purpose(screening: Screening) -> Purpose:
    if screening.command:
        return "stop" if screening.command[0].name == "stop" else "command"
    return "request" if screening.will_trigger else "talk"
