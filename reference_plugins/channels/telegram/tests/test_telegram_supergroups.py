"""A group that becomes a supergroup, against the fake."""

import pytest
from fake_telegram import DM, FORUM, GROUP, SUPERGROUP, TOPIC
from telegram_driver import open_driver

from channel_sdk import Choice, PermanentError
from channel_sdk.testing import ChannelConformance, eventually, make_message

pytestmark = pytest.mark.anyio

OLD, NEW = str(GROUP["id"]), str(SUPERGROUP["id"])


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Suite(ChannelConformance):
    """Only for its bench: pytest does not collect a class of this name."""

    plugin = "telegram"
    open_driver = staticmethod(open_driver)


async def hear(bench, text, chat=SUPERGROUP):
    bench.driver.fake.post(chat, text=text)
    return await bench.arrival(text)


async def acknowledged(fake):
    await eventually(lambda: not fake.updates, "the next poll")


@pytest.mark.parametrize("notices", [("to", "from"), ("from", "to"), ("to",), ("from",)], ids="-".join)
async def test_the_chat_keeps_its_id_also_after_a_restart(notices):
    async with Suite().bench() as bench:
        fake = bench.driver.fake
        async with bench.serving():
            before = await hear(bench, "before", GROUP)
            fake.migrate(notices=notices)
            after = await hear(bench, "after")
        async with bench.serving():
            later = await hear(bench, "later")
            await bench.send("send_typing", later)
            await bench.reply(later, "answer")
        assert [message.chat_id for message in (before, after, later)] == [OLD] * 3
        assert fake.posted[int(before.id)]["text"] == "after", "the number has come again"
        assert after.id != before.id
        assert {given["chat_id"] for _, given in fake.calls if "chat_id" in given} == {SUPERGROUP["id"]}


async def test_a_notice_counts_for_the_messages_before_it_in_its_poll():
    async with Suite().running() as bench:
        bench.driver.fake.post(SUPERGROUP, text="early")
        bench.driver.fake.migrate(notices=["to"])
        assert (await bench.arrival("early")).chat_id == OLD


async def test_edits_and_quotes_name_the_supergroups_own_messages():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        before = await hear(bench, "before", GROUP)
        fake.migrate()
        posted = fake.post(SUPERGROUP, text="after")
        fake.reply(posted, text="why?")
        fake.edit(posted["message_id"], text="changed")
        after, reply, edit = [await bench.arrival(text) for text in ("after", "why?", "changed")]
        assert reply.quoted.id == edit.replaces == after.id != before.id
        for message in (before, after, edit):
            await bench.reply(message, "answer")
        quoted = [sent["parameters"].get("reply_parameters", {}).get("message_id") for sent in fake.sent]
        assert quoted == [None, posted["message_id"], posted["message_id"]]


async def test_a_question_can_be_answered_on_either_side_of_the_upgrade():
    async with Suite().running() as bench:
        fake, asking = bench.driver.fake, {"text": "Allow?", "choices": [Choice("Yes", "yes K7")]}
        message = await bench.hear("group")
        await bench.send("send_message", message, **asking)
        fake.migrate()
        second = await bench.send("send_message", message, **asking)
        for question in fake.sent:
            fake.click(question, "yes K7")
        await acknowledged(fake)
        assert [click.chat_id for click in bench.emitted_with("yes K7")] == [OLD, OLD]
        await bench.reply(bench.emitted[-1], "done")
        await bench.send("remove_choices", message, message_id=second)
        assert not bench.driver.choices(NEW)


@pytest.mark.parametrize(("listed", "chat_id"), [({OLD}, OLD), (set(), NEW)])
async def test_a_send_finds_an_upgrade_whose_notices_were_missed(listed, chat_id):
    async with Suite().bench() as bench:
        bench.host.listed_chats = listed
        async with bench.serving():
            message = await bench.hear("group")
            bench.driver.fake.migrate(notices=())
            message_id = await bench.send("send_message", message, text="draft")
            await bench.send("edit_message", message, message_id=message_id, text="final")
        [sent] = bench.driver.fake.sent
        assert (sent["chat"], sent["text"]) == (SUPERGROUP, "final")
        assert "reply_parameters" not in sent["parameters"]
        async with bench.serving():
            assert (await hear(bench, "later")).chat_id == chat_id


