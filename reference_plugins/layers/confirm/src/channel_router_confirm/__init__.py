"""Asks in the chat before an agent acts, and takes `yes CODE` or `no CODE` from the approver."""

__version__ = "0.2.0"

from collections import Counter
from collections.abc import Mapping

import anyio
import attrs
from attrs.validators import gt, le

from channel_router_confirm._answers import Answer, new_code, read_answer
from channel_router_confirm._wording import word
from channel_sdk import (
    Allow,
    Approver,
    Audit,
    BoundedDict,
    ChannelMessage,
    ChannelPolicy,
    Choice,
    Host,
    LayerManifest,
    Post,
    Role,
    Stop,
    Verdict,
    hookimpl,
    strictest,
)

#: Questions that may wait at once. More than a chat's share cannot be kept apart by those who answer them.
MAX_PENDING = 10_000
MAX_PENDING_IN_CHAT = 20
#: Characters in a question, which goes as a file if it is long.
MAX_QUESTION_LENGTH = 1_000_000
#: Notices a minute for one sender's wrong codes in background messages, whose own rate limit is generous.
MAX_NOTICES = 10

NO_SUCH_CODE = "No open question here has that code, so that answer did nothing."
NOT_THE_APPROVER = "That question is not yours to answer, so it is still open."
NOT_JUST_THE_CODE = "That question is still open. Answer with only yes or no, and its code."
TOO_LONG = "I could not ask for approval, so the answer is no: the question is too long to show whole."


@attrs.frozen
class Config:
    approver: Approver | None = None
    expires_after: float = attrs.field(default=300, validator=[gt(0), le(86_400)])
    ask_in: Mapping[str, str] = attrs.field(factory=dict)

    @ask_in.validator
    def _check_chats(self, _: object, chats: Mapping[str, str]) -> None:
        for channel_id, chat_id in chats.items():
            if not chat_id.strip():
                raise ValueError(f"ask_in has no chat's id for {channel_id!r}")


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config, host: Host) -> "Gate":
    return Gate(config, host)


@hookimpl
def audit_setup(config: Config, channel: ChannelPolicy) -> Audit:
    # After a misspelt channel, askers would approve their own calls.
    unknown = config.ask_in.keys() - {channel.id, *channel.channel_ids}
    errors = [f"ask_in names {name!r}, which is no channel" for name in sorted(unknown)]
    chat_id, listed = config.ask_in.get(channel.id), channel.allow_chats
    is_ignored = chat_id and listed and channel.chat_id is None and not {"*", chat_id} & set(listed)
    warning = f"ask_in names {chat_id!r}, which is not in allow_chats, so if it is a group, no answer counts"
    return Audit(errors, [warning] if is_ignored else [])


@attrs.define
class Question:
    sender_id: str
    approver: Approver
    #: Whether it is posted in the chat that `ask_in` names.
    is_for_approvers: bool
    answered: anyio.Event = attrs.field(factory=anyio.Event)
    approved: bool = False

    def may_answer(self, sender_id: str, role: Role) -> bool:
        if self.approver == "admin":
            return role is Role.ADMIN
        if self.is_for_approvers:
            return sender_id != self.sender_id and role is not Role.BLOCKED
        return sender_id == self.sender_id if self.approver == "sender" else role is not Role.BLOCKED

    def how_to_answer(self, code: str) -> str:
        opening = "Someone other than the asker must reply" if self.is_for_approvers else "Reply"
        opening = "An admin must reply" if self.approver == "admin" else opening
        return f"{opening} with: yes {code} or no {code}"


@attrs.define
class Gate:
    _config: Config
    _host: Host
    #: By channel, chat and code.
    _pending: dict[tuple[str, str, str], Question] = attrs.field(factory=dict, init=False, repr=False)
    #: How many of them each chat's turns have asked.
    _asked_by: Counter[tuple[str, str]] = attrs.field(factory=Counter, init=False, repr=False)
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
        self, question: str, message: ChannelMessage, post: Post, approver: Approver | None = None
    ) -> bool:
        origin, own = (message.channel_id, message.chat_id), self._config.approver
        room = self._config.ask_in.get(message.channel_id)
        required = strictest(*filter(None, (own, approver))) or "sender"
        pending = Question(message.sender_id, required, is_for_approvers=room is not None)
        if obstacle := self._obstacle(question, message, pending):
            self._host.logger.warning("a confirmation was refused without asking: %s", obstacle)
            if len(question) > MAX_QUESTION_LENGTH:
                await post(TOO_LONG)
            return False
        chat, code = (message.channel_id, room or message.chat_id), new_code()
        while (key := (*chat, code)) in self._pending:
            code = new_code()
        text, short = word(question, pending.how_to_answer(code), message if room else None)
        choices = Choice("Yes", f"yes {code}"), Choice("No", f"no {code}")
        # Before it is posted, since the answer may come before `post` returns.
        self._pending[key] = pending
        self._asked_by[origin] += 1
        self._recent[chat] = (*self._recent.get(chat, ()), code)[-MAX_PENDING_IN_CHAT:]
        try:
            with anyio.move_on_after(self._config.expires_after):
                if await post(text, choices=choices, chat_id=room, short=short):
                    await pending.answered.wait()
                    return pending.approved
            return False
        finally:
            del self._pending[key]
            self._asked_by[origin] -= 1
            if not self._asked_by[origin]:
                del self._asked_by[origin]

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
        if not pending.may_answer(message.sender_id, Role(role)):
            reason, notice = "answered a confirmation without being its approver", NOT_THE_APPROVER
        elif not answer.is_whole:
            reason, notice = "added words to the answer to a confirmation", NOT_JUST_THE_CODE
        else:
            pending.approved = answer.is_yes
            pending.answered.set()
            verb = "approved" if pending.approved else "declined"
            # The approvers do not see the turn go on.
            receipt = f"{answer.code} is {verb}." if pending.is_for_approvers else None
            return Stop(f"{verb} a confirmation", reply=receipt)
        # People in a group may talk about a question without the bot breaking in. A click is for the bot.
        is_told = will_trigger or (message.mentions_bot and self._spend_notice(message))
        return Stop(reason, reply=notice) if is_told else Allow(warnings=[reason])

    def _spend_notice(self, message: ChannelMessage) -> bool:
        key, minute = (message.channel_id, message.sender_id), self._host.now().timestamp() // 60
        counted, count = self._notices.get(key, (minute, 0))
        self._notices[key] = minute, (count := count + 1 if counted == minute else 1)
        return count <= MAX_NOTICES

    def _obstacle(self, question: str, message: ChannelMessage, pending: Question) -> str | None:
        if not question.strip():
            return "the question is empty"
        if len(question) > MAX_QUESTION_LENGTH:
            return f"the question is longer than {MAX_QUESTION_LENGTH:,} characters"
        is_for_sender = pending.approver == "sender" and not pending.is_for_approvers
        if is_for_sender and (message.is_bot or message.is_from_me):
            return "a bot triggered the turn, and bots cannot answer"
        in_chat = self._asked_by[message.channel_id, message.chat_id]
        if in_chat >= MAX_PENDING_IN_CHAT or len(self._pending) >= MAX_PENDING:
            return "too many questions are waiting"
        return None
