"""Threads' first messages, alerts, shares, edits and audio clips, against the fake."""

import pytest
from fake_slack import BOT, DM, GROUP, OTHER, OTHER_BOT, USER, refusal, share
from slack_driver import open_driver

from channel_sdk import Attachment, Quote, TemporaryError
from channel_sdk.testing import ChannelConformance, eventually

pytestmark = pytest.mark.anyio

PICTURE = Attachment("cat.png", "image/png", b"meow")
PREVIEW = {"from_url": "https://example.org", "title": "A page", "text": "/new"}
HOOK = {"user": None, "subtype": "bot_message", "bot_id": "B0HOOK", "username": "Alerts"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def time_for_look_ups(monkeypatch):
    monkeypatch.setattr("channel_router_slack._names.LOOK_UP_SECONDS", 30)
    monkeypatch.setattr("channel_router_slack._receiver.HISTORY_SECONDS", 30)


class Suite(ChannelConformance):
    """Only for its bench: pytest does not collect a class of this name."""

    plugin = "slack"
    open_driver = staticmethod(open_driver)


async def taken(bench):
    await eventually(lambda: not bench.driver.fake.unacknowledged, "the acknowledgements")
    return bench.emitted


def text(words, kind="mrkdwn"):
    return {"type": kind, "text": words}


def rich(*elements):
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": list(elements)}]}


ALERTS = [
    (
        {
            "attachments": [
                {"pretext": "Firing", "title": "Disk", "text": "91% &gt; 90%", "fallback": "short"},
                {"fields": [{"title": "owner", "value": f"<@{OTHER}>"}, {"value": f"<@{BOT}>"}]},
                PREVIEW,
            ]
        },
        "> Firing\n> Disk\n> 91% > 90%\n> owner: Jun\n> clawia",
    ),
    ({"attachments": [{"fallback": "Build passed", "color": "good"}]}, "> Build passed"),
    ({"attachments": [{"text": "\x1b[0m@clawia.go"}]}, "> [0m@clawia.go"),
    ({"attachments": [{"text": "/new @clawia ops@example.org"}]}, "> /new clawia ops@example.org"),
    (
        {
            "text": "Disk",
            "attachments": [
                {"title": 7, "fields": [{"title": "Free", "value": 0}, {"value": [1]}, 5]},
                None,
                {"fields": 5, "blocks": 5},
            ],
        },
        "Disk\n> 7\n> Free: 0",
    ),
    ({"text": "Down", "blocks": [{"type": "section", "text": text("Down")}]}, "Down"),
    ({"attachments": [{"blocks": [{"type": "section", "text": text("Down")}], "fallback": "x"}]}, "> Down"),
    (
        {
            "text": "New alert",
            "blocks": [
                {"type": "header", "text": text("a <b> c", "plain_text")},
                {"type": "section", "fields": [text("web-1"), text("web-2")]},
                {"type": "actions", "elements": [{"type": "button", "text": text("Mute", "plain_text")}]},
                {"type": "context", "elements": [{"type": "image", "alt_text": "logo"}, text("at noon")]},
            ],
        },
        "New alert\n> a <b> c\n> web-1\n> web-2\n> at noon",
    ),
    ({"text": "Down", "blocks": [{"type": "section", "text": text("Down again")}]}, "> Down again"),
    ({"text": "*Down*", "blocks": [rich(text("Down", "text"))]}, "*Down*"),
    (
        {"blocks": [rich(text("see ", "text"), {"type": "link", "url": "https://a.example", "text": "log"})]},
        "> see log (https://a.example)",
    ),
]


@pytest.mark.parametrize(("fields", "words"), ALERTS)
async def test_an_alerts_words_are_read_as_a_message_and_as_a_threads_root(fields, words):
    async with Suite().running() as bench:
        fake = bench.driver.fake
        root = await fake.post(**{"text": ""} | fields | HOOK)
        await fake.post("why?", thread_ts=root["ts"])
        alert, question = await taken(bench)
        assert (alert.content, alert.is_bot, alert.mentions_bot) == (words, True, False)
        assert "conversations.replies" not in fake.calls
        assert await bench.fetch(question, root["ts"]) == Quote(words, "B0HOOK", "Alerts", root["ts"])


async def test_cards_under_a_persons_name_are_a_quote():
    async with Suite().running() as bench:
        await bench.driver.fake.post("", attachments=[PREVIEW, {"text": f"/new <@{BOT}>"}])
        [message] = await taken(bench)
        assert (message.content, message.mentions_bot) == ("", False)
        assert message.quoted == Quote("/new @clawia", is_forward=True)


async def test_a_root_is_read_as_it_now_stands_with_its_files_and_only_from_its_chat():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        root = await fake.post("at 12", user=OTHER, files=[fake.store(PICTURE)])
        private = await fake.post("secret", DM)
        await fake.post("why?", thread_ts=root["ts"])
        question = await bench.arrival("why?")
        await fake.change(root, text="at 13")
        quote = await bench.fetch(question, root["ts"])
        [file] = quote.attachments
        assert quote == Quote("at 13", OTHER, "Jun", root["ts"], (file,))
        assert await bench.call("fetch_attachment", attachment=file, max_bytes=100) == PICTURE.data
        assert await bench.fetch(question, private["ts"]) is None
        fake.fail("conversations.replies", refusal("ratelimited", 429))
        with pytest.raises(TemporaryError):
            await bench.fetch(question, root["ts"])


async def test_a_deleted_root_is_forgotten_and_is_no_root():
    async with Suite().running() as bench:
        root, _ = await bench.driver.say_under("why?", "withdrawn")
        await bench.driver.delete_said(root)
        _, question = await taken(bench)
        assert bench.host.forgotten_messages == [(GROUP, root.id)]
        assert await bench.fetch(question, root.id) is None


@pytest.mark.parametrize("comment", ["", "is this right?"])
async def test_a_share_is_a_forward_with_its_author_and_files(comment):
    async with Suite().running() as bench:
        fake = bench.driver.fake
        files = [{"id": fake.store(PICTURE), "name": "cat.png", "mimetype": "image/png"}]
        linked = share("linked", is_share=False)
        await fake.post(comment, attachments=[PREVIEW, linked, share(f"<@{BOT}> <#{GROUP}>", files=files)])
        [message] = await taken(bench)
        [file] = message.quoted.attachments
        assert (message.content, message.attachments, message.mentions_bot) == (comment, (), False)
        assert message.quoted == Quote("@clawia #ops", OTHER, "Jun", attachments=(file,), is_forward=True)
        assert await bench.call("fetch_attachment", attachment=file, max_bytes=100) == PICTURE.data


@pytest.mark.parametrize(
    "fields",
    [
        {"blocks": [{"type": "section", "text": text("Down")}]},
        {"message_blocks": [{"message": {"blocks": [rich(text("Down", "text"))]}}]},
        {"attachments": [{"title": "Down"}]},
        {"fallback": "Down"},
    ],
)
async def test_a_shared_alert_is_read_also_as_a_root_and_is_not_a_bots_own_words(fields):
    async with Suite().running() as bench:
        fake = bench.driver.fake
        root = await fake.post("", user=OTHER_BOT, attachments=[share("", **fields)])
        await fake.post("why?", thread_ts=root["ts"])
        message, question = await taken(bench)
        assert (message.content, message.quoted.content) == ("", "Down")
        assert await bench.fetch(question, root["ts"]) == message.quoted


@pytest.mark.parametrize("card", [None, share(5), share("old", author_id=5), share("old", files=[{}])])
async def test_a_malformed_share_costs_only_the_quote(card):
    async with Suite().running() as bench:
        await bench.driver.fake.post("comment", attachments=[card])
        assert [(message.content, message.quoted) for message in await taken(bench)] == [("comment", None)]


async def test_previews_counters_transcripts_and_the_bots_own_edits_are_no_edits():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        message, own = await fake.post("one", files=[fake.store(PICTURE)]), await fake.post("draft", user=BOT)
        await fake.change(message, attachments=[PREVIEW])
        await fake.change(message, text="two")
        await fake.change(message, reply_count=1, thread_ts=message["ts"])
        await fake.change(message, attachments=[share("linked", is_share=False)])
        await fake.change(message, files=[message["files"][0] | {"transcription": {"status": "complete"}}])
        await fake.change(own, text="final")
        assert [each.content for each in await taken(bench)] == ["one", "draft", "two"]


async def test_an_edit_has_its_own_time_and_mention_and_leaves_the_cursor():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        message = await fake.post("one", thread_ts="1.000010")
        change = await fake.change(message, text=f"<@{BOT}> two")
        _, edit = await taken(bench)
        assert (edit.id, edit.replaces, edit.thread_id) == (change["ts"], message["ts"], "1.000010")
        assert (edit.sender_id, edit.mentions_bot) == (USER, True)
        assert edit.timestamp.timestamp() == float(change["ts"])
        assert not bench.commits[-1].values


async def test_an_alert_that_changes_its_card_is_edited():
    async with Suite().running() as bench:
        alert = await bench.driver.fake.post("", attachments=[{"title": "Firing"}], **HOOK)
        await bench.driver.fake.change(alert, attachments=[{"title": "Resolved"}])
        first, edit = await taken(bench)
        assert (edit.content, edit.replaces, edit.sender_id) == ("> Resolved", first.id, "B0HOOK")


async def test_an_edit_follows_its_message_when_that_is_read_from_history():
    async with Suite().bench() as bench:
        fake = bench.driver.fake
        async with bench.serving():
            await fake.post("heard")
            await taken(bench)
        await eventually(lambda: not fake.sockets, "the socket to close")
        missed = await fake.post("one")
        fake.unacknowledged.clear()
        await fake.change(missed, text="two")
        async with bench.serving():
            found = [(message.content, message.replaces) for message in await taken(bench)]
        assert found == [("heard", None), ("two", None), ("two", missed["ts"])]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (("audio_message.m4a", "audio/mp4"), ("audio_message.m4a", "audio/mp4")),
        (("audio_message.mp4", "video/mp4"), ("audio_message.mp4", "audio/mp4")),
        (("Audio clip (10.30)", "video/webm"), ("Audio clip (10.30)", "audio/webm")),
    ],
)
async def test_a_clip_is_audio(given, expected):
    async with Suite().running() as bench:
        clip = {"id": "F1", "subtype": "slack_audio", "name": given[0], "mimetype": given[1]}
        await bench.driver.fake.post("", DM, attachments=[share("", files=[clip])])
        [file] = (await taken(bench))[0].quoted.attachments
        assert (file.filename, file.media_type) == expected


@pytest.mark.parametrize(
    ("transcription", "transcript"),
    [
        ({"status": "complete", "preview": {"content": "Call Jun.", "has_more": False}}, "Call Jun."),
        ({"status": "complete", "preview": {"content": "Call", "has_more": True}}, None),
        ({"status": "processing"}, None),
    ],
)
async def test_slacks_transcript_is_used_only_if_it_is_whole(transcription, transcript):
    async with Suite().running() as bench:
        fake = bench.driver.fake
        clip = fake.store(Attachment("audio_message.m4a", "audio/mp4", b"sound"))
        fake.file_details[clip] = {"subtype": "slack_audio", "transcription": transcription}
        await fake.post("", DM, files=[clip])
        [message] = await taken(bench)
        assert (message.content, message.attachments[0].transcript) == ("", transcript)