async def test_the_new_id_is_used_once_the_configuration_names_it():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        fake.migrate()
        first = await hear(bench, "first")
        bench.host.listed_chats = {NEW}
        second = await hear(bench, "second")
        assert (first.chat_id, second.chat_id, second.id) == (OLD, NEW, "101")
        for message in (first, second):
            await bench.reply(message, "answer")
        assert [sent["parameters"]["reply_parameters"]["message_id"] for sent in fake.sent] == [100, 101]


@pytest.mark.parametrize(("listed", "asked"), [(OLD, NEW), (NEW, OLD)])
async def test_a_question_whose_answer_would_come_under_the_other_id_is_refused(listed, asked):
    async with Suite().running() as bench:
        bench.host.listed_chats = {listed}
        bench.driver.fake.migrate()
        await hear(bench, "before")
        place = make_message(chat_id=asked)
        with pytest.raises(PermanentError, match=f"write {listed} in place of {asked}"):
            await bench.send("send_message", place, text="Allow?", choices=[Choice("Yes", "yes K7")])
        await bench.send("send_message", place, text="no question")
        assert [sent["text"] for sent in bench.driver.fake.sent] == ["no question"]
        assert (await hear(bench, "after")).chat_id == listed


async def test_a_group_that_turns_on_topics_is_answered_in_them():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        fake.migrate(GROUP, FORUM)
        message = await bench.hear("thread")
        await bench.send("send_message", message, text="Allow?", choices=[Choice("Yes", "yes K7")])
        [question] = fake.sent
        assert (question["chat"], question["message_thread_id"]) == (FORUM, TOPIC)
        fake.click(question, "yes K7")
        for heard in (message, await bench.arrival("yes K7")):
            assert (heard.chat_id, heard.thread_id) == (OLD, str(TOPIC))


async def test_forget_names_the_chats_other_id_also_where_no_router_runs():
    async with Suite().bench() as bench:
        async with bench.serving():
            bench.driver.fake.migrate()
            await hear(bench, "after")
        channel = Suite().create(bench.driver.settings, bench.host)
        old, new, other, sender = [
            await channel.call("forget", channel_id="telegram", sender_id=None, chat_id=chat_id)
            for chat_id in (OLD, NEW, str(FORUM["id"]), None)
        ]
        assert (NEW in old, OLD in new, other, sender) == (True, True, None, None)


async def test_only_a_groups_own_first_upgrade_passes_its_id_on():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        notice = {"message_id": 1, "date": 1, "chat": FORUM, "migrate_from_chat_id": GROUP["id"]}
        fake.reply(notice, text="quoted")
        fake.post(FORUM, migrate_from_chat_id=DM["id"])
        fake.post(DM, migrate_to_chat_id=FORUM["id"])
        fake.migrate()
        fake.post(FORUM, migrate_from_chat_id=GROUP["id"])
        fake.post(SUPERGROUP, migrate_from_chat_id=-77)
        assert (await hear(bench, "other", FORUM)).chat_id == str(FORUM["id"])
        assert (await hear(bench, "own")).chat_id == OLD


async def test_strangers_groups_neither_fill_the_store_nor_crowd_out_a_listed_one(monkeypatch):
    monkeypatch.setattr("channel_router_telegram._supergroups.MAX_UPGRADES", 2)
    async with Suite().running() as bench:
        fake, bench.host.listed_chats = bench.driver.fake, {OLD}
        for number in range(1, 6):
            fake.migrate(GROUP | {"id": -number}, SUPERGROUP | {"id": -1000 - number})
        fake.migrate()
        assert (await hear(bench, "listed")).chat_id == OLD
        assert (await hear(bench, "early", fake.chats[-1001])).chat_id == "-1"
        assert len(await bench.host.storage.get("supergroups")) == 3


async def test_a_notice_is_not_acknowledged_until_the_upgrade_is_stored():
    async def fail_to_store(bench):
        async with bench.serving():
            bench.host.storage.failing = True
            bench.driver.fake.migrate()
            await acknowledged(bench.driver.fake)

    async with Suite().bench() as bench:
        with pytest.raises(AssertionError, match="the store is failing"):
            await fail_to_store(bench)
        bench.host.storage.failing = False
        async with bench.serving():
            assert (await hear(bench, "after")).chat_id == OLD
