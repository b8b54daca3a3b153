"""Reading and writing the content of events."""

import json

import pytest

from channel_router_matrix._events import Room, read_message, replied_to, text_content

BOT = "@bot:example.org"
ROOM = Room("!room", None, True, BOT, {BOT: "Clawia"})


def read(sender="@mara:example.org", **content):
    event = {"event_id": "$1", "sender": sender, "origin_server_ts": 1000}
    return read_message(event | {"content": {"msgtype": "m.text", **content}}, ROOM)


@pytest.mark.parametrize(
    ("content", "mention_text"),
    [
        ({"body": "Clawia: hi", "m.mentions": {"user_ids": [BOT]}}, "Clawia:"),
        ({"body": f"hi {BOT}.", "m.mentions": {}}, None),
        ({"body": f"hi {BOT}."}, BOT),
        ({"body": f"hi {BOT}.uk {BOT}anic"}, None),
        (
            {"body": "@Clawia", "formatted_body": '<a href="https://matrix.to/#/%40bot%3Aexample.org">'},
            "@Clawia",
        ),
        ({"body": "Clawia", "formatted_body": f"<mx-reply>{BOT}</mx-reply>Clawia"}, None),
        ({"body": "Clawia", "m.mentions": {"user_ids": BOT, "room": True}}, None),
    ],
)
def test_mentions(content, mention_text):
    message = read(**content)
    assert (message.mentions_bot, message.mention_text) == (mention_text is not None, mention_text)


@pytest.mark.parametrize(
    "mention",
    [
        "Clawia:",
        f"[{BOT}](https://matrix.to/#/{BOT})",
        "[Clawia [bot]](https://matrix.to/#/%40bot%3Aexample.org?via=example.org):",
        "[Clawia](matrix:u/bot:example.org)",
    ],
)
def test_only_the_command_is_left_without_the_mention(mention):
    command = "!allow [@jun:example.org](https://matrix.to/#/@jun:example.org)"
    message = read(body=f"{mention} {command}", **{"m.mentions": {"user_ids": [BOT]}})
    assert message.content.replace(message.mention_text, "", 1).strip() == command


def test_only_the_quote_of_an_older_client_is_removed():
    reply = {"m.relates_to": {"m.in_reply_to": {"event_id": "$0"}}}
    assert read(body=f"> <{BOT}> yes A1\n> or no A1\n\nno A1", **reply).content == "no A1"
    assert read(body="> my own quote\n\nwhy?", **reply).content == "> my own quote\n\nwhy?"


def test_fallback_of_a_thread_is_no_reply():
    relation = {"rel_type": "m.thread", "event_id": "$root", "m.in_reply_to": {"event_id": "$0"}}
    assert replied_to({"m.relates_to": relation}) == "$0"
    assert replied_to({"m.relates_to": relation | {"is_falling_back": True}}) is None


def test_an_older_clients_quote_is_no_file_name():
    reply = {"m.relates_to": {"m.in_reply_to": {"event_id": "$0"}}}
    message = read(msgtype="m.image", body=f"> <{BOT}> send one\n\na.png", **reply)
    assert (message.content, message.attachments[0].filename, message.quoted.id) == ("", "a.png", "$0")


@pytest.mark.parametrize(
    ("body", "mimetype", "filename", "media_type"),
    [
        ("Voice message", "audio/ogg; codecs=opus", "Voice message", "audio/ogg; codecs=opus"),
        ("Voice message", None, "Voice message", "audio/ogg"),
        ("note.MP3", "application/octet-stream", "note.MP3", "audio/mpeg"),
        ("note.ogg", "audio/mp4", "note.ogg", "audio/mp4"),
        ("note.amr", "audio/amr", "note.amr", "audio/amr"),
    ],
)
def test_voice_note_is_audio_and_keeps_its_name(body, mimetype, filename, media_type):
    voice = {"org.matrix.msc3245.voice": {}, "info": {"mimetype": mimetype}}
    message = read(msgtype="m.audio", body=body, **voice)
    [file] = message.attachments
    assert (message.content, file.filename, file.media_type) == ("", filename, media_type)


def test_only_our_own_homeserver_sets_the_time():
    assert read(body="hi").timestamp.timestamp() == 1
    assert read("@jun:example.net", body="hi").timestamp is None


@pytest.mark.parametrize("value", [None, 5, "text", [], {"event_id": [], "m.in_reply_to": 5, "size": "5"}])
def test_wrong_types_are_ignored(value):
    keys = ("m.relates_to", "m.mentions", "formatted_body", "info", "file")
    message = read(msgtype="m.image", body="a.png", **dict.fromkeys(keys, value))
    [file] = message.attachments
    assert (message.content, message.thread_id, file.filename, file.size) == ("", None, "a.png", None)


def test_text_that_json_inflates_goes_without_its_html():
    content = text_content("\x7f\x01" * 3500, "\x7f\x01" * 3500, "m.text")
    assert len(content["body"]) == 7000
    assert len(json.dumps(content)) * 4 / 3 < 60_000
