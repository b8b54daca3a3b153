"""The operator's `send` and `ask`: messages that are posted to a channel, and pass no inbound stage."""

import attrs

from channel_sdk import (
    Attachment,
    AttachmentRefused,
    AttachmentsUnsupported,
    Decision,
    InboundMessage,
    Outcome,
    UsageError,
)
from router_core.chat.events import Answered, Halt, Screening
from router_core.engine.connection import Connection
from router_core.engine.driver import MAX_FILE_BYTES, Driver
from router_core.engine.filters import Recipient
from router_core.engine.replies import Replies, Reply
from router_core.engine.services import Services
from router_core.engine.writer import Writer
from router_core.model.jobs import Address, Arrival, Send
from router_core.model.messages import new_id
from router_core.model.plan import Plan, router_space, store_name, stored_value
from router_core.plugins.errors import Log, describe
from router_core.plugins.storage import Space
from router_core.rules.messages import key_in, stamp

SENDER_ID = "operator"
#: A channel's waiting jobs from which no more are taken, as when no router has run for long.
MAX_WAITING = 100_000
#: Seconds for which a key finds its first message. A store knows the key itself for at least as long.
KEY_LIFETIME = 8 * 86_400


@attrs.frozen
class Request:
    channel_id: str
    chat_id: str
    thread_id: str | None
    text: str
    #: True for `send`, and False for `ask`.
    is_post: bool
    file: Attachment | None = None
    key: str | None = None


async def queue_request(services: Services, request: Request, *, may_prune: bool = True) -> tuple[str, bool]:
    """Return its id and True, or for a repeat the first one's id and False."""
    store, channel_id, now = services.store, request.channel_id, services.clock.now()
    counts = (await store.call("read_summary", {})).jobs.get(store_name(channel_id), {})
    if (waiting := sum(counts.values()) - counts.get("failed", 0)) >= MAX_WAITING:
        raise UsageError(f"channel {channel_id!r} is full: {waiting:,} jobs wait for a router")
    if request.file:
        jobs = await store.call("read_jobs", {"channel_id": store_name(channel_id)})
        sizes = [job.body["file"][2] for job in jobs if job.kind == "message" and "file" in job.body]
        if sum(sizes) + len(request.file.data) > MAX_FILE_BYTES:
            raise UsageError(
                f"channel {channel_id!r} is full: {sum(sizes):,} bytes of files wait for a router"
            )
    # Whether the chat is a group is not known, and a group gets the stricter treatment.
    given = InboundMessage(
        request.chat_id, SENDER_ID, request.text, thread_id=request.thread_id, is_group=True
    )
    message = attrs.evolve(stamp(given, channel_id, "", now), is_from_operator=True)
    arrival, plan = Arrival(new_id(), message, is_post=request.is_post, file=request.file), Plan()
    plan.add.append(arrival.job())
    space, writer = router_space(channel_id), Writer(services, channel_id)
    if request.key is not None:
        plan.once = key_in(channel_id, request.chat_id, (request.thread_id, request.is_post, request.key))
        plan.values.append(
            stored_value(space, f"key/{plan.once.hex()}", arrival.id, store.now(), KEY_LIFETIME)
        )
    await writer.commit(plan, may_wait=False)
    if not (plan.once and plan.is_duplicate):
        return arrival.id, True
    first_id = await Space(store, space).get(f"key/{plan.once.hex()}")
    if first_id is None and may_prune:  # the key has expired, and no router has run since
        await store.call("prune", {"now": store.now()})
        return await queue_request(services, request, may_prune=False)
    repeat = Decision(arrival.id, message, Outcome.DUPLICATE, "its key has been used in this chat")
    (noted := Plan()).entries.append((repeat, {}))
    await writer.commit(noted, may_wait=False)
    return first_id or arrival.id, False


@attrs.frozen
class Operator:
    """The effect `screen` for those messages."""

    _driver: Driver
    _connection: Connection
    _replies: Replies
    _log: Log

    async def screen(self, arrival: Arrival) -> None:
        driver, message = self._driver, attrs.evolve(arrival.message, channel_type=self._connection.spec.type)
        screening = Screening(arrival.id, message, not arrival.is_post, "the operator asks", [])
        if arrival.is_post:
            driver.handle(message.chat_id, Answered(screening, await self._compose(arrival, screening)))
        else:
            screening.session_id, screening.is_sanitized = await driver.sessions.current(message), True
            driver.handle(message.chat_id, screening)

    async def _compose(self, arrival: Arrival, screening: Screening) -> list[Send]:
        """Return the sends of the text and the file, or none if either is refused. Set the outcome."""
        to = Recipient(Address.answering(arrival.id, screening.message))
        try:
            reply = await self._replies.text(screening.message.content, to)
        except Exception as error:  # a plugin's markup, which must not restart all the channel's work
            self._log.exception("a send could not be rendered", extra={"trace": arrival.id})
            reason = f"it could not be rendered: {describe(error, quoting=False)}"
            reply = Reply(withheld=self._log.clean(reason))
        sends, refusal = list(reply.sends), reply.withheld
        if arrival.file and not refusal:
            try:
                sends += await self._replies.file(arrival.file, to)
                self._driver.check_room_for_files(sends)
            except (AttachmentRefused, AttachmentsUnsupported) as error:
                refusal = str(error)
        screening.steps += [*reply.steps, *to.file_steps]
        if refusal or not sends:
            last = next((step for step in reversed(screening.steps) if step.enforced), None)
            layer = last.layer if last and last.result in ("stopped", "failed") else None
            outcome = Outcome.LAYER_FAILED if last and last.result == "failed" else Outcome.REJECTED
            screening.halt = Halt(outcome, refusal or "nothing is left without its hidden tags", layer)
            return []
        for send in sends:
            send.reply_id = sends[0].reply_id
        note = "" if reply.is_whole else ", in more pieces than the channel takes"
        screening.halt = Halt(Outcome.POSTED, f"the operator sends it{note}")
        return sends
