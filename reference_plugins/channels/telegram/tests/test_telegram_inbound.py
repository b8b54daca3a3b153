"""How Telegram's messages are read."""

import pytest
from fake_telegram import BOT, FORUM, STAND_IN, USER
from telegram_driver import entity
from telegram_rules import check_result

from channel_router_telegram._inbound import Bot, read_message
from channel_sdk import InboundAttachment
from channel_sdk.testing import FakeHost

CHANNEL = {"id": -1009, "type": "channel", "title": "News"}


def message(sender=USER, **fields):
    return {"message_id": 1, "date": 1_800_000_000, "chat": FORUM, "from": sender} | fields


def read(**fields):
    check_result("sendMessage", message(**fields))
    return read_message(message(**fields), Bot(BOT["id"], BOT["username"]), FakeHost())


def test_names_and_time():
    found = read(text="hi")
    assert (found.sender_name, found.chat_name) == ("Test User", "Forum")
    assert found.timestamp.timestamp() == 1_800_000_000


@pytest.mark.parametrize(
    ("text", "kind", "words", "is_mention"),
    [
        ("🚀🚀 @Clawia_Bot go", "mention", "@Clawia_Bot", True),
        ("🚀 @clawia_bot2 go", "mention", "@clawia_bot2", False),
        ("🚀 @clawia_bot go", "code", "@clawia_bot", False),
        ("/help@other_bot", "bot_command", "/help@other_bot", False),
    ],
)
def test_mentions_are_found_by_utf16_offsets(text, kind, words, is_mention):
    found = read(text=text, entities=[entity(kind, text, words)])
    assert (found.content, found.mentions_bot) == (text, is_mention)
    assert found.mention_text == (words if is_mention else None)


@pytest.mark.parametrize(("user", "mention_text"), [(BOT, "Clawia"), (USER, None)])
def test_a_mention_by_name_counts_only_for_the_bot(user, mention_text):
    found = read(text="🚀 Clawia", entities=[entity("text_mention", "🚀 Clawia", "Clawia", user=user)])
    assert (found.mentions_bot, found.mention_text) == (bool(mention_text), mention_text)


def test_a_command_loses_the_bots_name_and_a_link_shows_its_address():
    text = "/ask@clawia_bot 🚀 docs?"
    link = entity("text_link", text, "docs", url="https://example.org")
    found = read(text=text, entities=[entity("bot_command", text, "/ask@clawia_bot"), link])
    assert (found.content, found.mentions_bot) == ("/ask 🚀 docs (https://example.org)?", True)


def test_a_reply_to_the_bot_is_a_mention_but_a_post_in_its_topic_is_not():
    assert read(text="hi", reply_to_message=message(BOT, text="hello")).mentions_bot
    assert not read(text="hi", reply_to_message=message(USER, text="hello")).mentions_bot
    creation = message(BOT, forum_topic_created={"name": "Builds", "icon_color": 1})
    assert not read(text="hi", reply_to_message=creation).mentions_bot


def test_a_message_with_no_id_yet_is_never_a_duplicate():
    assert read(text="hi", message_id=0).id is None


def test_a_reply_chain_is_no_thread():
    assert read(text="hi", message_thread_id=3).thread_id is None


def test_an_anonymous_admin_is_the_group_and_no_bot():
    found = read(text="hi", sender=STAND_IN, sender_chat=FORUM, author_signature="owner")
    assert (found.sender_id, found.sender_name, found.is_bot) == (str(FORUM["id"]), "owner", False)


def test_a_linked_channels_post_is_automatic():
    found = read(text="hi", sender=STAND_IN, sender_chat=CHANNEL, is_automatic_forward=True)
    assert (found.sender_id, found.sender_name, found.is_bot) == ("-1009", "News", True)


def test_a_photo_is_its_largest_size():
    sizes = [{"file_id": str(n), "file_unique_id": "u", "width": n, "height": n} for n in (90, 800, 320)]
    assert read(photo=sizes).attachments == (InboundAttachment("photo.jpg", "image/jpeg", ref="800"),)


