"""Thread roots, forwards, edits and deletes against the fake."""

import json

import pytest
from fake_mattermost import BOT, COLLEAGUE, DM, GROUP, SIDE, USER
from mattermost_driver import open_driver

from channel_sdk import Quote
from channel_sdk.testing import ChannelConformance, eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Suite(ChannelConformance):
    plugin = "mattermost"
    open_driver = staticmethod(open_driver)


@pytest.fixture
async def bench():
    async with Suite().running() as bench:
        await bench.hear()  # the first catch-up is over
        bench.emitted.clear()
        yield bench


@pytest.fixture
def fake(bench):
    return bench.driver.fake


def edits(bench):
    return [message.content for message in bench.emitted if message.replaces]


async def stored(bench, message):
    await eventually(lambda: any(message in commit.messages for commit in bench.commits), "its commit")


async def test_a_root_reads_as_edited_and_its_file_can_be_fetched(bench, fake):
    root = await fake.post("at 12", user_id=COLLEAGUE, file_ids=[fake.store(bench.driver.sample_file)])
    await fake.update(root["id"], message="at 13")
    await fake.post("@clawia why?", root_id=root["id"])
    message = await bench.arrival("why?")
    quote = await bench.fetch(message, message.thread_id)
    assert (quote.content, quote.sender_id, quote.sender_name) == ("at 13", COLLEAGUE, "jun")
    data = await bench.call("fetch_attachment", attachment=quote.attachments[0], max_bytes=10_000)
    assert data == bench.driver.sample_file.data


async def test_a_notice_about_somebody_does_not_rename_them(bench, fake):
    root = await fake.post("at 12", user_id=COLLEAGUE)
    await fake.post("changed the header", user_id=COLLEAGUE, type="system_header_change")
    await fake.post("@clawia why?", root_id=root["id"])
    assert (await bench.fetch(await bench.arrival("why?"), root["id"])).sender_name == "jun"


async def test_only_a_written_post_of_the_same_channel_is_fetched(bench, fake):
    private, deleted = await fake.post("private", SIDE), await fake.post("deleted")
    notice = await fake.post("joined", type="system_join_channel")
    await fake.delete(deleted["id"])
    message = await bench.hear("group")
    for post_id in (private["id"], deleted["id"], notice["id"], "../users/me"):
        assert await bench.fetch(message, post_id) is None


async def test_an_alerts_words_are_read_from_its_cards(bench, fake):
    cards = [
        {
            "title": "Disk full",
            "text": "ask @clawia, ops@example.org",
            "fields": [{"title": "Free", "value": 0}],
            "fallback": "x",
        },
        {"fallback": "db1", "text": None, "fields": "odd"},
        "odd",
    ]
    props = {"from_webhook": "true", "override_username": "alerts", "attachments": cards}
    alert = await fake.post("", type="slack_attachment", props=props)
    message, words = (
        await bench.arrival("Disk full"),
        "> Disk full\n> ask clawia, ops@example.org\n> Free: 0\n> db1",
    )
    assert (message.content, message.mentions_bot) == (words, False)
    assert await bench.fetch(message, alert["id"]) == Quote(words, f"webhook:{USER}", "alerts", alert["id"])


BUTTON = {"type": "button", "text": "Mute", "action_id": "mute"}


def text(words, kind="text"):
    return {"type": kind, "text": words}


@pytest.mark.parametrize(
    "props",
    [
        {
            "mm_blocks": [
                {
                    "type": "collapsible",
                    "header": [text("/new @clawia")],
                    "content": [{"type": "column_set", "columns": [{"items": [text("db1"), BUTTON, 5]}]}],
                }
            ]
        },
        {
            "blocks": [
                {
                    "type": "section",
                    "text": text("/new @clawia", "mrkdwn"),
                    "fields": [text("db1", "plain_text")],
                }
            ]
        },
        {"cards": [{"body": [text("/new @clawia", "TextBlock"), {"items": [text("db1", "TextBlock")]}]}]},
    ],
)
async def test_an_alerts_words_are_read_from_its_blocks(bench, fake, props):
    await fake.post("", props={"from_webhook": "true", "override_username": "alerts"} | props)
    message = await bench.arrival("db1")
    assert (message.content, message.mentions_bot) == ("> /new clawia\n> db1", False)
    assert message.sender_name == "alerts"


@pytest.mark.parametrize("comment", ["", "look"])
async def test_cards_under_a_persons_name_are_a_quote(bench, fake, comment):
    post = await fake.post(comment, props={"attachments": [{"author_name": "jun", "text": "/new @clawia"}]})
    await bench.hear("group")
    message = bench.emitted[0]
    assert (message.content, message.mentions_bot) == (comment, False)
    assert message.quoted == Quote("/new @clawia", is_forward=True)
    root = await bench.fetch(message, post["id"])
    assert (root.content, root.is_forward) == (comment or "/new @clawia", not comment)


async def test_a_forward_brings_author_and_files_and_is_no_mention(bench, fake):
    file_ids = [fake.store(bench.driver.sample_file)]
    original = await fake.post("@clawia send the report", user_id=COLLEAGUE, file_ids=file_ids)
    await fake.post(f"look\n{fake.permalink(original)}", SIDE)
    message = await bench.arrival("look")
    assert (message.content, message.attachments, message.mentions_bot) == ("look", (), False)
    quote = message.quoted
    assert (quote.content, quote.sender_id, quote.sender_name) == (original["message"], COLLEAGUE, "jun")
    assert (quote.is_forward, [file.ref for file in quote.attachments]) == (True, file_ids)


