"""A real router calls every hook, and gives every argument the value that docs/hooks.md promises.

The probes take all arguments of the specification, so a new hook or argument fails here until it is expected.
"""

import inspect
import sys
from collections import defaultdict
from types import SimpleNamespace
from uuid import UUID

import anyio
import attrs
import pytest
from contract import HOOKS, arguments_of

from channel_router.cli import main
from channel_sdk import (
    Action,
    AgentManifest,
    Allow,
    Ask,
    Attachment,
    ChannelManifest,
    ChannelPolicy,
    ChatCommand,
    Choice,
    InboundAttachment,
    InboundMessage,
    LayerManifest,
    Piece,
    ReplyLimits,
    Stop,
    ToolCall,
    Verb,
    WebhookRequest,
    WebhookResponse,
    hookimpl,
)
from channel_sdk.testing import eventually
from router_core import Options, Router, TriggerConfig

UPLOAD = InboundAttachment("in.txt", "text/plain", ref="ref-1")
REQUEST = WebhookRequest("POST", {"x-signature": "s"}, b"{}")
CALL = ToolCall("wall.paint", {"colour": "red"}, "edit")
CHOICES = (Choice("Yes", "sure"),)
LABELS = {"trimmed": "yes"}
IN_THREAD = {"chat_id": "ops", "thread_id": "t1", "is_group": True, "sender_id": "mara"}
IDLE = InboundMessage(id="1", content="disk is full", **IN_THREAD)
ASKING = InboundMessage(
    id="2", content=" help ", mentions_bot=True, attachments=(UPLOAD,), metadata={"token": 7}, **IN_THREAD
)


@attrs.frozen
class Config:
    colour: str


class Starred:
    def render(self, text, max_length, unit):
        return [Piece(f"*{text}*", text)]

    render_literal = render


class Probes:
    """Makes plugins, and keeps the arguments of each call of their hooks."""

    def __init__(self):
        self.calls = defaultdict(list)

    def plugin(self, **results):
        """Each result is a hook's answer, or an async function of its arguments that gives it."""
        return SimpleNamespace(**{name: self._hook(name, result) for name, result in results.items()})

    def _hook(self, name, result):
        def note(*values):
            self.calls[name].append(dict(zip(arguments_of(name), values, strict=True)))
            return result

        async def note_and_answer(*values):
            note(*values)
            return await result(*values) if inspect.iscoroutinefunction(result) else result

        hook = note_and_answer if inspect.iscoroutinefunction(HOOKS[name]) else note
        parameters = list(inspect.signature(HOOKS[name]).parameters.values())[1:]
        hook.__signature__ = inspect.Signature(parameters)
        return hookimpl(hook)


