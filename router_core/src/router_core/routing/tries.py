"""Counting a turn's tries. A try is in the store before the agent is asked, or a crash would not count.

A commit just for that would be a large part of a message's cost. So the first try of a turn that can begin at
once is counted ahead, in the commit that goes before it, and taken back if the turn has to wait after all.
"""

from router_core.delivery.jobs import PendingTurn
from router_core.routing.agent_claim import AgentClaim
from router_core.routing.desk import Desk
from router_core.routing.policy import Agent


def count_ahead(desk: Desk, pending: PendingTurn) -> bool:
    """Count the first try of a turn that is about to begin, for the caller to store with its own commit."""
    agent = desk.place.policy().agent
    if pending.tries or pending.drop_reason or agent is None or not _can_begin(agent, desk, pending):
        return False
    pending.tries, pending.is_counted_ahead = 1, True
    return True


async def begin_try(agent: Agent, desk: Desk, pending: PendingTurn, claim: AgentClaim) -> None:
    """Get a place at the agent, with this try on record. A turn that waits has not been tried."""
    if count_ahead(desk, pending):  # spares it holding a place while the disk writes
        await desk.place.journal.commit(update=[pending.job()])
    if pending.is_counted_ahead:
        if _can_begin(agent, desk, pending):
            await claim.take_place()
            return
        pending.tries -= 1
        await desk.place.journal.commit(update=[pending.job()])
    await desk.place.shrunk.until(lambda: desk.outbox.has_room(pending.message.chat_id))
    await claim.take_place()
    pending.tries += 1
    await desk.place.journal.commit(update=[pending.job()])


def _can_begin(agent: Agent, desk: Desk, pending: PendingTurn) -> bool:
    return agent.places.value > 0 and desk.outbox.has_room(pending.message.chat_id)