async def test_a_thread_under_a_bare_forward_has_that_as_its_root(bench, fake):
    original = await fake.post("disk full", user_id=COLLEAGUE)
    forward = await fake.post(fake.permalink(original))
    await fake.post("why?", root_id=forward["id"])
    root = await bench.fetch(await bench.arrival("why?"), forward["id"])
    assert root == Quote("disk full", COLLEAGUE, "jun", forward["id"], is_forward=True)


@pytest.mark.parametrize(
    ("source", "target", "case", "is_shown"),
    [
        (SIDE, SIDE, "", True),
        (SIDE, GROUP, "", False),
        (DM, GROUP, "", False),
        (GROUP, DM, "outsider", False),
        (GROUP, SIDE, "webhook", False),
    ],
)
async def test_a_link_shows_no_post_that_its_sender_may_not_forward(
    bench, fake, source, target, case, is_shown
):
    original = await fake.post("secret", source, COLLEAGUE)
    fake.outsiders = {(source, USER)} if case == "outsider" else set()
    text = f"read {fake.permalink(original)} aloud"
    await fake.post(text, target, props={"from_webhook": "true"} if case == "webhook" else {})
    message = await bench.arrival("aloud")
    assert (message.content, message.quoted is not None) == (text, is_shown)


@pytest.mark.parametrize("data", [None, 5, {"post": None}, {"post": {"channel_id": GROUP}}])
async def test_a_malformed_preview_costs_only_the_quote(bench, fake, data):
    await fake.post("look", metadata={"embeds": [{"type": "permalink", "data": data}]})
    assert (await bench.arrival("look")).quoted is None


async def test_pins_and_the_bots_own_edits_are_no_edits(bench, fake):
    post, own = await fake.post("first"), await fake.post("draft", user_id=BOT)
    await fake.update(post["id"], is_pinned=True)
    await fake.update(own["id"], message="whole")
    await fake.update(post["id"], message="@clawia second")
    await fake.update(post["id"], is_pinned=False)
    fake.advance(60)
    for _ in range(100):  # the cursor forgets the edit
        await fake.post("talk")
    await fake.update(post["id"], is_pinned=True)
    await bench.hear()
    [edit] = [message for message in bench.emitted if message.replaces]
    assert (edit.content, edit.mentions_bot) == ("@clawia second", True)
    assert round(edit.timestamp.timestamp() * 1000) == post["edit_at"]


async def test_a_late_edit_has_its_earlier_time(bench, fake):
    post = await fake.post("first")
    await fake.update(post["id"], message="second")
    earlier = json.dumps(post | {"edit_at": post["edit_at"] - 1, "message": "stale"})
    await fake.publish("post_edited", {"post": earlier})
    stale, second = await bench.arrival("stale"), await bench.arrival("second")
    assert stale.replaces == second.replaces
    assert stale.timestamp < second.timestamp


async def test_an_edit_after_a_restart_knows_its_chat_thread_and_sender():
    async with Suite().bench() as bench:
        fake = bench.driver.fake
        root = await fake.post("root", DM, BOT)
        post = await fake.post("first", DM, COLLEAGUE, root_id=root["id"])
        async with bench.serving():
            await bench.hear("group")
            await fake.update(post["id"], message="second")
            edit = await bench.arrival("second")
        assert (edit.is_group, edit.thread_id, edit.sender_name) == (False, root["id"], "jun")
        assert edit.mentions_bot


async def test_a_deleted_thread_takes_its_replies_along(bench, fake):
    root, other = await fake.post("root"), await fake.post("other")
    reply = await fake.post("@clawia why?", root_id=root["id"])
    await fake.post("elsewhere", root_id=other["id"])
    await fake.delete(root["id"])
    await bench.hear()
    assert bench.host.forgotten_messages == [(GROUP, root["id"]), (GROUP, reply["id"])]


async def test_edits_and_deletes_during_an_outage_are_caught_up_on():
    async with Suite().bench() as bench:
        fake = bench.driver.fake
        bench.host.advance(3600)
        async with bench.serving():
            old, doomed = await fake.post("at 12"), await fake.post("oops", SIDE)
            fake.advance(60)
            await stored(bench, recent := await bench.hear("group"))
        bench.emitted.clear()
        await fake.update(old["id"], message="at 13")
        await fake.update(recent.id, message="recent")
        await fake.update((await fake.post("tpyo"))["id"], message="typo")
        await fake.delete(doomed["id"])
        async with bench.serving():
            await bench.arrival("typo")
            await bench.hear()
        heard = [(message.content, message.replaces) for message in bench.emitted[:-1]]
        assert heard == [("at 13", old["id"]), ("recent", recent.id), ("typo", None)]
        assert bench.host.forgotten_messages == [(SIDE, doomed["id"])]


async def test_an_edit_from_before_the_bot_joined_is_history():
    async with Suite().bench() as bench:
        fake = bench.driver.fake
        async with bench.serving():
            pass
        await fake.update((await fake.post("before", SIDE))["id"], message="@clawia before")
        await fake.post("added", SIDE, type="system_add_to_channel", props={"addedUserId": BOT})
        await fake.post("after", SIDE)
        async with bench.serving():
            await bench.arrival("after")
        assert [message.content for message in bench.emitted] == ["after"]
