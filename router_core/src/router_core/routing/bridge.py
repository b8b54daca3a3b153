"""Step 8: one run of the agent, from its turn to the sends of its reply."""

from collections.abc import Sequence
from contextlib import closing

import anyio
import attrs

from router_core import notices
from router_core.delivery.jobs import Address, PendingTurn, Send
from router_core.events import Step, TurnResult
from router_core.plugins.instances import HookFailed, describe
from router_core.replying.streaming import Draft, ReplyTooLong
from router_core.routing.attention import Attention
from router_core.routing.policy import Agent
from router_core.routing.turn import Desk, RunningTurn

TYPING_TIMEOUT = 10.0


@attrs.frozen
class Ending:
    result: TurnResult
    reason: str = ""
    sends: Sequence[Send] = ()
    steps: Sequence[Step] = ()


async def run_turn(desk: Desk, pending: PendingTurn, stop: anyio.CancelScope) -> Ending:
    """Cancelling `stop` ends the turn with no further reply."""
    place = desk.place
    address = Address.answering(pending.id, pending.message)
    draft = Draft(place, desk.replies, desk.outbox, address)
    try:
        if (agent := place.policy().agent) is None:
            raise HookFailed("this channel has no agent")
        with stop:
            await place.shrunk.until(lambda: desk.outbox.has_room(address.chat_id))
            text = await _ask(agent, desk, pending, address, draft)
            reply = await draft.finish(text)
        if stop.cancel_called:
            await draft.come_to_rest()
            return Ending("stopped")
    except Exception as error:
        is_foreign = not isinstance(error, HookFailed | ReplyTooLong)
        place.services.log.error(
            "a turn failed: %s", describe(error), exc_info=is_foreign, extra={"trace": pending.id}
        )
        await draft.come_to_rest()
        notice = notices.TOO_LONG if isinstance(error, ReplyTooLong) else notices.AGENT_FAILED
        cause = place.services.redactor.redact(describe(error, quoting=False))
        return Ending("failed", cause, await desk.replies.notice(notice, address))
    has_replied = reply.text or draft.has_sent
    result: TurnResult = "withheld" if reply.withheld else "replied" if has_replied else "silent"
    reason = reply.withheld or ("" if reply.is_whole else "too many pieces for the channel")
    return Ending(result, reason, reply.sends, reply.steps)


async def _ask(agent: Agent, desk: Desk, pending: PendingTurn, address: Address, draft: Draft) -> str | None:
    attention = Attention(agent)
    typing = anyio.CancelScope()
    try:
        await attention.claim()
        pending.tries += 1
        await desk.place.journal.commit(update=[pending.job()])
        if desk.place.connection.can("send_typing"):
            desk.place.tasks.start_soon(_keep_typing, desk, address, attention, typing)
        # Made last, since a sender who is blocked while the turn waits must not be in its prompt.
        with attention.time_limit, closing(RunningTurn(pending, desk, address, draft, attention)) as turn:
            text = await agent.instance.call("respond", {"turn": turn})
    finally:
        attention.end()
        typing.cancel()
        draft.close()
    if attention.time_limit.cancel_called:
        raise HookFailed(f"timed out after {agent.options.timeout:g} s")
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
