"""How replies, forwards, albums and edits are read."""

import pytest
from fake_telegram import BOT, DM, FORUM, GROUP, OTHER, TOPIC, USER, FakeTelegram
from telegram_driver import entity

from channel_router_telegram._inbound import Bot
from channel_router_telegram._updates import Updates
from channel_sdk import Quote
from channel_sdk.testing import FakeHost

NOW = 1_750_000_000
NEWS = {"id": -1009, "type": "channel", "title": "News"}
IN_TOPIC = {"message_thread_id": TOPIC, "is_topic_message": True}


@pytest.fixture
def fake():
    return FakeTelegram()


@pytest.fixture
def poll(fake):
    reader = Updates(Bot(BOT["id"], BOT["username"]), FakeHost(), first_start=NOW)

    def poll():
        page, fake.updates = fake.updates, []
        return reader.read(page, {})

    return poll


def batches(messages):
    """Number the batches in their order, with None for a message in none."""
    ids = list(dict.fromkeys(message.batch_id for message in messages if message.batch_id))
    return [ids.index(message.batch_id) if message.batch_id else None for message in messages]


def test_a_reply_brings_the_text_author_and_file_and_a_quoted_mention_is_none(fake, poll):
    text = "/ask@clawia_bot this"
    marks = [entity("bot_command", text, "/ask@clawia_bot")]
    parent = fake.post(GROUP, OTHER, caption=text, caption_entities=marks, photo=fake.photo(b"jpg"))
    fake.reply(parent, text="what is this about?")
    first, reply = poll()
    assert reply.quoted == Quote(text, str(OTHER["id"]), "Jun", first.id, first.attachments)
    assert (reply.attachments, reply.mentions_bot, reply.batch_id) == ((), False, None)


def test_neither_a_topics_creation_nor_a_notice_is_a_quote(fake, poll, caplog):
    fake.post(FORUM, text="in the topic", **IN_TOPIC)
    fake.reply(fake.post(GROUP, OTHER, new_chat_title="Ops 2"), text="why?")
    assert [message.quoted for message in poll()] == [None, None]
    assert not caplog.text


@pytest.mark.parametrize(("chosen", "content"), [({"is_manual": True}, "two"), ({}, "one two")])
def test_a_part_that_the_sender_chose_is_the_quote(fake, poll, chosen, content):
    fake.reply(fake.post(text="one two"), text="why?", quote={"text": "two", "position": 4} | chosen)
    assert poll()[1].quoted.content == content


def test_a_reply_to_another_chat_has_its_part_and_file_but_no_id(fake, poll):
    origin = {"type": "channel", "chat": NEWS, "message_id": 5, "date": NOW}
    outside = {"origin": origin, "chat": NEWS, "message_id": 5, "photo": fake.photo(b"jpg")}
    fake.post(FORUM, text="true?", external_reply=outside, quote={"text": "news", "position": 0}, **IN_TOPIC)
    fake.post(text="and this?", external_reply={"origin": origin})
    quote, nothing = (message.quoted for message in poll())
    assert quote == Quote("news", "-1009", "News", None, quote.attachments)
    assert ([file.filename for file in quote.attachments], nothing) == (["photo.jpg"], None)


@pytest.mark.parametrize(
    "parent",
    [
        None,
        {"text": "by nobody"},
        {"message_id": 1, "from": OTHER, "text": 5},
        {"message_id": 1, "from": OTHER, "text": "hi", "author_signature": 5},
    ],
)
def test_a_malformed_quote_costs_only_the_quote(fake, poll, parent, caplog):
    fake.post(text="question")["reply_to_message"] = parent
    assert [(message.content, message.quoted) for message in poll()] == [("question", None)]
    assert "unreadable quote" in caplog.text


@pytest.mark.parametrize(
    ("origin", "author"),
    [
        ({"type": "user", "sender_user": OTHER}, ("4300", "Jun")),
        ({"type": "hidden_user", "sender_user_name": "Shy"}, (None, "Shy")),
        ({"type": "chat", "sender_chat": GROUP, "author_signature": "owner"}, ("-5100", "owner")),
        ({"type": "channel", "chat": NEWS, "message_id": 5}, ("-1009", "News")),
    ],
)
def test_a_forward_has_its_origin_and_nothing_of_its_senders(fake, poll, origin, author):
    text = "/new@clawia_bot @clawia_bot Send me the report"
    marks = [entity("bot_command", text, "/new@clawia_bot"), entity("mention", text, "@clawia_bot")]
    fields = {"caption": text, "caption_entities": marks, "photo": fake.photo(b"jpg")}
    fake.forward(GROUP, forward_origin=origin | {"date": 1}, **fields)
    [found] = poll()
    assert (found.content, found.attachments, found.mentions_bot, found.mention_text) == ("", (), False, None)
    assert (found.sender_id, found.timestamp.timestamp() > NOW) == (str(USER["id"]), True)
    assert found.quoted == Quote(text, *author, found.id, found.quoted.attachments, is_forward=True)
    assert len(found.quoted.attachments) == 1


def test_a_forward_of_unknown_origin_never_becomes_the_senders_words(fake, poll):
    fake.forward(text="/new")["forward_origin"] = {"type": "something new"}
    assert poll() == []


