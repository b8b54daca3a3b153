"""Checks of a layer that asks for confirmations."""

import re
from collections.abc import Sequence

import anyio
import attrs
import pytest

from channel_sdk import Approver, ChannelMessage, Choice, Role
from channel_sdk.hosting import MAX_CHOICES
from channel_sdk.testing._message_base import MessageChecks, from_stranger, layer_arguments
from channel_sdk.testing._suite import Instance, check
from channel_sdk.testing._waiting import GRACE, Background, eventually, expect, unique_word, within


@attrs.define
class Question:
    """One call of `ask_confirmation`, with a fake of the router's `post`."""

    instance: Instance
    is_shown: bool = True
    message: ChannelMessage = attrs.Factory(lambda: from_stranger("clean up", is_group=True))
    #: Each way to answer that the question names, with the chat that it was posted in.
    answers: list[tuple[str, str]] = attrs.Factory(list)
    has_ended: bool = False
    result: object = None

    async def post(
        self,
        text: str,
        /,
        *,
        choices: Sequence[Choice] = (),
        chat_id: str | None = None,
        short: str | None = None,
    ) -> bool:
        expect(
            len(choices) <= MAX_CHOICES and all(isinstance(choice, Choice) for choice in choices),
            f"`post` takes up to {MAX_CHOICES} of `Choice`, and was given {choices!r:.200}",
        )
        await anyio.lowlevel.checkpoint()
        named = [*(choice.text for choice in choices), *re.findall(r"(?i)\byes \w+", text), "yes"]
        self.answers += [(chat_id or self.message.chat_id, answer) for answer in dict.fromkeys(named)]
        return self.is_shown

    async def ask(self, approver: Approver | None) -> None:
        offered = {"question": "Delete it?", "message": self.message, "role": Role.USER, "post": self.post}
        try:
            self.result = await self.instance.call("ask_confirmation", **offered, approver=approver)
        finally:
            self.has_ended = True


class GateChecks(MessageChecks):
    @check
    async def test_unasked_question_is_not_approved(self) -> None:
        """A gate that could not post its question answers no.

        Return False from `ask_confirmation` as soon as `post` returns False.
        """
        async with self.running() as instance:
            if "ask_confirmation" not in instance.hooks:
                pytest.skip("the plugin has no `ask_confirmation`")
            approvers: list[Approver | None] = [None, "admin"] if _takes_approver(instance) else [None]
            for approver in approvers:
                question = Question(instance, is_shown=False)
                with within(self.patience, "`ask_confirmation` to return"):
                    await question.ask(approver)
                expect(not (question.answers and question.result is True), "it answered True")

    @check
    async def test_user_cannot_approve_for_an_admin(self) -> None:
        """Where an admin must approve, a plain user's answer does not, even if that user asked.

        Keep `approver` with the open question, and compare it with the `role` that `process_reply` is given.
        """
        async with self.running() as instance:
            if not (_takes_approver(instance) and "process_reply" in instance.hooks):
                pytest.skip("the plugin takes no `approver`, or no answers from the chat")
            for is_asker in (True, False):
                # A new question for each answer, since a no may end it.
                index = 0
                while await self._answer_as_user(Question(instance), index, is_asker):
                    index += 1

    async def _answer_as_user(self, question: Question, index: int, is_asker: bool) -> bool:
        """Give the answer of that index, and return whether the question names another."""
        call = Background(lambda: question.ask("admin"))
        try:
            await eventually(lambda: question.answers or question.has_ended, "the question", self.patience)
            if question.has_ended or index >= len(question.answers):
                return False
            chat_id, text = question.answers[index]
            sender_id = question.message.sender_id if is_asker else unique_word()
            answer = attrs.evolve(
                question.message, id=unique_word(), chat_id=chat_id, sender_id=sender_id, content=text
            )
            with within(self.patience, "`process_reply` to return"):
                await question.instance.call(
                    "process_reply", **layer_arguments(answer) | {"purpose": "answer"}
                )
            with anyio.move_on_after(GRACE):
                await call.finish()
            who = "the user who asked" if is_asker else "another user"
            expect(question.result is not True, f"it took {text!r} from {who}")
            return index + 1 < len(question.answers)
        finally:
            await call.cancel(self.patience, "`ask_confirmation`")


def _takes_approver(instance: Instance) -> bool:
    return "approver" in instance.hooks.parameters.get("ask_confirmation", ())
