"""The content of a Matrix event is the sender's, and the homeserver passes it on unchecked."""

import nio
from fuzz_rig import MUTATIONS, Judge, fuzz, mutated
from hypothesis import note
from hypothesis import strategies as st

from channel_router_matrix._events import (
    Room,
    edit_content,
    file_content,
    read_edit,
    read_message,
    replied_to,
)
from channel_sdk import Attachment

BOT = "@bot:example.org"
ROOM = Room("!room:example.org", "ops", True, BOT, {BOT: "Clawia"})
FILE, URL = Attachment("a.png", "image/png", b"PNG"), "mxc://example.org/a"
KEYS = {"v": "v2", "iv": "aXY", "hashes": {"sha256": "aGFzaA"}, "key": {"alg": "A256CTR", "k": "a2V5"}}
TEXT = {"msgtype": "m.text", "body": f"> <{BOT}> full?\n\nClawia: yes"}
THREAD = {"rel_type": "m.thread", "event_id": "$0", "m.in_reply_to": {"event_id": "$1"}}
CONTENTS = [
    TEXT | {"m.mentions": {"user_ids": [BOT]}, "m.relates_to": THREAD},
    TEXT | {"format": "org.matrix.custom.html", "formatted_body": f'<a href="#/{BOT}">Clawia</a>'},
    edit_content("$1", TEXT),
    file_content(FILE, URL, None),
    file_content(FILE, URL, KEYS),
    file_content(Attachment("Voice message", "audio/ogg", b"Ogg"), URL, None),
]


def test_any_content_is_skipped_or_valid(portal):
    @fuzz(st.sampled_from(CONTENTS), MUTATIONS, share=2)
    def search(content, mutations):
        note(content := mutated(content, mutations))
        envelope = {"event_id": "$2", "sender": "@mara:example.org", "origin_server_ts": 1_780_000_000_000}
        event = nio.Event.parse_event(envelope | {"type": "m.room.message", "content": content})
        if not isinstance(event, nio.RoomMessage):
            return
        original = envelope | {"event_id": "$1", "content": CONTENTS[0]}
        if message := read_message(event.source, ROOM) or read_edit(event.source, original, ROOM):
            assert isinstance(replied_to(event.source["content"]), str | None)
            judge.expect_valid(message)

    with Judge(portal) as judge:
        search()
    assert judge.judged