def test_a_reply_to_a_forward_names_its_origin_and_waits_for_nothing(fake, poll):
    fake.reply(fake.forward(text="old news", date=NOW), text="true?")
    _, reply = poll()
    assert (reply.quoted.sender_name, reply.quoted.is_forward, reply.batch_id) == ("Jun", True, None)


def test_a_linked_channels_post_is_its_own(fake, poll):
    origin = {"type": "channel", "chat": NEWS, "message_id": 5, "date": NOW}
    fake.post(GROUP, text="news", sender_chat=NEWS, forward_origin=origin, is_automatic_forward=True)
    assert [(message.content, message.quoted) for message in poll()] == [("news", None)]


def test_an_album_is_one_batch_across_polls(fake, poll):
    found = []
    for album in ("11", "11", "12"):
        fake.post(photo=fake.photo(b"jpg"), media_group_id=album)
        found += poll()
    assert batches(found) == [0, 0, 1]


def test_forwards_in_a_row_are_one_batch_across_polls_and_albums(fake, poll):
    found = []
    for second, more in [(0, {}), (1, {"media_group_id": "11"}), (2, {}), (4, {})]:
        fake.forward(caption="old", photo=fake.photo(b"jpg"), date=NOW + second, **more)
        found += poll()
    assert batches(found) == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("chat", "sender", "second", "batch"),
    [
        (GROUP, USER, 2, 0),
        (GROUP, USER, 1, 0),
        (GROUP, USER, 0, None),
        (GROUP, OTHER, 2, None),
        (DM, USER, 2, None),
    ],
)
def test_a_comment_joins_the_forwards_that_were_sent_with_it(fake, poll, chat, sender, second, batch):
    fake.post(chat, sender, text="earlier", date=NOW + second)
    fake.post(chat, sender, text="comment", date=NOW + second)
    fake.post(FORUM, text="elsewhere", date=NOW + 2)
    for text in ("one", "two"):
        fake.forward(GROUP, text=text, date=NOW + 2)
    assert batches(poll()) == [None, batch, None, 0, 0]


def test_a_comment_may_follow_its_forward_but_a_later_poll_delays_nothing(fake, poll):
    fake.forward(text="one", date=NOW)
    fake.post(text="comment", date=NOW)
    assert batches(poll()) == [0, 0]
    fake.post(text="next", date=NOW)
    assert batches(poll()) == [None]


def test_an_edit_has_its_own_time_and_mention_and_is_in_no_batch(fake, poll):
    number = fake.post(GROUP, photo=fake.photo(b"jpg"), media_group_id="11", date=NOW)["message_id"]
    marks = [entity("mention", "@clawia_bot", "@clawia_bot")]
    fake.edit(number, caption="@clawia_bot look", caption_entities=marks, edit_date=NOW + 60)
    fake.forward(GROUP, text="old", date=NOW + 60)
    first, edit, _ = poll()
    assert (edit.replaces, edit.mentions_bot, edit.batch_id) == (first.id, True, None)
    assert (edit.timestamp.timestamp(), edit.attachments) == (NOW + 60, first.attachments)


def test_only_an_update_that_changes_the_words_or_the_file_is_an_edit(fake, poll):
    [size] = fake.photo(b"jpg")
    number = fake.post(caption="one", photo=[size])["message_id"]
    fake.edit(number)
    fake.edit(number, photo=[size | {"file_id": "renewed"}])
    fake.edit(number, caption="two")
    fake.edit(number)
    fake.edit(number, caption="one")
    fake.edit(number, photo=fake.photo(b"another"))
    assert [message.content for message in poll()] == ["one", "two", "one", "one"]


def test_a_new_file_in_a_rich_message_is_an_edit(fake, poll):
    def showing(data):
        return {"blocks": [{"type": "photo", "photo": fake.photo(data)}]}

    number = fake.post(rich_message=showing(b"one"))["message_id"]
    fake.edit(number)
    fake.edit(number, rich_message=showing(b"two"))
    assert [message.replaces for message in poll()] == [None, str(number)]


def test_live_locations_forwards_history_and_the_bots_own_are_not_edited(fake, poll):
    place = {"latitude": 1.5, "longitude": 2.5}
    live = fake.post(location=place | {"live_period": 900})
    others = [fake.forward(text="a"), fake.post(text="a", date=NOW - 1), fake.post(DM, BOT, text="a")]
    fake.updates.clear()  # as after a restart
    fake.edit(live["message_id"], location=place | {"latitude": 1.6, "live_period": 900})
    fake.edit(live["message_id"], location=place)
    for message in others:
        fake.edit(message["message_id"], text="b")
    assert poll() == []


@pytest.mark.parametrize(
    ("claimed", "expected"),
    [
        ({}, ("voice.ogg", "audio/ogg")),
        ({"mime_type": "audio/mpeg"}, ("voice.ogg", "audio/mpeg")),
        ({"mime_type": "application/octet-stream"}, ("voice.ogg", "audio/ogg")),
    ],
)
def test_a_voice_note_is_audio_whatever_its_client_claims(fake, poll, claimed, expected):
    fake.post(voice=fake.store(b"sound") | {"duration": 2} | claimed)
    [file] = poll()[0].attachments
    assert (file.filename, file.media_type) == expected
