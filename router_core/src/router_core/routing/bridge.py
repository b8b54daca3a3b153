"""Step 8: one run of the agent, from its turn to the sends of its reply."""

from collections.abc import Sequence
from contextlib import closing
from datetime import timedelta

import anyio
import attrs

from channel_sdk import ChannelRouterError, NoAnswer
from router_core import notices
from router_core.concurrency import HookFailed
from router_core.delivery.jobs import Address, PendingTurn, Send
from router_core.events import Step, TurnResult
from router_core.plugins.instances import describe
from router_core.replying.streaming import Draft, ReplyTooLong
from router_core.routing.agent_claim import AgentClaim
from router_core.routing.desk import Desk
from router_core.routing.pipeline import Passage, check_admission
from router_core.routing.policy import Agent
from router_core.routing.tries import begin_try
from router_core.routing.turn import RunningTurn
from router_core.time_limits import before_waiting

TYPING_TIMEOUT = 10.0
#: How long a turn can wait before its sender is looked up again.
STALE_AFTER = timedelta(seconds=1)
SENDER_BLOCKED = "its sender was blocked"


@attrs.define
class Ending:
    result: TurnResult
    reason: str = ""
    sends: Sequence[Send] = ()
    steps: Sequence[Step] = ()
    error: Exception | None = None


async def run_turn(desk: Desk, pending: PendingTurn, scope: anyio.CancelScope) -> Ending:
    """`scope` is cancelled by the time-out, or by `/stop`, which ends the turn with no further reply."""
    if pending.drop_reason:
        return Ending("stopped", pending.drop_reason)
    place = desk.place
    address = Address.answering(pending.id, pending.message)
    draft = Draft(place, desk.replies, desk.outbox, address)
    try:
        if (agent := place.policy().agent) is None:
            raise HookFailed("this channel has no agent")
        with scope:
            with closing(draft), closing(AgentClaim(agent, scope)) as claim:
                await begin_try(agent, desk, pending, claim)
                await _look_for_blocks(desk, pending)
                await desk.erasure.before_turn()
                if pending.drop_reason:  # while it waited for a place
                    return Ending("stopped", pending.drop_reason)
                text = await _ask(agent, desk, pending, address, draft, claim)
            if not scope.cancel_called:  # an agent can swallow its cancellation
                reply = await draft.finish(text)
        if pending.is_stopped:
            return await _stopped(draft)
        if scope.cancel_called:
            raise HookFailed(f"timed out after {agent.options.timeout:g} s")
    except Exception as error:
        is_foreign = not isinstance(error, ChannelRouterError)
        place.services.log.error(
            "a turn failed: %s", describe(error), exc_info=is_foreign, extra={"trace": pending.id}
        )
        if pending.is_stopped:
            return await _stopped(draft)
        await draft.come_to_rest()
        cause = place.services.redactor.redact(describe(error, quoting=False))
        if isinstance(error, NoAnswer):
            return Ending("failed", cause, await draft.withdraw(_notice_of(error)), error=error)
        return Ending("failed", cause, await desk.replies.notice(_notice_of(error), address), error=error)
    has_replied = reply.text or draft.has_sent
    result: TurnResult = "withheld" if reply.withheld else "replied" if has_replied else "silent"
    reason = reply.withheld or ("" if reply.is_whole else "too many pieces for the channel")
    return Ending(result, reason, reply.sends, reply.steps)


async def _look_for_blocks(desk: Desk, pending: PendingTurn) -> None:
    """A layer learns of a block that was made elsewhere only when it is asked about someone."""
    services, policy, message = desk.place.services, desk.place.policy(), pending.message
    if not policy.admitting or services.clock.now() - message.received_at < STALE_AFTER:
        return
    passage = Passage(message, will_trigger=False, trigger_reason="")
    await check_admission(services, policy, passage, policy.admitting)
    if passage.halt and passage.halt.is_block:
        pending.drop_reason = SENDER_BLOCKED


def _notice_of(error: Exception) -> str:
    if isinstance(error, NoAnswer) and isinstance(error.notice, str) and error.notice.strip():
        return error.notice
    return notices.TOO_LONG if isinstance(error, ReplyTooLong) else notices.AGENT_FAILED


async def _stopped(draft: Draft) -> Ending:
    await draft.come_to_rest()
    await anyio.lowlevel.checkpoint()  # its questions close in tasks of their own
    return Ending("stopped")


async def _ask(
    agent: Agent, desk: Desk, pending: PendingTurn, address: Address, draft: Draft, claim: AgentClaim
) -> str | None:
    typing = anyio.CancelScope() if desk.place.connection.can("send_typing") else None
    if typing:
        desk.place.tasks.start_soon(_keep_typing, desk, address, claim, typing)
    # Made last, since a sender who is blocked while the turn waits must not be in its prompt.
    turn = RunningTurn(pending, desk, address, draft, claim)
    try:
        text = await before_waiting(claim.run_clock, agent.instance.call("respond", {"turn": turn}))
    finally:
        turn.close()
        if typing:
            typing.cancel()
    if not isinstance(text, str | None):
        raise HookFailed(f"returned {type(text).__name__} instead of text or None")
    return text


async def _keep_typing(desk: Desk, address: Address, claim: AgentClaim, scope: anyio.CancelScope) -> None:
    connection = desk.place.connection
    with scope:
        while not scope.cancel_called:
            try:
                if connection.live and not claim.is_paused:
                    await connection.live.call("send_typing", address.arguments(), TYPING_TIMEOUT)
            except Exception as error:
                desk.place.services.log.debug("typing was not shown: %s", describe(error))
            await anyio.sleep(connection.manifest.typing_interval)
