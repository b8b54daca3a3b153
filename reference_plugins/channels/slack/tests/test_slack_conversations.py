"""Threads' first messages, alerts, shares, edits and audio clips, against the fake."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from fake_slack import BOT, BOT_ID, DM, GROUP, OTHER, OTHER_BOT, USER, refusal, share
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
    (
        {
            "blocks": [
                {"type": "alert", "text": text("Down")},
                {
                    "type": "carousel",
                    "elements": [{"type": "card", "title": text("db1"), "body": text("full")}],
                },
                {
                    "type": "container",
                    "title": text("Hosts", "plain_text"),
                    "child_blocks": [{"type": "data_table", "rows": [[text("db2", "raw_text")]]}],
                },
                {"type": "layout", "rows": [], "fallback": [{"type": "section", "text": text("at noon")}]},
            ]
        },
        "> Down\n> db1\n> full\n> Hosts\n> | db2 |\n> at noon",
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


TABLE = {
    "type": "table",
    "rows": [
        [text("/new", "raw_text"), None, rich({"type": "user", "user_id": OTHER})],
        [
            text("@types/node &lt; a|b\r\nc", "raw_text"),
            {"type": "raw_number", "value": 1200, "text": "1,200"},
            rich({"type": "link", "url": "https://a.example", "text": "a>b"}),
        ],
        5,
        [{"type": "rich_text_section"}, rich({"type": "date", "timestamp": 0, "fallback": "1 Jan"})],
    ],
}
ROWS = "| /new |  | @Jun |\n| @types/node &lt; a\\|b c | 1,200 | a>b (https://a.example) |\n|  | 1 Jan |"


@pytest.mark.parametrize("comment", ["", "which?"])
@pytest.mark.parametrize("is_attached", [True, False])
async def test_a_pasted_table_is_part_of_the_message_also_as_a_root(comment, is_attached):
    async with Suite().running() as bench:
        blocks = [rich(text(comment, "text"))] + ([] if is_attached else [TABLE])
        cards = [{"id": 1, "blocks": [TABLE], "fallback": "[no preview available]"}] if is_attached else None
        root = await bench.driver.fake.post(comment, DM, blocks=blocks, attachments=cards)
        [message] = await taken(bench)
        assert (message.content, message.quoted) == (f"{comment}\n{ROWS}".strip(), None)
        assert (await bench.fetch(message, root["ts"])).content == message.content


@pytest.mark.parametrize("cell", [text("@clawia", "raw_text"), rich({"type": "user", "user_id": BOT})])
async def test_a_cell_does_not_call_the_bot_but_is_read_exactly_once_the_sender_has(cell):
    async with Suite().running() as bench:
        fake, blocks = bench.driver.fake, [{"type": "table", "rows": [[cell, text("a@b.org", "raw_text")]]}]
        root = await fake.post("!new", blocks=blocks)
        await fake.post(f"<@{BOT}>", blocks=blocks)
        idle, asked = await taken(bench)
        assert (idle.content, idle.mentions_bot) == ("!new\n| clawia | a@b.org |", False)
        assert asked.content == "@clawia\n| @clawia | a@b.org |"
        assert (await bench.fetch(asked, root["ts"])).content == "!new\n| @clawia | a@b.org |"


@pytest.mark.parametrize(("fields", "title"), [({"title": "Leads"}, "Leads\n"), ({"author_name": "Jun"}, "")])
async def test_a_table_in_somebody_elses_card_is_only_a_quote(fields, title):
    async with Suite().running() as bench:
        await bench.driver.fake.post("look", attachments=[fields | {"blocks": [TABLE]}])
        [message] = await taken(bench)
        assert (message.content, message.quoted) == ("look", Quote(title + ROWS, is_forward=True))


async def test_a_table_in_a_share_or_a_preview_is_not_the_senders():
    async with Suite().running() as bench:
        cards = [PREVIEW | {"blocks": [TABLE]}, share("", blocks=[TABLE])]
        await bench.driver.fake.post("look", attachments=cards)
        [message] = await taken(bench)
        assert (message.content, message.quoted.content) == ("look", ROWS)


@pytest.mark.parametrize(
    ("author", "is_mention"),
    [({"user": BOT}, True), (HOOK | {"bot_id": BOT_ID}, True), ({"user": OTHER}, False), (HOOK, False)],
)
async def test_a_reply_that_is_also_sent_to_the_channel_counts_in_the_bots_thread(author, is_mention):
    async with Suite().running() as bench:
        root = await bench.driver.fake.post("done", **author)
        await bench.driver.fake.post("why?", subtype="thread_broadcast", thread_ts=root["ts"])
        reply = await bench.arrival("why?")
        assert (reply.mentions_bot, reply.thread_id) == (is_mention, root["ts"])


async def test_the_bots_echo_is_not_emitted_but_moves_the_cursor_and_can_be_quoted():
    async with Suite().running() as bench:
        question = await bench.hear("group")
        await bench.reply(question, "at noon")
        await bench.driver.fake.post("to a stranger", DM, BOT)
        [ts] = bench.driver.fake.sent
        assert await taken(bench) == [question]
        assert [cursor["ts"] for cursor in (await bench.host.storage.items()).values()] == [ts]
        assert await bench.fetch(question, ts) == Quote("at noon", BOT, "clawia", ts)


@asynccontextmanager
async def outage(bench):
    """What is said inside is found only in history. Gives the message that was heard before."""
    fake = bench.driver.fake
    async with bench.serving():
        heard = await fake.post("heard")
        await taken(bench)
    await eventually(lambda: not fake.sockets, "the socket to close")
    bench.emitted.clear()
    yield heard
    fake.unacknowledged.clear()


async def caught_up(bench):
    async with bench.serving():
        await bench.arrival("last")
    return [message.content for message in bench.emitted]


async def test_a_catch_up_follows_short_and_empty_pages_and_leaves_out_the_bots_echo():
    async with Suite().bench() as bench:
        fake = bench.driver.fake
        async with outage(bench) as heard:
            for word in "abc":
                await fake.post(word, thread_ts=heard["ts"])
            await fake.post("d")
            await fake.post("echo", user=BOT)
            await fake.post("last")
        fake.page_size = 2
        empty = {"ok": True, "messages": [], "has_more": True, "response_metadata": {"next_cursor": "0"}}
        fake.fail("conversations.history", web.json_response(empty))
        assert await caught_up(bench) == [*"abcd", "last"]


async def test_an_echo_that_slack_tries_again_after_a_catch_up_does_not_take_the_cursor_back():
    async with Suite().bench() as bench:
        fake = bench.driver.fake
        async with outage(bench):
            await fake.post("echo", user=BOT)
            retries = dict(fake.unacknowledged)
            last = await fake.post("last")
        fake.unacknowledged |= retries
        async with bench.serving():
            assert [message.content for message in await taken(bench)] == ["last"]
        assert [cursor["ts"] for cursor in (await bench.host.storage.items()).values()] == [last["ts"]]


async def test_a_message_that_comes_late_is_heard_and_does_not_take_the_cursor_back():
    async with Suite().running() as bench:
        newest = await bench.driver.fake.post("newest")
        await bench.driver.fake.post("late", ts="1.000010")
        assert [message.content for message in await taken(bench)] == ["newest", "late"]
        assert [cursor["ts"] for cursor in (await bench.host.storage.items()).values()] == [newest["ts"]]


async def test_a_catch_up_has_a_limit_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr("channel_router_slack._history.MAX_MISSED_MESSAGES", 3)
    async with Suite().bench() as bench:
        async with outage(bench):
            for word in [*"abc", "last"]:
                await bench.driver.fake.post(word)
        bench.driver.fake.page_size = 2
        assert await caught_up(bench) == ["b", "c", "last"]
        assert "only a part" in caplog.text


@pytest.mark.parametrize(
    ("code", "expected"), [("ratelimited", ["reply", "last"]), ("thread_not_found", ["last"])]
)
async def test_a_thread_that_is_refused_neither_ends_nor_restarts_a_catch_up(code, expected, monkeypatch):
    monkeypatch.setattr("channel_sdk.Backoff.next_delay", lambda _: 0)
    async with Suite().bench() as bench:
        fake = bench.driver.fake
        async with outage(bench) as heard:
            await fake.post("reply", thread_ts=heard["ts"])
            await fake.post("last")
        fake.fail("conversations.replies", refusal(code))
        assert await caught_up(bench) == expected
        assert fake.calls.count("conversations.history") == 1


async def test_a_command_can_follow_the_mention():
    async with Suite().running() as bench:
        await bench.driver.fake.post(f"<@{BOT}> !new")
        [message] = await taken(bench)
        assert (message.content, message.mention_text) == ("@clawia !new", "@clawia")
        assert bench.manifest.reserves_slash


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
        assert [each.content for each in await taken(bench)] == ["one", "two"]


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
        async with outage(bench):
            missed = await fake.post("one")
        await fake.change(missed, text="two")
        async with bench.serving():
            found = [(message.content, message.replaces) for message in await taken(bench)]
        assert found == [("two", None), ("two", missed["ts"])]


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
