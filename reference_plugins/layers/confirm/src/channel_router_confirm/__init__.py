"""Asks in the chat before an agent acts, and takes `yes CODE` or `no CODE` from the approver."""

__version__ = "0.2.0"

from collections.abc import Awaitable, Callable
from typing import Literal

import anyio
import attrs
import regex
from attrs.validators import gt, le

from channel_router_confirm._answers import Answer, new_code, read_answer
from channel_sdk import Allow, BoundedDict, ChannelMessage, Host, LayerManifest, Role, Stop, Verdict, hookimpl

#: Questions that may wait at once. More than a chat's share cannot be kept apart by those who answer them.
MAX_PENDING = 10_000
MAX_PENDING_IN_CHAT = 20
#: Characters in a question: room for a long command or a short diff, and still read before it is approved.
MAX_QUESTION_LENGTH = 10_000
#: Notices a minute for one sender's wrong codes in idle talk, whose own rate limit is generous.
MAX_NOTICES = 10

NO_SUCH_CODE = "No open question here has that code, so that answer did nothing."
NOT_THE_APPROVER = "That question is not yours to answer, so it is still open."
NOT_JUST_THE_CODE = "That question is still open. Answer with only yes or no, and its code."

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
    #: The latest codes, open or not, by channel and chat.
    _recent: BoundedDict[tuple[str, str], tuple[str, ...]] = attrs.field(
        factory=lambda: BoundedDict(MAX_PENDING), init=False, repr=False
    )
    #: The minute and the number of notices in it, by channel and sender.
    _notices: BoundedDict[tuple[str, str], tuple[float, int]] = attrs.field(
        factory=lambda: BoundedDict(MAX_PENDING), init=False, repr=False
    )

    @hookimpl
    async def ask_confirmation(
        self, question: str, message: ChannelMessage, post: Callable[[str], Awaitable[bool]]
    ) -> bool:
        if obstacle := self._obstacle(question, message):
            self._host.logger.warning("a confirmation was refused without asking: %s", obstacle)
            return False
        code = new_code()
        while (key := (message.channel_id, message.chat_id, code)) in self._pending:
            code = new_code()
        # Before it is posted, since the answer may come before `post` returns.
        pending = self._pending[key] = Question(message.sender_id)
        self._recent[key[:2]] = (*self._recent.get(key[:2], ()), code)[-MAX_PENDING_IN_CHAT:]
        try:
            with anyio.move_on_after(self._config.expires_after):
                if await post(f"{_make_visible(question)}\n{self._how_to_answer(code)}"):
                    await pending.answered.wait()
                    return pending.approved
            return False
        finally:
            del self._pending[key]

    @hookimpl
    async def is_answer(self, message: ChannelMessage) -> bool:
        answer = read_answer(message)
        return bool(answer and answer.is_whole and self._open_question(message, answer.code))

    @hookimpl
    async def process_reply(self, message: ChannelMessage, role: Role, will_trigger: bool = False) -> Verdict:
        """An answer that fails must not start a turn, where a model may say that it has acted."""
        if (answer := read_answer(message)) is None:
            return Allow()
        if pending := self._open_question(message, answer.code):
            return self._take(answer, pending, message, role, will_trigger)
        chat = message.channel_id, message.chat_id
        recent = self._recent.get(chat, ())
        if not answer.is_whole and not will_trigger:
            return Allow()
        if not will_trigger and any(key[2] == answer.code and key[:2] != chat for key in self._pending):
            return Allow(warnings=["answered a confirmation of another chat"])
        if not answer.is_meant_as_code(
            recent, is_asked=any((*chat, code) in self._pending for code in recent)
        ):
            return Allow()
        is_told = will_trigger or self._spend_notice(message)
        return Stop("answered with a code that is wrong or old", reply=NO_SUCH_CODE if is_told else None)

    @hookimpl
    async def stop(self) -> None:
        for pending in self._pending.values():
            pending.answered.set()

    def _open_question(self, message: ChannelMessage, code: str) -> Question | None:
        pending = self._pending.get((message.channel_id, message.chat_id, code))
        return pending if pending and not pending.answered.is_set() else None

    def _take(
        self, answer: Answer, pending: Question, message: ChannelMessage, role: Role, will_trigger: bool
    ) -> Verdict:
        if not self._may_answer(pending, message.sender_id, role):
            reason, notice = "answered a confirmation without being its approver", NOT_THE_APPROVER
        elif not answer.is_whole:
            reason, notice = "added words to the answer to a confirmation", NOT_JUST_THE_CODE
        else:
            pending.approved = answer.is_yes
            pending.answered.set()
            return Stop("approved a confirmation" if pending.approved else "declined a confirmation")
        # People in a group may talk about a question without the bot breaking in.
        return Stop(reason, reply=notice) if will_trigger else Allow(warnings=[reason])

    def _spend_notice(self, message: ChannelMessage) -> bool:
        key, minute = (message.channel_id, message.sender_id), self._host.now().timestamp() // 60
        counted, count = self._notices.get(key, (minute, 0))
        self._notices[key] = minute, (count := count + 1 if counted == minute else 1)
        return count <= MAX_NOTICES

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


def _make_visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: f"[U+{ord(found[0]):04X}]", text)
