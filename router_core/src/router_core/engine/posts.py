"""`host.post`: an agent's message after its turn has ended."""

import weakref
from collections import deque
from functools import partial

import attrs

from channel_sdk import BoundedDict, ChannelMessage, Outcome, Role, SendEnded, TemporaryError
from channel_sdk.hosting import MAX_POSTS, POST_SECONDS
from router_core.engine.filters import Recipient
from router_core.engine.intake import Intake
from router_core.engine.layers import Layers
from router_core.engine.replies import Replies
from router_core.engine.services import Current, Services
from router_core.engine.sessions import has_had_turn
from router_core.model.jobs import Forget
from router_core.model.labels import NO_LABELS, Labels
from router_core.model.messages import new_id
from router_core.model.plan import Plan, router_space
from router_core.plugins.storage import Space
from router_core.rules.triggers import exclusion

#: For each channel: the chats whose posts are counted. The one that had one longest ago goes first.
MAX_COUNTED = 10_000


@attrs.define
class Origin:
    """What is known of a turn's message, for as long as the agent keeps that."""

    message: "weakref.ref[ChannelMessage] | None"
    trace: str
    role: Role = Role.USER
    labels: Labels = NO_LABELS
    is_forgotten: bool = False


@attrs.define
class Rate:
    times: deque[float] = attrs.Factory(lambda: deque(maxlen=MAX_POSTS))
    is_logged: bool = False


class Posts:
    def __init__(self, current: Current, intake: Intake, replies: Replies, services: Services) -> None:
        self._current, self._intake, self._replies, self._services = current, intake, replies, services
        self._channel_id = current.pipeline.policy.channel.id
        #: By the message's identity, since a message need not be hashable.
        self._origins: dict[int, Origin] = {}
        self._rates: BoundedDict[str, Rate] = BoundedDict(MAX_COUNTED)

    def note_turn(self, message: ChannelMessage, to: Recipient) -> Origin:
        reference = weakref.ref(message, partial(self._origins.pop, key := id(message)))
        origin = self._origins[key] = Origin(reference, to.address.trace, to.role, to.labels)
        return origin

    def forget(self, order: Forget) -> None:
        for origin in list(self._origins.values()):
            if origin.message and (message := origin.message()) and order.covers(message):
                origin.is_forgotten = True

    async def post(self, agent_id: str, reply_to: ChannelMessage, text: str) -> bool:
        origin = self._origins.get(id(reply_to)) or Origin(None, new_id())
        if origin.is_forgotten or not text.strip() or (rate := self._count(reply_to.chat_id)) is None:
            return False
        to = Recipient.of(origin.trace, reply_to, origin.role, origin.labels)
        try:
            if (refusal := await self._refusal(agent_id, origin, reply_to, to)) is None:
                reply = await self._replies.text(text, to)
                if origin.is_forgotten:
                    return False
                await self._intake.queue(reply.sends)
                if (refusal := reply.withheld) is None:
                    return bool(reply.sends)
            ended, plan = SendEnded(origin.trace, self._channel_id, "dropped", refusal), Plan()
            plan.entries.append((ended, {"chat": reply_to.chat_id, "send": new_id()}))
            await self._intake.post(plan)
        except TemporaryError:
            if rate.times:
                rate.times.pop()  # the agent is to try again
            raise
        return False

    def _count(self, chat_id: str) -> Rate | None:
        """Count a post, or return None if the chat has had its share."""
        rate = self._rates[chat_id] = self._rates.get(chat_id) or Rate()
        now = self._services.store.now()
        if len(rate.times) < MAX_POSTS or rate.times[0] <= now - POST_SECONDS:
            rate.times.append(now)
            rate.is_logged = False
            return rate
        if not rate.is_logged:
            rate.is_logged, minutes = True, POST_SECONDS // 60
            warning = "channel %r sends no more than %d posts to a chat in %d minutes"
            self._services.log.warning(warning, self._channel_id, MAX_POSTS, minutes)
        return None

    async def _refusal(
        self, agent_id: str, origin: Origin, message: ChannelMessage, to: Recipient
    ) -> str | None:
        """Also bring the role and the labels of `to` up to date."""
        services, pipeline = self._services, self._current.of(message.chat_id)
        if not pipeline.agent or pipeline.agent.instance.spec.id != agent_id:
            return f"a post of agent {agent_id!r}, which is not this chat's"
        values = Space(services.store, router_space(self._channel_id))
        if not (origin.message or await has_had_turn(values, message)):
            return "a post into a conversation that has had no turn"
        if reason := exclusion(pipeline.policy.trigger, message):
            return services.log.clean(reason)
        layers = Layers(pipeline, services.clock, services.log, None)
        access = await layers.check_access(origin.trace, message, origin.labels.without_permissions())
        if (halt := access.halt) and halt.outcome is Outcome.LAYER_FAILED:
            raise TemporaryError(f"layer {halt.layer!r} could not check its sender: {halt.reason}")
        to.role, to.labels = min(access.role, to.role, key=lambda role: role.rank), access.labels
        return halt.reason if halt else None
