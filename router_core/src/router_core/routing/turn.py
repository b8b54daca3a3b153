"""The `Turn` that an agent is given: how it acts in the chat while it works."""

from functools import cached_property

import anyio
import attrs

from channel_sdk import (
    Attachment,
    AttachmentRefused,
    AttachmentsUnsupported,
    ChannelMessage,
    ChannelRouterError,
    InboundAttachment,
    TemporaryError,
)
from channel_sdk.hosting import must_be_awaited
from router_core.concurrency import run_in
from router_core.delivery.jobs import Address, PendingTurn
from router_core.delivery.outbox import FILE_TIMEOUT
from router_core.plugins.instances import describe
from router_core.replying.streaming import Draft
from router_core.routing.agent_claim import AgentClaim
from router_core.routing.desk import Desk
from router_core.routing.pipeline import screen_file
from router_core.routing.prompt import build_prompt

#: Calls of `notify` in one turn, so that an agent in a loop cannot flood the chat.
MAX_NOTICES = 20


class RunningTurn:
    def __init__(
        self, pending: PendingTurn, desk: Desk, address: Address, draft: Draft, claim: AgentClaim
    ) -> None:
        self.id, self.message, self.context = pending.id, pending.message, pending.context
        self.role, self.session_id = pending.role, pending.session_id
        self.internal_tags = draft.tags
        self._pending, self._desk, self._place = pending, desk, desk.place
        self._address, self._draft, self._claim = address, draft, claim
        self._questions: set[anyio.CancelScope] = set()
        self._is_over = False
        self._is_marked = False
        self._notice_count = 0

    def __repr__(self) -> str:
        return f"<Turn {self.id}>"

    @cached_property
    def prompt(self) -> str:
        return build_prompt(self.message, self.context)

    def close(self) -> None:
        self._is_over = True
        for question in self._questions:
            question.cancel()

    async def stream(self, text: str) -> None:
        self._check_running()
        if not isinstance(text, str):
            raise TypeError(f"stream takes text, not {type(text).__name__}")
        self._draft.write(text)
        await anyio.lowlevel.checkpoint()

    async def notify(self, text: str) -> bool:
        self._check_running()
        if not isinstance(text, str):
            raise TypeError(f"notify takes text, not {type(text).__name__}")
        log = self._place.services.log
        self._notice_count += 1
        if self._notice_count > MAX_NOTICES:
            if self._notice_count == MAX_NOTICES + 1:
                log.warning("a turn's notices past %d are not sent", MAX_NOTICES, extra={"trace": self.id})
            await anyio.lowlevel.checkpoint()
            return False
        try:
            return await run_in(self._place.tasks, self._queue_notice, text)
        except TemporaryError as error:
            log.warning("a turn's notice is not sent: %s", error, extra={"trace": self.id})
            return False

    async def mark_side_effect(self) -> None:
        self._check_running()
        if not self._is_marked:
            self._pending.has_side_effect = True
            await self._place.journal.commit(update=[self._pending.job()])
            self._is_marked = True

    async def send_attachment(self, attachment: Attachment) -> None:
        self._check_running()
        await run_in(self._place.tasks, self._queue_file, attachment)

    @must_be_awaited
    async def confirm(self, question: str) -> bool:
        self._check_running()
        scope = anyio.CancelScope()
        self._questions.add(scope)
        try:
            async with self._claim.paused():
                is_approved = await run_in(self._place.tasks, self._ask, question, scope)
        finally:
            scope.cancel()
            self._questions.discard(scope)
        if is_approved:
            await self.mark_side_effect()
        return is_approved

    async def read_attachment(self, attachment: InboundAttachment) -> Attachment:
        self._check_running()
        data = await run_in(self._place.tasks, self._fetch, attachment)
        return Attachment(attachment.filename, attachment.media_type, data)

    async def read_text(self, attachment: InboundAttachment) -> str:
        text = (await self.read_attachment(attachment)).data.decode("utf-8-sig", errors="replace")
        if not text.strip():
            return ""
        message = attrs.evolve(self._owner(attachment), id=None, content=text, attachments=())
        place = self._place
        passage = await run_in(place.tasks, screen_file, place.services, place.policy(), message)
        if halt := passage.halt:
            raise AttachmentRefused(f"its text was stopped ({halt.outcome}): {halt.reason}")
        return passage.message.content

    def _check_running(self) -> None:
        if self._is_over:
            raise ChannelRouterError("this turn has ended")

    async def _queue_notice(self, text: str) -> bool:
        notice = await self._desk.replies.text(text, self._address, literal=True)
        await self._desk.outbox.add(notice.sends)
        return bool(notice.sends) and not notice.withheld

    async def _queue_file(self, attachment: Attachment) -> None:
        await self._draft.end_part(*await self._desk.replies.file(attachment, self._address))

    async def _ask(self, question: str, scope: anyio.CancelScope) -> bool:
        """Every gate that can ask must say yes."""
        layers = self._place.policy().stages["permission_gate"]
        gates = [gate.instance for gate in layers if gate.options.enforce]
        gates = [gate for gate in gates if "ask_confirmation" in gate.hooks]
        if not gates or (waiting := self._desk.questions) is None:
            return False
        offered = {"question": question, "message": self.message, "role": self.role, "post": self._post}
        waiting.add(scope)
        try:
            with scope:
                for gate in gates:
                    if await gate.call("ask_confirmation", offered) is not True:
                        return False
                return not scope.cancel_called
        except Exception:
            self._place.services.log.exception("a gate failed to ask", extra={"trace": self.id})
        finally:
            waiting.discard(scope)
        return False

    async def _post(self, text: str) -> bool:
        return await run_in(self._place.tasks, self._post_whole, text)

    async def _post_whole(self, text: str) -> bool:
        reply = await self._desk.replies.text(text, self._address, literal=True)
        if reply.withheld or not reply.is_whole or reply.text != text.strip():
            return False
        try:
            await self._draft.end_part(*reply.sends)
        except TemporaryError:
            return False
        return True

    def _owner(self, attachment: InboundAttachment) -> ChannelMessage:
        """An agent may fetch only what came with its messages, never a reference of its own making."""
        for message in (self.message, *self.context):
            if attachment in message.attachments:
                return message
        raise AttachmentRefused("that file did not come with this turn's messages")

    async def _fetch(self, attachment: InboundAttachment) -> bytes:
        connection, most = self._place.connection, self._place.policy().options.max_download_bytes
        offered = {"attachment": attachment, "message": self._owner(attachment), "max_bytes": most}
        if not connection.can("fetch_attachment"):
            raise AttachmentsUnsupported(f"channel {connection.recipe.id!r} cannot fetch files")
        too_large = AttachmentRefused(f"the file is larger than {most:,} bytes")
        if (attachment.size or 0) > most:
            raise too_large
        try:
            with anyio.fail_after(FILE_TIMEOUT):
                data = await (await connection.when_live()).call("fetch_attachment", offered)
        except Exception as error:
            raise AttachmentRefused(self._place.journal.clean(describe(error))) from None
        if not isinstance(data, bytes | bytearray):
            raise AttachmentRefused(f"the channel gave {type(data).__name__} instead of bytes")
        if len(data) > most:
            raise too_large
        return bytes(data)
