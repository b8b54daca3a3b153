"""The effect `run`: one run of the agent, from a turn that may begin to the sends of its reply."""

import time
from collections.abc import Sequence

import attrs

from channel_sdk import ChannelRouterError, NoAnswer, Outcome, Step, TemporaryError, TurnResult
from router_core import notices
from router_core.chat.events import Screening, TaintRead, TurnDone, TurnPutBack, TurnReviewed
from router_core.chat.revisions import SENDER_BLOCKED
from router_core.chat.schedule import MAX_TURN_TRIES, NOTICE_TRIES
from router_core.engine.agent_turn import AgentTurn
from router_core.engine.connection import Connection
from router_core.engine.driver import Driver
from router_core.engine.filters import Recipient
from router_core.engine.joining import review_together
from router_core.engine.layers import Layers
from router_core.engine.posts import Posts
from router_core.engine.replies import Replies
from router_core.engine.services import Current, Services
from router_core.engine.sessions import erases_senders
from router_core.engine.streaming import Draft, ReplyTooLong
from router_core.model.jobs import PendingTurn
from router_core.plugins.errors import HookFailed, describe
from router_core.plugins.registry import Agent
from router_core.rules.taint import taint_key
from router_core.rules.triggers import exclusion

#: Seconds for which a sender's access counts as checked, if the turn has waited only for the store.
ACCESS_VALID_FOR = 1.0


