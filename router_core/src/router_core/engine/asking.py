"""One question of a turn: passing it to the gates, posting it whole, and taking its buttons off again."""

from collections.abc import Sequence
from functools import partial

import anyio
import attrs

from channel_sdk import Approver, AttachmentRefused, Choice, TemporaryError
from channel_sdk.hosting import MAX_CHOICES
from router_core import notices
from router_core.chat.events import Question, QuestionEnded, QuestionPosted, SendDone, SendsWithdrawn
from router_core.engine.connection import SEND_TIMEOUT, Connection
from router_core.engine.driver import Driver
from router_core.engine.filters import Recipient
from router_core.engine.replies import NotWhole, Replies
from router_core.engine.services import Services
from router_core.engine.streaming import Draft
from router_core.model.jobs import Address, PendingTurn, Send
from router_core.plugins.errors import describe
from router_core.plugins.registry import Layer

NO_GATE = "no layer of permission_gate can ask"
NO_YES = "nobody said yes"


@attrs.define
class Asking:
    _turn: PendingTurn
    _to: Recipient
    _draft: Draft
    _driver: Driver
    _connection: Connection
    _replies: Replies
    _services: Services
    #: Why the question did not reach its chat, if it did not. The turn's chat is to be told.
    obstacle: str | None = None
    _question: Question = attrs.field(init=False)
    _is_settled: bool = False
    #: Its sends that wait in an outbox.
    _unsent: list[Send] = attrs.Factory(list)
    #: The messages that show its buttons, with the platform's ids.
    _with_buttons: list[tuple[Send, str]] = attrs.Factory(list)

    async def ask(self, gates: Sequence[Layer], text: str, approver: Approver | None) -> str | None:
        """Return why the answer is no, or None once every gate has said yes."""
        driver, to, chat_id = self._driver, self._to, self._to.address.chat_id
        if unfit := [g for g in gates if approver and not g.instance.takes("ask_confirmation", "approver")]:
            reason = f"the gate {unfit[0].name!r} takes no approver, and {approver} is required"
            self._services.log.warning("%s", reason, extra={"trace": self._turn.id})
            return reason
        offered = {"question": text, "message": to.message, "role": to.role, "approver": approver}
        question = self._question = Question(self._turn, frozenset(gate.instance for gate in gates))
        driver.handle(chat_id, question)
        try:
            with anyio.CancelScope() as scope:
                driver.cancellers[question] = scope.cancel
                for gate in gates:
                    own = offered | {"post": partial(self._post, gate)}
                    if not question.is_open or await gate.instance.call("ask_confirmation", own) is not True:
                        break
                else:
                    if question.is_open:
                        return None if gates else NO_GATE
        except Exception:
            self._services.log.exception("a gate failed to ask", extra={"trace": self._turn.id})
            return "a gate failed to ask"
        finally:
            del driver.cancellers[question]
            driver.handle(chat_id, QuestionEnded(question))
            self._settle()
        return self.obstacle or NO_YES

    async def _post(
        self,
        gate: Layer,
        text: str,
        *,
        choices: Sequence[Choice] = (),
        chat_id: str | None = None,
        short: str | None = None,
    ) -> bool:
        if len(choices) > MAX_CHOICES or not all(isinstance(choice, Choice) for choice in choices):
            raise ValueError(f"choices takes up to {MAX_CHOICES} of Choice")
        to = self._to
        if chat_id not in (None, to.address.chat_id):
            origin = self._turn.message.sender_id, to.address.chat_id
            to = Recipient(Address(self._turn.id, str(chat_id), origin=origin), None, to.role, to.labels)
            self._driver.handle(origin[1], QuestionPosted(self._question, to.address.chat_id, gate))
        posting = self._post_whole(text, to, tuple(choices), short)
        return await self._services.workers.run(posting, to_the_end=True)

    async def _post_whole(
        self, text: str, to: Recipient, choices: tuple[Choice, ...], short: str | None
    ) -> bool:
        self.obstacle = None
        try:
            sends = await self._replies.question(text, to, choices, short)
            for send in sends:
                send.watcher = self._after_try
            self._unsent += sends if choices else ()  # without, it may be a notice that is meant to stay
            if to is self._to:
                await self._draft.end_part(*sends)
            else:
                await self._driver.add_sends(sends)
                if self._question.is_open:
                    await self._draft.end_part(
                        *await self._replies.notice(notices.AWAITING_APPROVAL, self._to)
                    )
        except NotWhole as refusal:
            self.obstacle = str(refusal)
        except (TemporaryError, AttachmentRefused):  # the outbox is full
            self.obstacle = notices.QUESTION_UNDELIVERED
        if self._is_settled:
            self._settle()
        return self.obstacle is None

    def _after_try(self, done: SendDone) -> None:
        self._unsent = [
            s for s in self._unsent if not (s.has_failed or (s is done.send and done.result == "sent"))
        ]
        if done.result == "sent" and done.send.choices and done.message_ids:
            self._with_buttons.append((done.send, done.message_ids[-1]))
            if self._is_settled:
                self._settle()
        elif done.result == "permanent" and self._question.is_open:  # or the turn would wait for nothing
            self.obstacle = notices.QUESTION_UNDELIVERED
            self._driver.handle(self._to.address.chat_id, QuestionEnded(self._question))

    def _settle(self) -> None:
        self._is_settled = True
        if self._unsent:  # after an outage it would arrive looking open
            self.obstacle = self.obstacle or notices.QUESTION_UNDELIVERED
            unsent, self._unsent = self._unsent, []
            for chat_id in {send.address.chat_id for send in unsent}:
                self._driver.handle(chat_id, SendsWithdrawn(frozenset(send.id for send in unsent)))
        while self._with_buttons and "remove_choices" in self._connection.hooks:
            self._driver.start(self._remove_buttons(*self._with_buttons.pop()))

    async def _remove_buttons(self, send: Send, message_id: str) -> None:
        piece = send.pieces[-1]
        offered = {"message_id": message_id, "text": piece.text, "plain_text": piece.plain_text}
        try:
            if channel := self._connection.live:
                await channel.call("remove_choices", send.address.arguments() | offered, SEND_TIMEOUT)
        except Exception as error:
            self._services.log.warning(
                "the buttons of a closed question were not removed: %s", describe(error)
            )
