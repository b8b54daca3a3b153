"""Step 8: one run of the agent, from its turn to the sends of its reply."""

from collections.abc import Sequence
from contextlib import closing

import anyio
import attrs

from router_core import notices
from router_core.concurrency import HookFailed
from router_core.delivery.jobs import Address, PendingTurn, Send
from router_core.events import Step, TurnResult
from router_core.plugins.instances import describe
from router_core.replying.streaming import Draft, ReplyTooLong
from router_core.routing.attention import Attention
from router_core.routing.policy import Agent
from router_core.routing.turn import Desk, RunningTurn
from router_core.time_limits import before_waiting

TYPING_TIMEOUT = 10.0


@attrs.define
class Ending:
    result: TurnResult
    reason: str = ""
    sends: Sequence[Send] = ()
    steps: Sequence[Step] = ()


async def run_turn(desk: Desk, pending: PendingTurn, scope: anyio.CancelScope) -> Ending:
    """`scope` is cancelled by the time-out, or by `/stop`, which ends the turn with no further reply."""
    place = desk.place
    address = Address.answering(pending.id, pending.message)
    draft = Draft(place, desk.replies, desk.outbox, address)
    try:
        if (agent := place.policy().agent) is None:
            raise HookFailed("this channel has no agent")
        with scope:
            with closing(draft), closing(Attention(agent, scope)) as attention:
                await _begin(agent, desk, pending, attention)
                text = await _ask(agent, desk, pending, address, draft, attention)
            if not scope.cancel_called:  # an agent can swallow its cancellation
                reply = await draft.finish(text)
        if pending.is_stopped:
            return await _stopped(draft)
        if scope.cancel_called:
            raise HookFailed(f"timed out after {agent.options.timeout:g} s")
    except Exception as error:
        is_foreign = not isinstance(error, HookFailed | ReplyTooLong)
        place.services.log.error(
            "a turn failed: %s", describe(error), exc_info=is_foreign, extra={"trace": pending.id}
        )
        if pending.is_stopped:
            return await _stopped(draft)
        await draft.come_to_rest()
        notice = notices.TOO_LONG if isinstance(error, ReplyTooLong) else notices.AGENT_FAILED
        cause = place.services.redactor.redact(describe(error, quoting=False))
        return Ending("failed", cause, await desk.replies.notice(notice, address))
    has_replied = reply.text or draft.has_sent
    result: TurnResult = "withheld" if reply.withheld else "replied" if has_replied else "silent"
    reason = reply.withheld or ("" if reply.is_whole else "too many pieces for the channel")
    return Ending(result, reason, reply.sends, reply.steps)


async def _stopped(draft: Draft) -> Ending:
    await draft.come_to_rest()
    await anyio.lowlevel.checkpoint()  # its questions close in tasks of their own
    return Ending("stopped")


def count_ahead(desk: Desk, pending: PendingTurn) -> bool:
    """Count the first try of a turn that is about to begin, for the caller to store with its own commit."""
    agent = desk.place.policy().agent
    if pending.tries or agent is None or not _can_begin(agent, desk, pending):
        return False
    pending.tries, pending.is_counted_ahead = 1, True
    return True


def _can_begin(agent: Agent, desk: Desk, pending: PendingTurn) -> bool:
    return agent.places.value > 0 and desk.outbox.has_room(pending.message.chat_id)


async def _begin(agent: Agent, desk: Desk, pending: PendingTurn, attention: Attention) -> None:
    """Get a place at the agent, with this try on record. A turn that waits has not been tried."""
    if count_ahead(desk, pending):  # spares it holding a place while the disk writes
        await desk.place.journal.commit(update=[pending.job()])
    if pending.is_counted_ahead:
        if _can_begin(agent, desk, pending):
            await attention.claim()
            return
        pending.tries -= 1
        await desk.place.journal.commit(update=[pending.job()])
    await desk.place.shrunk.until(lambda: desk.outbox.has_room(pending.message.chat_id))
    await attention.claim()
    pending.tries += 1
    await desk.place.journal.commit(update=[pending.job()])


async def _ask(
    agent: Agent, desk: Desk, pending: PendingTurn, address: Address, draft: Draft, attention: Attention
) -> str | None:
    typing = anyio.CancelScope() if desk.place.connection.can("send_typing") else None
    if typing:
        desk.place.tasks.start_soon(_keep_typing, desk, address, attention, typing)
    # Made last, since a sender who is blocked while the turn waits must not be in its prompt.
    turn = RunningTurn(pending, desk, address, draft, attention)
    try:
        text = await before_waiting(attention.run_clock, agent.instance.call("respond", {"turn": turn}))
    finally:
        turn.close()
        if typing:
            typing.cancel()
    if not isinstance(text, str | None):
        raise HookFailed(f"returned {type(text).__name__} instead of text or None")
    return text


async def _keep_typing(desk: Desk, address: Address, attention: Attention, scope: anyio.CancelScope) -> None:
    connection = desk.place.connection
    with scope:
        while not scope.cancel_called:
            try:
                if connection.live and not attention.is_paused:
                    await connection.live.call("send_typing", address.arguments(), TYPING_TIMEOUT)
            except Exception as error:
                desk.place.services.log.debug("typing was not shown: %s", describe(error))
            await anyio.sleep(connection.manifest.typing_interval)
