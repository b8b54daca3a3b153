"""What `RecentMessages` remembers, and what it lets go."""

from datetime import UTC, datetime

import pytest

from channel_sdk import InboundAttachment, InboundMessage, Quote, RecentMessages

PICTURE = InboundAttachment("a.png", "image/png", ref="1")
FORWARD = Quote("their words", "jun", attachments=(PICTURE,), is_forward=True)


def said(id, content="hi", **fields):
    return InboundMessage(**{"id": id, "chat_id": "ops", "sender_id": "mara", "content": content} | fields)


def after(*messages, **limits):
    recent = RecentMessages(**limits)
    for message in messages:
        recent.add(message)
    return recent


def held(recent):
    return "".join(id for id in "abcd" if recent.get("ops", id))


def test_a_message_is_found_with_its_author_and_files_in_its_own_chat_only():
    recent = after(said("a", sender_name="Mara", attachments=(PICTURE,), quoted=Quote("earlier")))
    assert recent.get("ops", "a") == Quote("hi", "mara", "Mara", "a", (PICTURE,))
    assert (recent.get("dm", "a"), recent.get("ops", "b")) == (None, None)


def test_a_message_without_an_id_takes_no_room():
    assert held(after(said("a"), said(None), max_messages=1)) == "a"


@pytest.mark.parametrize("edit_id", ["a", "b", None])
def test_an_edit_is_kept_under_the_originals_id_and_outlasts_a_redelivery(edit_id):
    recent = after(said("a", "at 12"), said(edit_id, "at 13", replaces="a"), said("a", "at 12"))
    assert (recent.get("ops", "a"), held(recent)) == (Quote("at 13", "mara", id="a"), "a")


def test_an_edit_may_come_before_its_original():
    assert after(said("b", "at 13", replaces="a"), said("a", "at 12")).get("ops", "a").content == "at 13"


def test_only_its_sender_edits_a_message():
    recent = after(said("a", "at 12"), said("b", "at 13", replaces="a", sender_id="jun"))
    assert recent.get("ops", "a") == Quote("at 12", "mara", id="a")


def test_a_bare_forward_stays_somebody_elses_words():
    recent = after(said("a", "", quoted=FORWARD), said("b", "mine", replaces="a", sender_id="jun"))
    assert recent.get("ops", "a") == Quote("their words", "jun", None, "a", (PICTURE,), is_forward=True)


def test_a_forward_with_a_comment_is_the_comment():
    assert after(said("a", "look", quoted=FORWARD)).get("ops", "a") == Quote("look", "mara", id="a")


def test_the_oldest_goes_first_at_either_limit():
    messages = [said(id, "12345") for id in "abc"]
    assert held(after(*messages, max_messages=2)) == "bc"
    assert held(after(*messages, max_characters=10)) == "bc"
    assert held(after(*messages, max_characters=9)) == "c"
    assert held(after(*messages, max_characters=4)) == ""


def test_a_delete_and_an_edit_give_their_room_back():
    recent = after(said("a", "12345"), said("b", "12345"), max_characters=10)
    recent.remove("dm", "b")
    recent.remove("ops", "a")
    assert held(recent) == "b"
    for message in (said("b", "1", replaces="b"), said("c", "123456789")):
        recent.add(message)
    assert held(recent) == "bc"
    recent.add(said("d", "1"))
    assert held(recent) == "cd"


def test_a_late_event_undoes_neither_a_delete_nor_a_newer_edit():
    first, second = (datetime(2030, 1, day, tzinfo=UTC) for day in (1, 2))
    recent = after(
        said("a", "new", replaces="a", timestamp=second), said("a", "old", replaces="a", timestamp=first)
    )
    recent.remove("ops", "b")
    for message in (said("b"), said("b", replaces="b")):
        recent.add(message)
    assert (recent.get("ops", "a").content, held(recent)) == ("new", "a")


def test_a_message_that_its_edit_overtook_reads_as_edited_and_keeps_the_rest():
    new = {"attachments": (PICTURE,), "mentions_bot": True, "mention_text": "@ada"}
    own = {"quoted": Quote("earlier"), "batch_id": "album", "metadata": {"token": "first"}}
    original = said("a", "pay 1000", **own)
    recent = after(said("b", "@ada pay 10", replaces="a", **new), original)
    assert recent.as_edited(original) == said("a", "@ada pay 10", **new, **own)


def test_nothing_else_is_changed_by_an_earlier_edit():
    recent = after(said("b", "pay 10", replaces="a"), said("d", "", replaces="c", quoted=FORWARD))
    others = [
        said("a", sender_id="jun"),
        said("a", chat_id="dm"),
        said("a", replaces="a"),
        said("c"),
        said(None),
    ]
    assert list(map(recent.as_edited, others)) == others


@pytest.mark.parametrize(
    ("sender_id", "chat_id", "left"),
    [
        ("mara", None, "cef"),
        ("jun", None, "adghi"),
        (None, "ops", "fghi"),
        (None, "dm", "abcdefi"),
        ("ops", None, "abcdefghi"),
        (None, "mara", "abcdefghi"),
    ],
)
def test_forget_removes_a_chat_or_a_senders_words_forwards_and_dm(sender_id, chat_id, left):
    messages = [
        said("a", is_group=True),
        said("b", "", is_group=True, quoted=FORWARD),
        said("c", is_group=True, sender_id="jun"),
        said("d", "", is_group=True, quoted=Quote("by nobody", is_forward=True)),
        said("e", "", is_group=True, sender_id="jun", quoted=Quote("by nobody", is_forward=True)),
        said("f", is_group=True, sender_id="jun", chat_id="dev"),
        said("g", chat_id="dm"),
        said("h", chat_id="dm", sender_id="bot"),
        said("i", is_group=True, chat_id="dev"),
    ]
    recent = after(*messages)
    assert recent.forget(sender_id, chat_id) == len(messages) - len(left)
    assert "".join(m.id for m in messages if recent.get(m.chat_id, m.id)) == left
    assert recent.forget(sender_id, chat_id) == 0


def test_forgotten_message_is_brought_back_neither_by_a_redelivery_nor_by_its_edit():
    recent = after(said("a"), said("e1", "edited", replaces="a"))
    recent.forget("mara", None)
    recent.add(said("a"))
    recent.add(said("e2", "again", replaces="a"))
    assert (held(recent), recent.as_edited(said("a")).content) == ("", "hi")


def test_forget_finds_the_answers_in_a_dm_whose_sender_has_deleted_their_own_messages():
    recent = after(said("a"), said("b", sender_id="bot"))
    recent.remove("ops", "a")
    assert (recent.forget("mara", None), held(recent)) == (1, "")