async def converse(probes):
    async def run(emit):
        await emit(IDLE)

    async def handle_webhook(request, emit):
        await emit(ASKING)
        return WebhookResponse(202)

    async def sanitize(message, role, will_trigger, labels, source):
        return Allow(content=message.content.strip(), labels=LABELS)

    async def on_event(event, time, record_text):
        assert len(probes.calls["on_event"]) > 1, "the first event is missed"

    async def ask_confirmation(question, message, role, post, approver):
        if approver:
            return True
        await probes.calls["run"][0]["emit"](InboundMessage(id="5", content="sure", **IN_THREAD))
        await eventually(lambda: probes.calls["is_answer"], "the answer")
        return await post(question, choices=CHOICES)

    async def admit(message, channel, will_trigger):
        return Stop("a spammer", is_block=True) if message.sender_id == "eve" else Allow()

    async def respond(turn):
        await turn.stream("one")
        await eventually(lambda: probes.calls["send_message"] and probes.calls["send_typing"], "the stream")
        await turn.stream(" two")
        await eventually(lambda: probes.calls["edit_message"], "an edit")
        assert await turn.confirm("Sure?")
        await eventually(lambda: probes.calls["remove_choices"], "the buttons to go")
        assert await turn.authorize(CALL)
        assert await turn.screen(" painted ") == "painted"
        upload = await turn.read_attachment(UPLOAD)
        await turn.send_attachment(Attachment("out.txt", "text/plain", upload.data))

    channel = probes.plugin(
        manifest=ChannelManifest(1, markup=Starred(), edit_interval=0),
        run=run,
        handle_webhook=handle_webhook,
        send_message="m1",
        send_messages=["m2"],
        send_attachment="m3",
        edit_message=None,
        remove_choices=None,
        send_typing=None,
        reply_limits=ReplyLimits(100),
        fetch_attachment=b"bytes",
        fetch_message=None,
    )
    layer = probes.plugin(
        **dict.fromkeys(
            ["check_rate", "review", "process_reply", "filter_response", "filter_partial", "filter_file"],
            Allow(),
        ),
        admit=admit,
        is_answer=False,
        review_tool=Ask("admin"),
        describe_tool="asks an admin",
        sanitize=sanitize,
        check_permission=Allow(role="admin"),
        ask_confirmation=ask_confirmation,
        describe_chat_commands=[ChatCommand("paint", "paint it")],
        run_chat_command=None,
    )
    router = Router(options=Options(max_download_bytes=99))
    router.add_channel("team", channel, plugin_type="probe")
    router.set_trigger_config("team", TriggerConfig(mode="mention"))
    router.set_agent(
        probes.plugin(
            manifest=AgentManifest(1),
            respond=respond,
            list_tools={CALL.name: CALL.kind},
            forget_session=None,
            forget_senders=None,
        )
    )
    router.add_layer("probe", layer)
    for stage in ("rate_limiter", "sanitizer", "prompt_guardian", "user_permissions", "permission_gate"):
        getattr(router, f"set_{stage}")("probe")
    router.set_output_filter("probe")
    router.set_file_filter("probe")
    router.set_tool_policy("probe")
    router.add_observer("probe", probes.plugin(on_event=on_event, on_missed=None))
    assert not any((await router.try_connections()).values())
    assert [(tool.name, tool.policy) for tool in router.tools] == [(CALL.name, "probe: asks an admin")]
    async with router:
        await eventually(lambda: probes.calls["process_reply"], "the idle talk")
        assert (await router.handle_webhook("team", REQUEST)).status == 202
        await router.wait_idle()
        await probes.calls["run"][0]["emit"](InboundMessage(id="3", content="/paint it red", **IN_THREAD))
        await probes.calls["run"][0]["emit"](InboundMessage(id="4", content="/new", **IN_THREAD))
        await probes.calls["run"][0]["emit"](InboundMessage(chat_id="dm", sender_id="eve", content="buy"))
        await eventually(lambda: probes.calls["forget_senders"], "the erasure")
        await router.wait_idle()


