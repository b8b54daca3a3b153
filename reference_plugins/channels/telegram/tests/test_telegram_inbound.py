"""How Telegram's messages are read."""

import pytest
from fake_telegram import BOT, FORUM, USER
from telegram_driver import entity
from telegram_rules import check_result

from channel_router_telegram._inbound import Bot, read_message
from channel_sdk import InboundAttachment
from channel_sdk.testing import FakeHost

STAND_IN = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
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


def test_a_rich_message_gives_its_words():
    paragraph = {"type": "paragraph", "text": ["a ", {"type": "bold", "text": "b"}]}
    listing = {"type": "list", "items": [{"label": "1.", "blocks": [{"type": "paragraph", "text": "c"}]}]}
    assert read(rich_message={"blocks": [paragraph, {"type": "divider"}, listing]}).content == "a b\nc"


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
    ],
)
def test_what_is_shared_is_read_as_text(fields, text):
    assert read_message(message() | fields, Bot(BOT["id"], BOT["username"]), FakeHost()).content == text
