"""The effects that answer without a turn: chat commands, and notices."""

from collections.abc import Sequence
from contextlib import nullcontext

import attrs

from channel_sdk import ChannelMessage, ChatCommand, UsageError
from router_core import notices
from router_core.chat.events import Answered, Notice, NoticeComposed, Screening
from router_core.engine.driver import Driver
from router_core.engine.filters import Recipient
from router_core.engine.replies import Replies
from router_core.engine.services import Current
from router_core.model.jobs import Send
from router_core.plugins.errors import Log

COMMAND_TIMEOUT = 10.0


@attrs.frozen
class Answers:
    _driver: Driver
    _current: Current
    _replies: Replies
    _log: Log

    async def answer(self, screening: Screening) -> None:
        driver, message, has_failed = self._driver, screening.message, False
        text = screening.halt.notice if screening.halt else None
        if is_new := screening.command and screening.command[0].name == "new":
            # The old session is erased before the new one is stored, so that nothing can leave it behind.
            has_failed = not await driver.erasure.try_session(screening.session_id or "")
            text = notices.COMMAND_FAILED if has_failed else notices.NEW_SESSION
        elif screening.command:
            text = await self._run_command(screening.id, message, *screening.command)
            await driver.erasure.catch_up()  # a block is confirmed once it has taken effect
        to = Recipient.of(screening.id, message, screening.role, screening.labels)
        sends = await self._compose(text, to) if text else ()
        async with driver.sessions.ending if is_new else nullcontext():
            driver.handle(message.chat_id, Answered(screening, sends, has_failed))

    async def notify(self, notice: Notice) -> None:
        sends = await self._compose(notice.text, Recipient.of(notice.trace, notice.message))
        self._driver.handle(notice.message.chat_id, NoticeComposed(sends))

    async def _run_command(
        self, trace: str, message: ChannelMessage, command: ChatCommand, arguments: str
    ) -> str | None:
        offered = {"name": (name := command.name), "arguments": arguments, "message": message}
        try:
            owner = self._current.of(message.chat_id).command_owners[name]
            answer = await owner.call("run_chat_command", offered, COMMAND_TIMEOUT)
        except UsageError as error:
            return str(error)
        except Exception:
            self._log.exception("the chat command %r failed", name, extra={"trace": trace})
            return notices.COMMAND_FAILED
        return answer if isinstance(answer, str | None) else notices.COMMAND_FAILED

    async def _compose(self, text: str, to: Recipient) -> Sequence[Send]:
        most = self._current.of(to.address.chat_id).policy.options.max_waiting_per_chat
        if self._driver.chats.count_sends(to.address.chat_id) < most:
            return await self._replies.notice(text, to)
        self._log.warning("a full outbox has no room for a notice", extra={"trace": to.address.trace})
        return ()
