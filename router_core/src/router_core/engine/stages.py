"""The effects that decide a message: its way through the stages, and the commands and notices that follow."""

from collections.abc import MutableMapping, Sequence

import attrs

from channel_sdk import ChannelMessage, ChatCommand, Outcome, Purpose, UsageError
from router_core import notices
from router_core.chat.events import Answered, Halt, Notice, NoticeComposed, Screening
from router_core.clock import Clock
from router_core.engine.driver import Driver
from router_core.engine.filters import Recipient
from router_core.engine.layers import Layers
from router_core.engine.replies import Replies
from router_core.engine.services import Current
from router_core.model.jobs import Arrival, Send
from router_core.plugins.errors import Log
from router_core.plugins.registry import Pipeline
from router_core.rules.commands import as_typed, recognise
from router_core.rules.messages import first_session_id
from router_core.rules.triggers import evaluate, exclusion

COMMAND_TIMEOUT = 10.0


@attrs.frozen
class Stages:
    _driver: Driver
    _current: Current
    _replies: Replies
    #: The senders, each in one chat, whom `admit` last let in.
    _admitted: MutableMapping[tuple[str, str], None]
    _clock: Clock
    _log: Log

    async def screen(self, arrival: Arrival) -> None:
        driver, pipeline, message = self._driver, self._current.pipeline, arrival.message
        screening = Screening(arrival.id, message, *evaluate(pipeline.policy.trigger, message), [])
        layers = Layers(pipeline, self._clock, self._log, message.received_at.timestamp())
        context, screening.session_id = driver.chats.conversation_of(message.chat_id, message.thread_id)
        if reason := exclusion(pipeline.policy.trigger, message):
            screening.halt = Halt(Outcome.NOT_ALLOWED, self._log.clean(reason))
        elif pipeline.admitting:
            await layers.ask(pipeline.admitting, screening)
            self._admitted.pop(key := (message.chat_id, message.sender_id), None)
            if not screening.halt:
                self._admitted[key] = None
        if not screening.halt:
            screening.command = recognise(pipeline.policy, message)
            is_answer = driver.chats.shared.questions and await layers.is_answer(message)
            screening.purpose = "answer" if is_answer else _purpose(screening)
            await layers.ask(pipeline.early, screening)
        screening.is_sanitized = not (screening.halt and pipeline.stages["sanitizer"])
        if screening.message is not message:
            await self._read_again(layers, pipeline, screening)
        erasure, blocks = driver.erasure, driver.erasure.blocks
        await layers.ask(pipeline.late, screening, context)
        if not (screening.session_id or screening.halt) and (screening.will_trigger or screening.command):
            screening.session_id = await read_session(driver, message)
        while not screening.halt and (self._current.pipeline is not pipeline or erasure.blocks != blocks):
            # The sender's standing may have changed since that stage.
            old = pipeline.stages["user_permissions"]
            pipeline, blocks = self._current.pipeline, erasure.blocks
            if (new := pipeline.stages["user_permissions"]) != old or message.sender_id in erasure.erased:
                screening.forget_standing()
                await layers.ask(pipeline.admitting + new, screening, context)
        if screening.halt:
            driver.follow_refusal(message.sender_id, screening.halt)
        else:
            erasure.erased.discard(message.sender_id)
        driver.handle(message.chat_id, screening)

    async def _read_again(self, layers: Layers, pipeline: Pipeline, screening: Screening) -> None:
        """The sanitizer has changed the message, and may have uncovered an answer, a command or a mention."""
        may_be_hidden = (
            screening.typed and screening.purpose != "answer" and self._driver.chats.shared.questions
        )
        if may_be_hidden and await layers.is_answer(screening.message):
            screening.typed = None
        screening.command = _command_after_sanitizing(pipeline, screening)
        # Or one hidden character in a mention would buy a request at the price of idle talk.
        if screening.purpose == "talk" and (purpose := _purpose(screening)) != "talk":
            screening.purpose = purpose
            await layers.ask(pipeline.stages["rate_limiter"], screening)

    async def answer(self, screening: Screening) -> None:
        driver, message, has_failed = self._driver, screening.message, False
        text = screening.halt.notice if screening.halt else None
        if screening.command and screening.command[0].name == "new":
            # The old session is erased before the new one is stored, so that nothing can leave it behind.
            has_failed = not await driver.erasure.try_session(screening.session_id or "")
            text = notices.COMMAND_FAILED if has_failed else notices.NEW_SESSION
        elif screening.command:
            text = await self._run_command(screening.id, message, *screening.command)
            await driver.erasure.catch_up()  # a block is confirmed once it has taken effect
        to = Recipient.of(screening.id, message, screening.role, screening.labels)
        sends = await self._compose(text, to) if text else ()
        driver.handle(message.chat_id, Answered(screening, sends, has_failed))

    async def notify(self, notice: Notice) -> None:
        sends = await self._compose(notice.text, Recipient.of(notice.trace, notice.message))
        self._driver.handle(notice.message.chat_id, NoticeComposed(sends))

    async def _run_command(
        self, trace: str, message: ChannelMessage, command: ChatCommand, arguments: str
    ) -> str | None:
        offered = {"name": (name := command.name), "arguments": arguments, "message": message}
        try:
            owner = self._current.pipeline.command_owners[name]
            answer = await owner.call("run_chat_command", offered, COMMAND_TIMEOUT)
        except UsageError as error:
            return str(error)
        except Exception:
            self._log.exception("the chat command %r failed", name, extra={"trace": trace})
            return notices.COMMAND_FAILED
        return answer if isinstance(answer, str | None) else notices.COMMAND_FAILED

    async def _compose(self, text: str, to: Recipient) -> Sequence[Send]:
        most = self._current.pipeline.policy.options.max_waiting_per_chat
        if self._driver.chats.count_sends(to.address.chat_id) < most:
            return await self._replies.notice(text, to)
        self._log.warning("a full outbox has no room for a notice", extra={"trace": to.address.trace})
        return ()


async def read_session(driver: Driver, message: ChannelMessage) -> str:
    first = first_session_id(message)
    return await driver.writer.read(lambda: driver.values.get(f"session/{first}")) or first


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
