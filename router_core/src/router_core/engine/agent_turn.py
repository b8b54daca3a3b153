"""The `Turn` that an agent is given: how it acts in the chat while it works.

Its methods run in the agent's own tasks. What must not stop halfway runs as a job, `to_the_end`.
"""

from collections.abc import Coroutine, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import anyio
import attrs

from channel_sdk import (
    Approver,
    Attachment,
    AttachmentRefused,
    AttachmentsUnsupported,
    ChannelMessage,
    ChannelRouterError,
    InboundAttachment,
    Source,
    TemporaryError,
    ToolCall,
)
from channel_sdk.hosting import check_usage, must_be_awaited
from router_core import notices
from router_core.chat.events import Screening, SideEffect, TokensSpent
from router_core.engine.asking import NO_YES, Asking
from router_core.engine.connection import FILE_TIMEOUT, Connection
from router_core.engine.driver import Driver
from router_core.engine.filters import FileStopped, Recipient
from router_core.engine.layers import Layers
from router_core.engine.replies import Replies
from router_core.engine.services import Current, Services
from router_core.engine.streaming import Draft
from router_core.engine.tools import Tools
from router_core.model.jobs import PendingTurn
from router_core.model.messages import joined, with_quotes
from router_core.plugins.errors import describe
from router_core.plugins.loops import Signal
from router_core.plugins.registry import Agent
from router_core.plugins.workers import CANCEL_GRACE, Call
from router_core.rules.prompt import build_prompt
from router_core.rules.quotes import with_one_root
from router_core.rules.tool_questions import question_text

T = TypeVar("T")

#: Calls of `notify` in one turn, so that an agent in a loop cannot flood the chat.
MAX_NOTICES = 20
#: Questions of one turn that may end without a yes, for the same reason. No further one is asked.
MAX_REFUSALS = 20
TYPING_TIMEOUT = 10.0
#: Seconds for an agent that has begun to act to halt its tools, and say what they did, before the next turn.
ACTING_GRACE = 15.0


