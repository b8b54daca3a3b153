"""Asks in the chat before an agent acts, and takes `yes CODE` or `no CODE` from the approver."""

__version__ = "0.2.0"

import secrets
from collections.abc import Awaitable, Callable
from typing import Literal

import anyio
import attrs
import regex
from attrs.validators import gt, le

from channel_sdk import Allow, ChannelMessage, Host, LayerManifest, Role, Stop, Verdict, hookimpl

#: Questions that may wait at once. More than a chat's share cannot be kept apart by those who answer them.
MAX_PENDING = 10_000
MAX_PENDING_IN_CHAT = 20
#: Characters in a question: room for a long command or a short diff, and still read before it is approved.
MAX_QUESTION_LENGTH = 10_000

_ANSWER = regex.compile(r"(yes|no)\s+([a-z0-9]+)", regex.IGNORECASE | regex.ASCII)
_UNSEEN = regex.compile(
    r"(?![ \n]|(?<=\p{Extended_Pictographic})\uFE0F)"  # that selector only gives an emoji its colour
    r"[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\N{BRAILLE PATTERN BLANK}]"
)


@attrs.frozen
class Config:
    approver: Literal["sender", "user", "admin"] = "sender"
    expires_after: float = attrs.field(default=300, validator=[gt(0), le(86_400)])


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config, host: Host) -> "Gate":
    return Gate(config, host)


@attrs.define
class Question:
    sender_id: str
    answered: anyio.Event = attrs.field(factory=anyio.Event)
    approved: bool = False


@attrs.define
class Gate:
    _config: Config
    _host: Host
    #: By channel, chat and code.
    _pending: dict[tuple[str, str, str], Question] = attrs.field(factory=dict, init=False, repr=False)

    @hookimpl
    async def ask_confirmation(
        self, question: str, message: ChannelMessage, post: Callable[[str], Awaitable[bool]]
    ) -> bool:
        if obstacle := self._obstacle(question, message):
            self._host.logger.warning("a confirmation was refused without asking: %s", obstacle)
            return False
        code = _new_code()
        while (key := (message.channel_id, message.chat_id, code)) in self._pending:
            code = _new_code()
        # Before it is posted, since the answer may come before `post` returns.
        pending = self._pending[key] = Question(message.sender_id)
        try:
            with anyio.move_on_after(self._config.expires_after):
                if await post(f"{_make_visible(question)}\n{self._how_to_answer(code)}"):
                    await pending.answered.wait()
                    return pending.approved
            return False
        finally:
            del self._pending[key]

    @hookimpl
    async def process_reply(self, message: ChannelMessage, role: Role) -> Verdict:
        answer = _ANSWER.fullmatch(message.content.strip())
        if not answer or message.is_bot or message.is_from_me:
            return Allow()
        pending = self._pending.get((message.channel_id, message.chat_id, answer[2].upper()))
        if not pending or pending.answered.is_set():
            return Allow()
        if not self._may_answer(pending, message.sender_id, role):
            return Allow(warnings=["answered a confirmation without being its approver"])
        pending.approved = answer[1].lower() == "yes"
        pending.answered.set()
        return Stop("approved a confirmation" if pending.approved else "declined a confirmation")

    @hookimpl
    async def stop(self) -> None:
        for pending in self._pending.values():
            pending.answered.set()

    def _obstacle(self, question: str, message: ChannelMessage) -> str | None:
        if not question.strip():
            return "the question is empty"
        if len(question) > MAX_QUESTION_LENGTH:
            return f"the question is longer than {MAX_QUESTION_LENGTH:,} characters"
        if self._config.approver == "sender" and (message.is_bot or message.is_from_me):
            return "a bot triggered the turn, and bots cannot answer"
        in_chat = sum(key[:2] == (message.channel_id, message.chat_id) for key in self._pending)
        if in_chat >= MAX_PENDING_IN_CHAT or len(self._pending) >= MAX_PENDING:
            return "too many questions are waiting"
        return None

    def _may_answer(self, pending: Question, sender_id: str, role: Role) -> bool:
        if self._config.approver == "sender":
            return sender_id == pending.sender_id
        return role.rank >= Role(self._config.approver).rank

    def _how_to_answer(self, code: str) -> str:
        opening = "An admin must reply" if self._config.approver == "admin" else "Reply"
        return f"{opening} with: yes {code} or no {code}"


def _new_code() -> str:
    """Letters and digits by turns, so that it is never a word. None of them looks like another."""
    return "".join(secrets.choice("ACDEFHJKMNPRTUVWXY") + secrets.choice("234679") for _ in range(3))


def _make_visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: f"[U+{ord(found[0]):04X}]", text)
