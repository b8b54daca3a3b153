"""Agents, policies and routers for the tests of tools."""

from collections import deque

from router_props import code_in

from channel_sdk import Allow, ToolCall, hookimpl
from router_core.testing import Harness

WRITE = ToolCall("files.write", {"path": "/srv/docs/a.md"}, "edit")
READ = ToolCall("files.read", {"path": "/srv/docs/a.md"}, "read")


class Policy:
    """Gives its `answers` in order, and then repeats the last: verdicts, errors or async functions."""

    def __init__(self, *answers):
        self.answers, self.offers = deque(answers or [Allow()]), []

    @property
    def taints(self):
        return [offer["tainted"] for offer in self.offers]

    @hookimpl
    async def review_tool(self, call, message, role, labels, tainted):
        self.offers.append(
            {"call": call, "message": message, "role": role, "labels": labels, "tainted": tainted}
        )
        answer = self.answers.popleft() if len(self.answers) > 1 else self.answers[0]
        if isinstance(answer, Exception):
            raise answer
        return await answer(call) if callable(answer) else answer


class Agreeable:
    @hookimpl
    async def process_reply(self):
        return Allow()

    @hookimpl
    async def ask_confirmation(self):
        return True


def calling(call=WRITE):
    async def agent(turn):
        return "ran" if await turn.authorize(call) else "refused"

    return agent


def with_tools(*script, gate=None, admins=(), **settings):
    chat = Harness(*script or [calling()], **settings)
    chat.router.add_layer("confirm", "confirm", gate)
    chat.router.add_layer("roles", "roles", {"admins": {"test": list(admins)}} if admins else None)
    chat.router.set_permission_gate("confirm")
    chat.router.set_user_permissions("roles")
    return chat


async def question_after(chat, sends=1, **fields):
    """Start a turn, wait for so many sends, and return the one that asks, with its code."""
    count = len(chat.channel.sent)
    await chat.say("@Clawia go", wait=False, **fields)
    sent = (await chat.channel.wait_for_sent(count + sends))[count:]
    [question] = [send for send in sent if " or no " in (send.text or "")]
    return question, code_in(question.text)


def results(chat):
    return [call.result for call in chat.tool_calls]