class AgentTurn:
    _is_over = False
    _notices = _questions = _refusals = 0

    def __init__(
        self,
        turn: PendingTurn,
        agent: Agent,
        to: Recipient,
        draft: Draft,
        driver: Driver,
        current: Current,
        connection: Connection,
        replies: Replies,
        services: Services,
    ) -> None:
        self.id, self.message, self.context = turn.id, turn.message, turn.context
        self._parts: Sequence[ChannelMessage] = turn.parts
        if self.message.quoted and (here := driver.chats.conversation(self.message)):
            self._parts = with_one_root(turn.messages, is_read=here.answered_in == turn.session_id)
            self.message = joined(self._parts)
        self.role, self.session_id, self.internal_tags = to.role, turn.session_id, draft.tags
        self._turn, self._to, self._draft, self._driver = turn, to, draft, driver
        self._current, self._connection, self._replies = current, connection, replies
        self._services, self._workers, self._log = services, services.workers, services.log
        self.call, self._changed = Call(agent.options.timeout), Signal()

    def __repr__(self) -> str:
        return f"<Turn {self.id}>"

    @cached_property
    def prompt(self) -> str:
        return build_prompt(self.message, self.context, self._parts)

    @property
    def labels(self) -> Mapping[str, str]:
        return self._to.labels.all

    @cached_property
    def _tools(self) -> Tools:
        parts = self._turn, self._to, self._driver, self._current, self._services
        return Tools(*parts, self._has_ended, self._ask_about, self.notify, self._note_side_effect)

    def stop(self) -> None:
        self.call.end("was stopped", max(self.call.grace, CANCEL_GRACE))

    def close(self) -> None:
        self._is_over = True
        self._draft.close()
        self._changed.notify()

    async def keep_typing(self) -> None:
        address = self._to.address
        offered = address.arguments() | {"reply_to": address.reply_to or self.message}  # an `ask` has none
        while not self._is_over:
            try:
                if (channel := self._connection.live) and not self._questions:
                    await channel.call("send_typing", offered, TYPING_TIMEOUT)
            except Exception as error:
                self._log.debug("typing was not shown: %s", describe(error))
            with anyio.move_on_after(self._connection.manifest.typing_interval):
                await self._changed.until(lambda: self._is_over)

    def report_usage(self, input_tokens: int, output_tokens: int) -> None:
        check_usage(input_tokens, output_tokens)
        if input_tokens or output_tokens:
            spent = TokensSpent(self._turn, input_tokens, output_tokens)
            self._workers.on_loop(self._driver.handle, self.message.chat_id, spent)

    async def stream(self, text: str) -> None:
        self._check("stream", text)
        self._draft.write(text)
        await anyio.lowlevel.checkpoint()

    async def notify(self, text: str) -> bool:
        self._check("notify", text)
        self._notices += 1
        if self._notices > MAX_NOTICES:
            if self._notices == MAX_NOTICES + 1:
                self._log.warning(
                    "a turn's notices past %d are not sent", MAX_NOTICES, extra={"trace": self.id}
                )
            await anyio.lowlevel.checkpoint()
            return False
        try:
            return await self._workers.run(self._queue_notice(text), to_the_end=True)
        except TemporaryError as error:
            self._log.warning("a turn's notice is not sent: %s", error, extra={"trace": self.id})
            return False

    async def mark_side_effect(self) -> None:
        self._check()
        self._note_side_effect()
        await self._commit()

    async def mark_tainted(self) -> None:
        self._check()
        self._tools.taint()
        await self._commit()

    @must_be_awaited
    async def authorize(self, call: ToolCall) -> bool:
        if self._is_over:
            await anyio.lowlevel.checkpoint()  # or a task that keeps trying would hold the event loop
            return False
        return await self._tools.authorize(_checked(call))

    async def report_unasked(self, call: ToolCall) -> None:
        self._check()
        self._tools.note_unasked(_checked(call))
        await self._commit()

    async def screen(self, text: str) -> str | None:
        self._check("screen", text)
        await self.mark_tainted()
        if not text.strip():
            return text
        screening = await self._screen(text, self.message, "tool")
        return None if screening.halt else screening.message.content

    async def send_attachment(self, attachment: Attachment) -> None:
        self._check()
        await self._notifying_on_refusal(self._workers.run(self._queue_file(attachment), to_the_end=True))

    @must_be_awaited
    async def confirm(self, question: str) -> bool:
        self._check()
        if is_approved := await self._ask(question, None) is None:
            await self.mark_side_effect()
        return is_approved

    async def read_attachment(self, attachment: InboundAttachment) -> Attachment:
        self._check()
        connection, most = (
            self._connection,
            self._current.of(self.message.chat_id).policy.options.max_download_bytes,
        )
        offered = {"attachment": attachment, "message": (owner := self._owner(attachment)), "max_bytes": most}
        if "fetch_attachment" not in connection.hooks:
            raise AttachmentsUnsupported(f"channel {connection.spec.id!r} cannot fetch files")
        too_large = AttachmentRefused(f"the file is larger than {most:,} bytes")
        if (attachment.size or 0) > most:
            raise too_large
        try:
            with anyio.fail_after(FILE_TIMEOUT):
                data = await (await connection.when_live()).call("fetch_attachment", offered)
        except Exception as error:
            raise AttachmentRefused(self._log.clean(describe(error))) from None
        if not isinstance(data, bytes | bytearray):
            raise AttachmentRefused(f"the channel gave {type(data).__name__} instead of bytes")
        if len(data) > most:
            raise too_large
        file = attachment.with_data(bytes(data))
        return await self._notifying_on_refusal(self._replies.filters.file(file, "in", self._to, owner))

    async def read_text(self, attachment: InboundAttachment) -> str:
        self._check()
        owner = self._owner(attachment)
        if attachment.transcript:
            data = attachment.transcript.encode(errors="replace")
            file = Attachment(f"{attachment.filename}.txt", "text/plain", data)
            file = await self._notifying_on_refusal(self._replies.filters.file(file, "in", self._to, owner))
        elif (file := await self.read_attachment(attachment)).media_type.startswith("audio/"):
            raise AttachmentRefused("it is a recording, and no layer of file_filter has transcribed it")
        if not (text := file.data.decode("utf-8-sig", errors="replace")).strip():
            return ""
        screening = await self._screen(text, owner, "file")
        if halt := screening.halt:
            raise AttachmentRefused(f"its text was stopped ({halt.outcome}): {halt.reason}")
        return screening.message.content

    async def _screen(self, text: str, owner: ChannelMessage, source: Source) -> Screening:
        message = attrs.evolve(with_quotes(owner, ()), id=None, content=text, attachments=())
        # An agent is about to read this, so no layer may skip it as a background message.
        screening = Screening(
            self.id, message, True, "", [], labels=(before := self._to.labels), source=source
        )
        pipeline = self._current.of(message.chat_id)
        since = message.received_at.timestamp() if source == "file" else self._services.store.now()
        layers = Layers(pipeline, self._services.clock, self._log, since)
        await layers.ask(pipeline.stages["sanitizer"] + pipeline.stages["prompt_guardian"], screening)
        self._to.note(*screening.steps)
        # Only the news, since another text may have been labelled meanwhile.
        self._to.labels = self._to.labels.plus(dict(screening.labels.all.items() - before.all.items()))
        return screening

    def _has_ended(self) -> bool:
        return self._is_over or self.call.failure is not None

    def _note_side_effect(self) -> None:
        self.call.grace = ACTING_GRACE
        if not self._turn.has_side_effect:
            self._driver.handle(self.message.chat_id, SideEffect(self._turn))

    async def _commit(self) -> None:
        await self._driver.writer.commit()
        if self._driver.is_closed:
            raise TemporaryError("the channel has stopped")

    def _check(self, method: str = "", text: object = "") -> None:
        if self._is_over:
            raise ChannelRouterError("this turn has ended")
        if not isinstance(text, str):
            raise TypeError(f"{method} takes text, not {type(text).__name__}")

    async def _notifying_on_refusal(self, filtering: Coroutine[Any, Any, T]) -> T:
        try:
            return await filtering
        except FileStopped as refusal:
            if refusal.notice and not self._is_over:
                await self.notify(refusal.notice)
            raise

    async def _queue_notice(self, text: str) -> bool:
        notice = await self._replies.text(text, self._to, "notice")
        await self._driver.add_sends(notice.sends)
        return bool(notice.sends) and not notice.withheld

    async def _queue_file(self, attachment: Attachment) -> None:
        await self._draft.end_part(*await self._replies.file(attachment, self._to))

    async def _ask_about(self, call: ToolCall, reasons: list[str], approver: Approver | None) -> str | None:
        is_compact = "send_attachment" not in self._connection.hooks
        return await self._ask(question_text(call, reasons, is_compact=is_compact), approver)

    async def _ask(self, text: str, approver: Approver | None) -> str | None:
        """Return why the answer is no. Meanwhile the turn gives up its slot, and its time-out is paused."""
        if self._refusals >= MAX_REFUSALS:
            await anyio.lowlevel.checkpoint()
            return f"{MAX_REFUSALS} questions of this turn have had no yes"
        turn, slots = self._turn, self._turn.slots
        approver = "admin" if self.message.is_from_operator else approver  # nobody in the chat asked for it
        assert slots
        parts = self._draft, self._driver, self._connection, self._replies, self._services
        asking = Asking(turn, self._to, *parts)
        self._questions += 1
        refusal: str | None = NO_YES
        self.call.run_clock(is_paused=True)
        slots.leave(turn)
        self._changed.notify()
        try:
            try:
                refusal = await asking.ask(self._current.of(self.message.chat_id).gates, text, approver)
            finally:
                self._questions -= 1
                self._refusals += refusal is not None
                if not (self._questions or self._is_over):
                    slots.wait(turn, self._changed.notify)
            await self._changed.until(lambda: turn in slots.owners or self._questions or self._is_over)
        finally:
            # An agent that gave up on its question goes on without waiting for its slot, but has a limit.
            self.call.run_clock(is_paused=self._questions > 0)
        if refusal and asking.obstacle and not self._is_over:
            await self.notify(f"{notices.NOT_ASKED}{asking.obstacle}.")
        return refusal

    def _owner(self, attachment: InboundAttachment) -> ChannelMessage:
        """An agent may fetch only what came with its messages, never a reference of its own making."""
        for message in (*(self._parts or [self.message]), *self.context):
            if attachment in message.attachments or any(attachment in q.attachments for q in message.quotes):
                return message
        raise AttachmentRefused("that file did not come with this turn's messages")


def _checked(call: ToolCall) -> ToolCall:
    if not isinstance(call, ToolCall):
        raise TypeError(f"expected a ToolCall, not {type(call).__name__}")
    return call