def operate(probes, folder):
    """An installed layer has a module, and meets the command."""
    module = probes.plugin(
        manifest=LayerManifest(1, Config),
        create=probes.plugin(
            start=None,
            stop=None,
            check_rate=Allow(),
            run_verb="painted",
            describe_stored_channels={"old": "1 colour"},
            forget_channel=None,
            forget=None,
        ),
        audit_setup=None,
        describe_verbs=[Verb("paint", "Paint", [Action("wall", "a wall", ["room"])])],
    )
    (installed := folder / "probe-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: probe\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[channel_sdk.layers]\nprobe = probe_layer\n")
    (config := folder / "router.toml").write_text(
        """
        agents.main.use = "echo"
        channels.team = { use = "console", trigger.allow_from = ["mara"] }
        security.rate_limiter = ["painter"]
        layers.painter = { use = "probe", colour = "red" }
        """
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setitem(sys.modules, "probe_layer", module)
        # The command sets up logging for its process, which here is everyone's.
        patch.setattr("channel_router.cli.opening.log_to_stderr", lambda *_, **__: None)
        assert main(["check", str(config)]) == 0
        assert main(["paint", str(config), "wall", "hall"]) == 0
        assert main(["leftovers", str(config), "drop", "old"]) == 0
        assert main(["forget", str(config), "team", "--sender", "eve"]) == 0


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    probes = Probes()
    anyio.run(converse, probes)
    operate(probes, tmp_path_factory.mktemp("probe"))
    return probes.calls


def saying(content):
    return lambda message: (message.content, message.channel_id) == (content, "team")


def answered(message):
    return (message.id, message.content, message.attachments, message.metadata) == ("2", "", (), {"token": 7})


CHAT = {"chat_id": "ops", "thread_id": "t1"}
SEND = CHAT | {"reply_to": answered, "idempotency_key": UUID}
INBOUND = {"message": saying("help"), "role": "user", "will_trigger": True, "labels": LABELS}
SCREENED = INBOUND | {"source": "message"}
FILTERED = {"channel_id": "team", "chat_id": "ops", "is_group": True, "role": "admin", "labels": LABELS}
OUTBOUND = FILTERED | {"reply_to": saying("help"), "kind": "reply"}
#: One call of each hook. An argument is a value, or a test of one.
EXPECTED = {
    "manifest": {},
    "create": {"config": Config("red"), "host": lambda host: host.id == "painter"},
    "audit_setup": {
        "config": Config("red"),
        "channel": ChannelPolicy("team", "console", ("mara",), (), False, {"team"}, is_local=True),
    },
    "describe_verbs": {},
    "describe_chat_commands": {},
    "start": {},
    "stop": {},
    "run_verb": {"verb": "paint", "action": "wall", "arguments": {"room": "hall"}},
    "run_chat_command": {"name": "paint", "arguments": "it red", "message": saying("/paint it red")},
    "forget": {"channel_id": "team", "sender_id": "eve", "chat_id": None},
    "run": {"emit": callable},
    "handle_webhook": {"request": REQUEST, "emit": callable},
    "send_message": SEND | {"text": "*one*", "plain_text": "one", "choices": ()},
    "send_messages": SEND | {"texts": ["*Sure?*"], "choices": CHOICES},
    "remove_choices": CHAT | {"message_id": "m2", "text": "*Sure?*", "plain_text": "Sure?"},
    "send_attachment": SEND | {"attachment": Attachment("out.txt", "text/plain", b"bytes")},
    "edit_message": CHAT | {"message_id": "m1", "text": "*one two*", "plain_text": "one two"},
    "send_typing": CHAT | {"reply_to": answered},
    "reply_limits": {"chat_id": "ops", "reply_to": answered},
    "fetch_attachment": {"attachment": UPLOAD, "message": saying("help"), "max_bytes": 99},
    "fetch_message": {"chat_id": "ops", "message_id": "t1", "message": saying("help")},
    "admit": {
        "message": saying(" help "),
        "channel": ChannelPolicy("team", "probe", channel_ids={"team"}),
        "will_trigger": True,
    },
    "check_rate": {
        "message": saying("disk is full"),
        "role": "user",
        "will_trigger": False,
        "purpose": "talk",
        "labels": {},
    },
    "is_answer": {"message": saying("sure")},
    "sanitize": SCREENED | {"message": saying(" help "), "labels": {}},
    "review": SCREENED | {"context": lambda context: [message.id for message in context] == ["1"]},
    "check_permission": SCREENED,
    "process_reply": INBOUND | {"role": "admin", "message": saying(" help "), "sanitized": "help"},
    "ask_confirmation": {
        "question": lambda question: question.startswith("Allow wall.paint (edit)?"),
        "message": saying("help"),
        "role": "admin",
        "post": callable,
        "approver": "admin",
    },
    "review_tool": {
        "call": CALL,
        "message": saying("help"),
        "role": "admin",
        "labels": LABELS,
        "tainted": True,
    },
    "describe_tool": {"name": "wall.paint", "kind": "edit"},
    "list_tools": {},
    "filter_response": OUTBOUND | {"text": "one two"},
    "filter_partial": OUTBOUND | {"text": "one"},
    "filter_file": FILTERED
    | {
        "attachment": Attachment("in.txt", "text/plain", b"bytes"),
        "direction": "in",
        "message": saying("help"),
    },
    "on_event": {
        "event": lambda event: event.reason == "mentions the bot",
        "time": lambda time: time.tzinfo,
        "record_text": False,
    },
    "on_missed": {"count": 1},
    "describe_stored_channels": {},
    "forget_channel": {"channel_id": "old"},
    "respond": {"turn": lambda turn: (turn.message.id, turn.role) == ("2", "admin")},
    "forget_session": {"session_id": lambda session_id: len(session_id) == 32},
    "forget_senders": {"channel_id": "team", "sender_ids": {"eve"}},
}


@pytest.mark.parametrize("hook", HOOKS)
def test_a_hook_is_called_with_every_argument(hook, calls):
    expected = EXPECTED[hook]
    assert set(expected) == set(arguments_of(hook))
    assert any(
        all(
            wanted(call[name]) if callable(wanted) else call[name] == wanted
            for name, wanted in expected.items()
        )
        for call in calls[hook]
    ), calls[hook]


def test_a_confirmation_is_put_as_it_is_and_names_no_approver(calls):
    assert ("Sure?", None) in [(call["question"], call["approver"]) for call in calls["ask_confirmation"]]


@pytest.mark.parametrize("hook", ["sanitize", "review"])
def test_a_tools_result_is_screened_as_one(hook, calls):
    assert [call["message"].content.strip() for call in calls[hook] if call["source"] == "tool"] == [
        "painted"
    ]