@attrs.frozen
class Turns:
    _driver: Driver
    _current: Current
    _connection: Connection
    _replies: Replies
    _services: Services
    _posts: Posts
    #: The agents of which the log has said that they report no tokens.
    _unmetered: set[str] = attrs.field(factory=set, init=False)

    async def run(self, turn: PendingTurn) -> None:
        driver, erasure, message = self._driver, self._driver.erasure, turn.message
        if turn.is_running and turn.slots and not turn.slots.take(turn):
            driver.handle(message.chat_id, TurnPutBack(turn))
            return
        began = time.perf_counter()
        to = Recipient.of(turn.id, message, turn.role, turn.labels)
        agent = self._current.of(message.chat_id).agent
        repeats = erasure.running[turn] = set()
        try:
            done = await (self._try(turn, agent, to) if turn.is_running else self._end_untried(turn, to))
        finally:
            if turn.slots:
                turn.slots.leave(turn)
        has_session_ended = False
        if agent and "forget_session" in agent.instance.hooks:
            # A turn that `/new` or an erasure overtook has just added to its old session.
            _, session_id = driver.chats.conversation_of(message.chat_id, message.thread_id)
            has_session_ended = turn.session_id != (session_id or await driver.sessions.current(message))
        if repeats or has_session_ended:
            await erasure.after_turn(turn, has_session_ended=has_session_ended)
        del erasure.running[turn]
        if done:
            done.steps = [*to.file_steps, *done.steps] if to.file_steps else done.steps
            done.seconds = time.perf_counter() - began
        driver.handle(message.chat_id, done or TurnPutBack(turn))

    async def _end_untried(self, turn: PendingTurn, to: Recipient) -> TurnDone:
        if turn.drop_reason:
            return TurnDone(turn, "stopped", turn.drop_reason, context="used" if turn.tries else "unused")
        notice = notices.INTERRUPTED if turn.has_side_effect else notices.SET_ASIDE
        may_tell = turn.tries <= MAX_TURN_TRIES + NOTICE_TRIES
        sends = await self._replies.notice(notice, to) if may_tell else ()
        if turn.has_side_effect:
            return TurnDone(turn, "interrupted", "cut short after it had begun to act", sends)
        return TurnDone(turn, "set_aside", f"cut short {turn.tries - 1} times", sends)

    async def _try(self, turn: PendingTurn, agent: Agent | None, to: Recipient) -> TurnDone | None:  # noqa: C901
        """Return None if it has to begin again, in the session that has replaced its own."""
        log, chat_id = self._services.log, turn.message.chat_id
        draft = Draft(self._driver, self._current, self._connection, self._replies, to, log)
        try:
            if agent is None:
                raise HookFailed("this channel has no agent")
            has_cap = self._current.of(chat_id).policy.options.max_tokens_per_day
            if has_cap and (halt := self._driver.chats.check_tokens(chat_id, self._services.store.now())):
                sends = await self._replies.notice(halt.notice, to) if halt.notice else ()
                return TurnDone(turn, "stopped", halt.reason, sends, context="unused")
            if not turn.is_taint_known:
                await self._read_taint(turn)
            is_fresh = self._services.store.now() - turn.decided_at < ACCESS_VALID_FOR
            if not is_fresh and (refusal := await self._check_access(turn, to)):
                return refusal
            if turn.is_changed and not turn.drop_reason and (refusal := await self._review(turn, to)):
                return refusal
            if self._driver.erasure.is_due and not await self._driver.erasure.catch_up():
                raise TemporaryError("the agent could not erase what a blocked sender said")
            # Last, since these can change during the waits above.
            reason = turn.drop_reason or exclusion(self._current.of(chat_id).policy.trigger, turn.message)
            if reason or turn.is_stopped:
                return TurnDone(turn, "stopped", log.clean(reason or ""), context="unused")
            if (ended := self._driver.chats.shared.next_sessions) and turn.session_id in ended:
                return None
            reply = await draft.finish(await self._ask(agent, turn, to, draft))
        except Exception as error:
            await draft.wait_idle()
            if turn.is_stopped:
                return TurnDone(turn, "stopped")
            return await self._fail(turn, to, draft, error)
        if turn.has_side_effect and reply.withheld and not reply.sends and _has_failed(reply.steps):
            reply.sends = await self._replies.notice(notices.FAILED_AFTER_ACTING, to)
        has_replied = reply.text or draft.has_sent
        if has_cap and has_replied and not any(turn.tokens):
            self._warn_of_no_usage(agent)
        result: TurnResult = "withheld" if reply.withheld else "replied" if has_replied else "silent"
        reason = reply.withheld or ("" if reply.is_whole else "too many pieces for the channel")
        return TurnDone(turn, result, reason, reply.sends, reply.steps)

    def _warn_of_no_usage(self, agent: Agent) -> None:
        if (name := agent.instance.spec.id) not in self._unmetered:
            self._unmetered.add(name)
            self._services.log.warning(
                "agent %r has replied without reporting tokens, and max_tokens_per_day counts no others", name
            )

    async def _read_taint(self, turn: PendingTurn) -> None:
        driver, key = self._driver, taint_key(turn.message.channel_id, turn.message.chat_id, turn.session_id)
        stored = await driver.writer.read(lambda: driver.values.get(key))
        driver.handle(turn.message.chat_id, TaintRead(turn, stored))

    async def _check_access(self, turn: PendingTurn, to: Recipient) -> TurnDone | None:
        """A turn has the access and the role that its sender has when it starts."""
        pipeline, services, message = self._current.of(turn.message.chat_id), self._services, turn.message
        if turn.drop_reason or message.is_from_operator or exclusion(pipeline.policy.trigger, message):
            return None
        # `admit` is not told that this triggers, or it would offer a pairing code that nobody has asked for.
        screening = Screening(turn.id, message, False, "", [], labels=to.labels)
        screening.forget_permissions()
        layers = Layers(pipeline, services.clock, services.log, services.store.now())
        self._driver.cancellers[turn] = layers.give_up
        try:
            await layers.ask(pipeline.admitting, screening)
            screening.will_trigger = True
            await layers.ask(pipeline.stages["user_permissions"], screening)
        finally:
            del self._driver.cancellers[turn]
        to.role, to.labels = screening.role, screening.labels
        if (halt := screening.halt) is None:
            if (
                self._current.of(message.chat_id).stages["user_permissions"]
                != pipeline.stages["user_permissions"]
            ):
                return await self._check_access(turn, to)
            return None
        if halt.outcome is Outcome.LAYER_FAILED:
            raise TemporaryError(f"layer {halt.layer!r} could not check its sender: {halt.reason}")
        self._driver.follow_refusal(message.sender_id, halt)
        sends = await self._replies.notice(halt.notice, to) if halt.notice else ()
        reason = SENDER_BLOCKED if halt.is_block else halt.reason
        return TurnDone(turn, "stopped", reason, sends, context="unused")

    async def _review(self, turn: PendingTurn, to: Recipient) -> TurnDone | None:
        """An edit, a delete or a further line can make an attack of texts that have each passed."""
        pipeline, services, context = self._current.of(turn.message.chat_id), self._services, turn.context
        # Of the operator's turn, only the context is for the guardian to judge.
        is_operators = turn.message.is_from_operator
        message = attrs.evolve(turn.message, content="") if is_operators else turn.message
        screening = Screening(turn.id, message, True, "", [], role=to.role, labels=to.labels)
        layers = Layers(pipeline, services.clock, services.log, services.store.now())
        self._driver.cancellers[turn] = layers.give_up
        try:
            await layers.ask(pipeline.stages["prompt_guardian"], screening, context)
            quoted = None if screening.halt else await review_together(layers, pipeline, turn.message)
        finally:
            del self._driver.cancellers[turn]
        if is_operators and screening.halt and screening.halt.outcome is not Outcome.LAYER_FAILED:
            screening.halt, screening.dropped_context = None, context
        if (halt := screening.halt) is None:
            if turn.context is not context:
                return await self._review(turn, to)
            to.labels, drops_quotes = screening.labels, bool(quoted and quoted.halt)
            self._driver.handle(message.chat_id, TurnReviewed(turn, screening.dropped_context, drops_quotes))
            return None
        if halt.outcome is Outcome.LAYER_FAILED:
            raise TemporaryError(f"layer {halt.layer!r} could not review it: {halt.reason}")
        sends = await self._replies.notice(halt.notice, to) if halt.notice else ()
        return TurnDone(turn, "stopped", f"deflected by {halt.layer}: {halt.reason}", sends, context="unused")

    async def _ask(self, agent: Agent, turn: PendingTurn, to: Recipient, draft: Draft) -> str | None:
        # A block needs the list only for `forget_session`, and `forget` cannot reach the store `memory`.
        is_listed = (
            "forget_session" in agent.instance.hooks or self._services.store.instance.spec.type != "memory"
        )
        if is_listed and not erases_senders(agent.instance):
            self._driver.sessions.note_reader(turn)
        # Made last, since a sender who is blocked while the turn waits must not be in its prompt.
        parts = self._driver, self._current, self._connection, self._replies, self._services
        given = AgentTurn(turn, agent, to, draft, *parts)
        self._driver.cancellers[turn], origin = given.stop, self._posts.note_turn(given.message, to)
        if "send_typing" in self._connection.hooks:
            self._driver.start(given.keep_typing())
        try:
            text = await agent.instance.call("respond", {"turn": given}, given.call)
        finally:
            del self._driver.cancellers[turn]
            origin.labels = to.labels
            given.close()
        if not isinstance(text, str | None):
            raise HookFailed(f"returned {type(text).__name__} instead of text or None")
        return text

    async def _fail(self, turn: PendingTurn, to: Recipient, draft: Draft, error: Exception) -> TurnDone:
        log, foreign = self._services.log, None if isinstance(error, ChannelRouterError) else error
        log.error("a turn failed: %s", describe(error), exc_info=foreign, extra={"trace": turn.id})
        notice = notices.TOO_LONG if isinstance(error, ReplyTooLong) else notices.AGENT_FAILED
        if isinstance(error, NoAnswer) and isinstance(error.notice, str) and error.notice.strip():
            notice = f"{error.notice}\n\n{notices.MAY_HAVE_ACTED}" if turn.has_side_effect else error.notice
        elif turn.has_side_effect:  # the usual notice advises to ask again
            notice = notices.FAILED_AFTER_ACTING
        reason = log.clean(describe(error, quoting=False))
        if isinstance(error, NoAnswer):
            return TurnDone(turn, "failed", reason, await draft.withdraw(notice))
        sends = await self._replies.notice(notice, to)
        is_suspect = not isinstance(error, TemporaryError)
        return TurnDone(turn, "failed", reason, sends, context="suspect" if is_suspect else "unused")


def _has_failed(filters: Sequence[Step]) -> bool:
    """A filter that stops a reply may have chosen silence. One that fails has not."""
    return any(step.enforced and step.result == "failed" for step in filters)
