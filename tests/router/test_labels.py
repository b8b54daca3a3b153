"""Labels, and what else the output filters are told of whom a text is for."""

import pytest
from router_props import INBOUND_STAGES, MENTION, ROOM, SECRET, Held, Layer, code_in, with_roles, with_secret

from channel_sdk import Allow, Attachment, Stop, hookimpl
from router_core import Options
from router_core.stores.memory import MemoryStore
from router_core.testing import EditingChannel, Harness

pytestmark = pytest.mark.anyio

PII = {"pii": "email"}


class Reader:
    """Keeps the labels that each stage is offered, and all that the output filter is."""

    def __init__(self):
        self.seen, self.texts, self.partial = {}, [], []

    def _note(self, stage, labels):
        self.seen[stage] = dict(labels)
        return Allow()

    @hookimpl
    async def check_rate(self, labels):
        return self._note("rate_limiter", labels)

    @hookimpl
    async def sanitize(self, labels):
        return self._note("sanitizer", labels)

    @hookimpl
    async def review(self, labels):
        return self._note("prompt_guardian", labels)

    @hookimpl
    async def check_permission(self, labels):
        return self._note("user_permissions", labels)

    @hookimpl
    async def process_reply(self, labels):
        return self._note("permission_gate", labels)

    @hookimpl
    async def filter_response(self, text, kind, reply_to, role, labels):
        self.texts.append((text, kind, reply_to and reply_to.content, role, dict(labels)))
        return self._note("output_filter", labels)

    @hookimpl
    async def filter_partial(self, kind, reply_to, role, labels):
        self.partial.append((kind, reply_to.content, role, dict(labels)))
        return Allow()


@pytest.mark.parametrize("stage", INBOUND_STAGES)
async def test_a_label_reaches_later_layers_the_filter_the_agent_and_the_decision(stage):
    reader, later = Reader(), INBOUND_STAGES[INBOUND_STAGES.index(stage) :]
    stages = dict.fromkeys([*INBOUND_STAGES, "output_filter"], reader) | {
        stage: [Layer(Allow(labels=PII)), reader]
    }
    async with Harness(**stages) as chat:
        decision = await chat.say("hello")
    assert {name for name, labels in reader.seen.items() if labels == PII} == {*later, "output_filter"}
    assert {name for name, labels in reader.seen.items() if labels == {}} == {*INBOUND_STAGES} - {*later}
    assert decision.labels == chat.agent.turns[0].labels == PII
    assert chat.agent.turns[0].prompt == "hello"


async def test_a_label_is_of_one_message():
    async with Harness(sanitizer=Layer(Allow(labels=PII), Allow()), trigger=MENTION) as chat:
        await chat.say("idle talk", **ROOM)
        decision = await chat.say("@Clawia hello", **ROOM)
    assert decision.labels == chat.agent.turns[0].labels == {}
    assert "pii" not in chat.agent.turns[0].prompt


async def test_of_two_labels_with_one_name_the_later_counts():
    first, second = Layer(Allow(labels={"a": "1", "b": "1"})), Layer(Allow(labels={"b": "2"}))
    async with Harness(sanitizer=first, prompt_guardian=second) as chat:
        assert (await chat.say("hello")).labels == {"a": "1", "b": "2"}


async def test_nobody_can_change_labels_in_place():
    async def tamper(turn):
        given["pii"] = "none"
        with pytest.raises(TypeError):
            turn.labels["pii"] = "none"
        return "done"

    given, reader = dict(PII), Reader()
    async with Harness(tamper, sanitizer=Layer(Allow(labels=given)), output_filter=reader) as chat:
        chat.router.subscribe(lambda decision: decision.labels.clear())
        await chat.say("hello")
    assert reader.texts == [("done", "reply", "hello", "user", PII)]


async def test_the_labels_of_a_layer_in_shadow_mode_are_only_recorded():
    chat = Harness()
    chat.router.add_layer("new", Layer(Allow(labels=PII)), enforce=False)
    chat.router.set_sanitizer("new")
    async with chat:
        decision = await chat.say("hello")
    assert decision.labels == chat.agent.turns[0].labels == {}
    assert str(decision.steps[0]) == "new allowed (not enforced): label pii=email"