def test_an_animation_is_one_file():
    file = {"file_id": "f", "file_unique_id": "u"}
    assert (
        len(read(document=file, animation=file | {"width": 1, "height": 1, "duration": 1}).attachments) == 1
    )


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def rich(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


def mention(name):
    return {"type": "mention", "text": f"@{name}", "username": name}


@pytest.mark.parametrize(
    ("part", "reads", "is_mention", "mention_text"),
    [
        (mention("Clawia_Bot"), "@Clawia_Bot", True, "@Clawia_Bot"),
        ({"type": "bold", "text": [mention("clawia_bot")]}, "@clawia_bot", True, "@clawia_bot"),
        (mention("clawia_bot2"), "@clawia_bot2", False, None),
        ({"type": "code", "text": "@clawia_bot"}, "@clawia_bot", False, None),
        ({"type": "text_mention", "text": "Clawia", "user": BOT}, "Clawia", True, "Clawia"),
        ({"type": "text_mention", "text": "Clawia", "user": USER}, "Clawia", False, None),
        ({"type": "bot_command", "text": "/a@clawia_bot", "bot_command": "a@clawia_bot"}, "/a", True, None),
        ({"type": "bot_command", "text": "/a@ci_bot", "bot_command": "a@ci_bot"}, "/a@ci_bot", False, None),
    ],
)
def test_a_rich_message_can_address_the_bot(part, reads, is_mention, mention_text):
    found = read(**rich(paragraph("🚀"), paragraph("🚀 ", part, " go")))
    assert found.content == f"🚀\n🚀 {reads} go"
    assert (found.mentions_bot, found.mention_text) == (is_mention, mention_text)


@pytest.mark.parametrize(
    ("part", "reads"),
    [
        ({"type": "url", "text": "docs", "url": "https://example.org"}, "docs (https://example.org)"),
        ({"type": "url", "text": "example.org", "url": "example.org"}, "example.org"),
        ({"type": "email_address", "text": "Jun", "email_address": "j@example.org"}, "Jun (j@example.org)"),
        ({"type": "phone_number", "text": "call", "phone_number": "+15550100"}, "call (+15550100)"),
        ({"type": "mathematical_expression", "expression": r"\frac{a}{b}"}, r"$\frac{a}{b}$"),
        (["10", {"type": "superscript", "text": "3"}], "10^(3)"),
        (["x", {"type": "subscript", "text": [{"type": "italic", "text": "i"}, "+1"]}], "x_(i+1)"),
        ({"type": "custom_emoji", "custom_emoji_id": "1", "alternative_text": "👍"}, "👍"),
        ({"type": "anchor", "name": "top"}, ""),
    ],
)
def test_rich_text_keeps_its_addresses_and_formulas(part, reads):
    assert read(**rich(paragraph("a ", part, " b"))).content == f"a {reads} b"


def test_every_kind_of_rich_block_is_read_in_order():
    def cells(*texts):
        return [{"align": "left", "valign": "top"} | ({"text": text} if text else {}) for text in texts]

    items = [
        {"label": "1.", "blocks": [paragraph("one")]},
        {"label": "2.", "blocks": [paragraph("two")], "has_checkbox": True, "is_checked": True},
    ]
    found = read(
        **rich(
            {"type": "heading", "text": "Plan", "size": 1},
            {"type": "divider"},
            {"type": "list", "items": items},
            {"type": "mathematical_expression", "expression": "x^2"},
            {"type": "details", "blocks": [{"type": "pre", "text": "a\n  b"}], "summary": "More"},
            {"type": "blockquote", "blocks": [paragraph("said")], "credit": "Jun"},
            {"type": "table", "cells": [cells("a", "b", "c"), cells("1", None, "3")], "caption": "Sums"},
            {"type": "map", "location": PIER, "zoom": 13, "width": 1, "height": 1},
        )
    )
    assert found.content.splitlines() == [
        *("Plan", "1. one", "2. [x] two", "$$x^2$$", "More", "a", "  b", "said", "Jun"),
        *("a | b | c", "1 |  | 3", "Sums", "Location: geo:1.5,2.5"),
    ]


def test_a_rich_message_brings_all_its_files():
    def file(name, **fields):
        return {"file_id": name, "file_unique_id": name} | fields

    sizes = [file(str(n), width=n, height=n) for n in (90, 800)]
    photo = {"type": "photo", "photo": sizes, "caption": {"text": "A cat", "credit": "Jun"}}
    video = {"type": "video", "video": file("film", width=1, height=1, duration=1)}
    voice = {"type": "voice_note", "voice_note": file("talk", duration=1)}
    found = read(**rich({"type": "collage", "blocks": [photo, video]}, voice))
    assert found.content == "A cat\nJun"
    assert [(each.ref, each.media_type) for each in found.attachments] == [
        ("800", "image/jpeg"),
        ("film", "video/mp4"),
        ("talk", "audio/ogg"),
    ]
    assert read(**rich(voice)).attachments == found.attachments[-1:]


def test_a_mention_in_a_forwarded_or_quoted_rich_message_is_none():
    content = rich(paragraph(mention("clawia_bot")))
    origin = {"type": "hidden_user", "sender_user_name": "Shy", "date": 1}
    for found in (
        read(forward_origin=origin, **content),
        read(text="?", reply_to_message=message(**content)),
    ):
        assert (found.mentions_bot, found.quoted.content) == (False, "@clawia_bot")


def test_the_bots_own_message_is_not_read():
    assert read(text="hi", sender=BOT) is None


def test_peoples_private_messages_to_a_channel_are_not_read_as_one_group():
    chat = {"id": -2009, "type": "supergroup", "title": "News", "is_direct_messages": True}
    assert read(text="hi", chat=chat, direct_messages_topic={"topic_id": USER["id"], "user": USER}) is None


@pytest.mark.parametrize("fields", [{"chat": FORUM | {"id": None}}, {"from": USER | {"id": None}}])
def test_a_null_is_not_taken_for_an_id(fields):
    with pytest.raises(TypeError):
        read_message(message(text="hi", **fields), Bot(BOT["id"], BOT["username"]), FakeHost())


PIER = {"latitude": 1.5, "longitude": 2.5}


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"location": PIER}, "Location: geo:1.5,2.5"),
        (
            {"location": PIER, "venue": {"location": PIER, "title": "/new", "address": "Quay 1"}},
            "Location: /new\nQuay 1\ngeo:1.5,2.5",
        ),
        ({"contact": {"first_name": "Jun", "phone_number": "+15550100"}}, "Contact: Jun, +15550100"),
        (
            {"poll": {"id": "1", "question": "Lunch?", "options": [{"text": "Soup"}, {"text": "Rice"}]}},
            "Poll: Lunch?\n- Soup\n- Rice",
        ),
        (
            {
                "checklist": {
                    "title": "Trip",
                    "tasks": [{"id": 1, "text": "Pack", "completion_date": 5}, {"id": 2, "text": "Go"}],
                }
            },
            "Checklist: Trip\n- [x] Pack\n- [ ] Go",
        ),
    ],
)
def test_what_is_shared_is_read_as_text(fields, text):
    assert read_message(message() | fields, Bot(BOT["id"], BOT["username"]), FakeHost()).content == text
