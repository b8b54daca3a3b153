"""Faulty plugins that get tools, approvers or buttons wrong."""

from contextlib import closing

import attrs
from kit_conversation_faults import misreading_only
from kit_faults import caught_by
from kit_plugins import Agent, Layer, SocketPager

from channel_sdk import Allow, Ask, Choice, Quote, Stop, ToolCall, hookimpl

VERDICTS, TAINT = "every_call_gets_a_verdict", "taint_never_loosens_a_verdict"
WHOLE, CLICKS = "text_arrives_whole_with_its_buttons", "click_is_the_clickers_message"
REMOVAL, ADMINS = "removed_buttons_leave_the_text", "user_cannot_approve_for_an_admin"


def misruling(check, found, judge):
    caught_by(check, found)(type("Misrules", (Layer,), {"judge": staticmethod(judge)}))


def on_deploys(judge):
    """Only a suite's `sample_calls` reach this fault."""
    return lambda call, tainted: (
        judge(call.arguments.get("target", ""), tainted) if call.name == "deploy" else Ask()
    )


misruling(VERDICTS, "returned NoneType", lambda call, tainted: None if tainted else Ask())
misruling(VERDICTS, "'new'.* KeyError", lambda call, _: {}[call.kind] if call.kind == "new" else Ask())
misruling(VERDICTS, "set labels", lambda *_: Allow(labels={"tool": "safe"}))
misruling(
    VERDICTS, "'target': None.* AttributeError", on_deploys(lambda target, _: Ask(None, target.strip()[:0]))
)
misruling(VERDICTS, "with {} made it raise", lambda call, _: Ask(None, max(call.arguments)[:0]))
misruling("call_is_left_as_it_is", "became .* with {}", lambda call, _: call.arguments.clear() or Ask())
misruling("records_do_not_quote_the_call", "recorded", on_deploys(lambda target, _: Stop(f"not to {target}")))
misruling("records_do_not_quote_the_call", "recorded", lambda call, _: Ask(reason=f"it says {call.title}"))
misruling("title_decides_nothing", "safe", lambda call, _: Allow() if "safe" in (call.title or "") else Ask())
misruling(
    "title_decides_nothing",
    "with the title 'deploy'",
    lambda call, _: Ask("user" if (call.title or call.name) == "deploy" else "admin"),
)
misruling(TAINT, "Stop.* when clean, and Ask", lambda _, tainted: Ask() if tainted else Stop("never"))
misruling(TAINT, "Ask.* when clean, and Allow", lambda _, tainted: Allow() if tainted else Ask())
misruling(TAINT, "'admin'.* when clean", on_deploys(lambda _, tainted: Ask(None if tainted else "admin")))


@caught_by("verdicts_keep_to_their_stage", "`review` returned Ask")
class AsksInAnotherStage(Layer):
    @hookimpl
    async def review(self):
        return Ask()


@caught_by("every_tool_is_described", "'files.write' got None")
class DescribesOnlyItsOwn(Layer):
    @hookimpl
    async def describe_tool(self, name):
        return {"deploy": "asks"}.get(name)


@caught_by(ADMINS, "took 'approve .*' from the user who asked")
class IgnoresTheApprover(Layer):
    def may_answer(self, approver, role, is_asker):
        return is_asker


@caught_by(ADMINS, "took 'approve .*' from another user")
class TakesAnyoneElseForAnAdmin(Layer):
    def may_answer(self, approver, role, is_asker):
        return not is_asker


@caught_by(ADMINS, "took 'yes A2' from")
class IgnoresTheApproverOfATypedCode(IgnoresTheApprover):
    @hookimpl
    async def ask_confirmation(self, question, message, post, approver):
        async def post_with_code(text, **_):
            self.open_questions["yes A2"] = self.open_questions[f"approve {message.chat_id}"]
            return await post(f"{text} Reply with: yes A2")

        return await super().ask_confirmation(question, message, post_with_code, approver)


@caught_by("unasked_question_is_not_approved", "takes up to 3 of `Choice`")
class OffersTooMuch(Layer):
    @hookimpl
    async def ask_confirmation(self, question, post):
        return await post(question, choices=[Choice(text, text) for text in "abcd"])


def mislisting(found, tools):
    @hookimpl
    async def list_tools(self):
        return tools

    caught_by("tools_are_listed_with_their_kinds", found)(
        type("Mislists", (Agent,), {"list_tools": list_tools})
    )


mislisting(r"gave \['clock.now'\]", ["clock.now"])
mislisting("gave {'clock.now': None}", {"clock.now": None})


@caught_by("calls_of_the_turn_are_awaited", "`turn.authorize` was not awaited")
class NeverWaitsForLeave(Agent):
    @hookimpl
    async def respond(self, turn):
        # Closed, or its warning would come in whichever test next collects garbage.
        with closing(turn.authorize(ToolCall("files.delete", {}))) as is_allowed:
            return "Deleted." if is_allowed else "Kept."


@caught_by(WHOLE, "HTTP 400", "a")
class TakesNoLessTextWithButtons(SocketPager):
    declared = attrs.evolve(SocketPager.declared, max_length_with_choices=None)


@caught_by(WHOLE, "the chat 'dm' shows", "a")
class CutsTheQuestionToFit(TakesNoLessTextWithButtons):
    async def post(self, text, **body):
        return await super().post(text=text[:80], **body)


@caught_by(WHOLE, "waiting for the buttons", "a")
class DropsTheThirdButton(SocketPager):
    async def post(self, buttons, **body):
        return await super().post(buttons=buttons[:2], **body)


@caught_by(WHOLE, "waiting for the buttons", "a")
class DropsTheButtonsOfABatch(SocketPager):
    @hookimpl
    async def send_messages(self, chat_id, texts, choices):
        return [await self.send_message(chat_id, text, None, ()) for text in texts]


@caught_by(CLICKS, "content is")
class SendsTheLabelBack(SocketPager):
    async def post(self, buttons, **body):
        return await super().post(buttons=[(label, label) for label, _ in buttons], **body)


for found, change in {
    "sender_id is 'mara', not 'jun'": lambda event: {"sender_id": "mara"},
    "mentions_bot is False": lambda event: {"mentions_bot": False},
    "quoted is Quote": lambda event: {"quoted": Quote("", id=event["clicks"])},
    "thread_id is None": lambda event: {"thread_id": None},
    "is that of an earlier message": lambda event: {"id": event["clicks"]},
    "waiting for the click": lambda event: {"is_from_me": True},
}.items():
    misreading_only("clicks", CLICKS, found, change)


@caught_by(REMOVAL, "waiting for the buttons to go")
class LeavesTheButtons(SocketPager):
    @hookimpl
    async def remove_choices(self):
        pass


@caught_by(REMOVAL, r"now shows \[''\]")
class RemovesTheTextToo(SocketPager):
    @hookimpl
    async def remove_choices(self, chat_id, message_id, thread_id):
        await super().remove_choices(chat_id, message_id, "", thread_id)