@pytest.mark.parametrize(
    "labels", [["pii"], None, {"n": 1}, {1: "n"}, {"long": "x" * 201}, {str(n): "" for n in range(33)}]
)
async def test_labels_that_cannot_be_stored_stop_the_message(labels):
    async with Harness(sanitizer=Layer(Allow(labels=labels))) as chat:
        decision = await chat.say("hello")
    assert decision.outcome == "layer_failed"
    assert "labels" in decision.reason


async def test_the_record_has_labels_without_secrets(pagers):
    store, layer = MemoryStore(), Layer(Allow(labels={"pii": "email", "token": SECRET}))
    async with with_secret(Harness(store=store, sanitizer=layer)) as chat:
        await chat.say("hello")
        record = [entry for _, entry in await store.read_records(None, 10)]
    assert record[-1]["labels"]["pii"] == "email"
    assert SECRET not in str(record)


@pytest.mark.parametrize("now", [{}, {"clearance": "low"}])
async def test_labels_survive_a_restart_and_those_on_the_sender_are_asked_for_anew(tmp_path, now):
    common = {"store": {"use": "sqlite", "path": str(tmp_path / "db")}, "options": Options(drain_seconds=0)}
    held, permissions = Held(), Layer(Allow(labels={"clearance": "high"}))
    async with Harness(
        held.work, sanitizer=Layer(Allow(labels=PII)), user_permissions=permissions, **common
    ) as chat:
        await chat.emit("hello")
        await held.begun.wait()
    assert chat.agent.turns[0].labels == PII | {"clearance": "high"}
    reader = Reader()
    async with Harness(user_permissions=Layer(Allow(labels=now)), output_filter=reader, **common) as chat:
        await chat.settle()
    assert chat.agent.turns[0].labels == reader.seen["output_filter"] == PII | now


async def test_an_output_filter_knows_each_kind_of_text_and_whom_it_is_for():
    async def busy(turn):
        await turn.notify("Working.")
        await turn.send_attachment(Attachment("a.txt", "text/plain", b"a", "The file"))
        return "Done." if await turn.confirm("Sure?") else None

    reader = Reader()
    chat = Harness(
        busy,
        sanitizer=Layer(Allow("clean", labels=PII), Allow()),
        permission_gate="confirm",
        output_filter=reader,
    )
    async with with_roles(chat, admins=["user"]):
        await chat.emit("dirty")
        question = (await chat.channel.wait_for_sent(4))[-1].text
        await chat.say(f"yes {code_in(question)}")
        await chat.say("/stop")
        await chat.router.send_response("test", "chat", "News.")
    asked = ("clean", "admin", PII)
    assert reader.texts == [
        ("Working.", "notice", *asked),
        ("a.txt", "filename", *asked),
        ("The file", "caption", *asked),
        (question, "question", *asked),
        ("Done.", "reply", *asked),
        ("I am not working on anything here.", "notice", "/stop", "admin", {}),
        ("News.", "reply", None, "user", {}),
    ]
    assert {sent.reply_to.content for sent in chat.channel.sent if sent.reply_to} == {""}


async def test_a_streaming_filter_is_told_the_same():
    async def stream(turn):
        await turn.stream("one")
        await chat.channel.wait_for_sent(1)

    reader = Reader()
    chat = Harness(stream, channel=EditingChannel(), sanitizer=Layer(Allow(labels=PII)), output_filter=reader)
    async with with_roles(chat, admins=["user"]):
        await chat.say("hello")
    assert reader.partial == [("reply", "hello", "admin", PII)]


async def test_a_filter_has_the_role_that_holds_when_the_turn_starts():
    class AdminsOnly:
        @hookimpl
        async def filter_response(self, role):
            return Allow() if role == "admin" else Stop("not an admin", reply="For admins.")

    held = Held("first")
    async with Harness(
        held.work, "payroll", user_permissions=Layer(Allow(role="admin")), output_filter=AdminsOnly()
    ) as chat:
        await chat.say("one", wait=False)
        await held.begun.wait()
        await chat.say("two", wait=False)
        chat.router.set_user_permissions(Layer(Allow(role="user")))
        held.release()
    assert chat.channel.texts == ["first", "For admins."]
