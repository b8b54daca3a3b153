"""Which verdicts a stage may give, and which messages a channel may emit."""

from datetime import UTC, datetime

import pytest

from channel_sdk import Allow, Ask, InboundAttachment, InboundMessage, Quote, Stop
from channel_sdk.hosting import STAGE_HOOKS, message_fault, quote_fault, verdict_fault
from channel_sdk.testing import make_message


@pytest.mark.parametrize(
    ("verdict", "stages"),
    [
        (Allow(warnings=["odd"]), set(STAGE_HOOKS)),
        (Stop("no", "sorry"), set(STAGE_HOOKS)),
        (Allow(content=""), {"sanitizer", "output_filter"}),
        (Allow(sender_name="Mara"), {"sanitizer"}),
        (Allow(chat_name="ops"), {"sanitizer", "prompt_guardian"}),
        (Allow(role="admin"), {"user_permissions"}),
        (Allow(drop_context=[make_message()]), {"prompt_guardian"}),
        (Ask("admin"), {"tool_policy"}),
        (Allow(labels={"a": "b"}), set(STAGE_HOOKS) - {"output_filter", "tool_policy"}),
        (None, set()),
        (Allow, set()),
        (Allow(content=b"x"), set()),
        (Allow(role="root"), set()),
        (Allow(warnings="odd"), set()),
        (Allow(drop_context=["id"]), set()),
        (Stop(None), set()),
        (Stop("no", 1), set()),
    ],
)
def test_stages_that_may_give_a_verdict(verdict, stages):
    assert {stage for stage in STAGE_HOOKS if verdict_fault(stage, verdict) is None} == stages


def test_a_full_message_may_be_emitted():
    file = InboundAttachment("a", "x/y", 1, {"id": 1})
    message = make_message(timestamp=datetime.now(UTC), attachments=(file,), metadata={"groups": ["a"]})
    assert message_fault(message) is None


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"sender_id": None}, "sender_id must be text"),
        ({"sender_id": ""}, "sender_id must not be empty"),
        ({"chat_id": ""}, "chat_id must not be empty"),
        ({"attachments": (InboundAttachment("a", "x/y", "3"),)}, "size must be a whole number"),
        ({"id": 7}, "id must be text"),
        ({"is_bot": None}, "is_bot must be True or False"),
        ({"timestamp": datetime.fromisoformat("2026-05-04T08:30")}, "with a time zone"),
        ({"attachments": ("a.txt",)}, "tuple of InboundAttachment"),
        ({"attachments": None}, "tuple of InboundAttachment"),
        ({"attachments": (InboundAttachment(None, "x/y"),)}, "filename and media_type must be text"),
        ({"attachments": (InboundAttachment("a", "x/y", ref=b""),)}, "must be JSON values"),
        ({"metadata": {"groups": {"a"}}}, "must be JSON values"),
        ({"metadata": None}, "metadata must be a mapping"),
        ({"replaces": 7}, "replaces must be text"),
        ({"batch_id": 7}, "batch_id must be text"),
        ({"attachments": (InboundAttachment("a", "audio/ogg", transcript=["hi"]),)}, "transcript"),
    ],
)
def test_a_faulty_message_names_its_field(fields, fault):
    assert fault in (
        message_fault(InboundMessage(**{"chat_id": "c", "sender_id": "s", "content": ""} | fields)) or ""
    )


def test_only_a_message_may_be_emitted():
    assert message_fault({"content": "hi"}) == "expected an InboundMessage, not dict"


@pytest.mark.parametrize(
    "quote",
    [
        Quote("", id="7"),
        Quote("hi", "u1", "Jun", "7", (InboundAttachment("a", "audio/ogg", 1, {"id": 1}, "hi"),), True),
    ],
)
def test_a_bare_and_a_full_quote_may_be_given(quote):
    assert (quote_fault(quote), message_fault(make_message(quoted=quote))) == (None, None)


@pytest.mark.parametrize(
    ("quote", "fault"),
    [
        ("hi", "must be a Quote, not str"),
        (Quote("hi", is_forward=None), "must be True or False"),
        (Quote("", omitted="blocked"), "only the router sets"),
        (Quote("", attachments=(InboundAttachment("a", "x/y", ref=b""),)), "must be JSON values"),
    ],
)
def test_a_faulty_quote_names_its_field_also_in_a_message(quote, fault):
    assert fault in (quote_fault(quote) or "")
    assert message_fault(make_message(quoted=quote)) == quote_fault(quote)


@pytest.mark.parametrize(
    "fields",
    [{"content": None}, {"id": 7}, {"sender_id": 0}, {"attachments": (InboundAttachment(7, "x/y"),)}],
)
def test_a_quote_with_a_text_of_the_wrong_type_cannot_be_made(fields):
    with pytest.raises(TypeError, match="must be text"):
        Quote(**{"content": "hi"} | fields)
