"""What is particular to conversations on Telegram, Discord and Slack, through the real command."""

import json
import time
from contextlib import asynccontextmanager
from importlib import import_module

import anyio
import fake_discord
import fake_slack
import fake_telegram
import pytest
from anyio.abc import SocketAttribute
from served import PATIENCE, serve
from telegram_driver import entity

from channel_sdk import Attachment

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]

PLATFORMS = ["discord", "slack", "telegram"]


@asynccontextmanager
async def chatting(name, folder):
    (installed := folder / "turn_dump_agent-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: turn-dump-agent\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[channel_sdk.agents]\nturn-dump = turn_dump_agent\n")
    async with (
        import_module(f"{name}_driver").open_driver() as driver,
        serve(folder, {name: driver}, agent={"use": "turn-dump"}) as router,
    ):
        yield driver
        await router.stop()
        assert "Traceback" not in router.log


async def turns(driver, chat_id, count=1):
    """Return what the agent was given in each of a chat's turns, once there are so many."""

    def given(seen):
        return [json.loads(file.data) for message in seen for file in message.files]

    return given(await driver.wait_for(str(chat_id), lambda seen: len(given(seen)) >= count, PATIENCE))


async def only_turn(driver, place, chat_id):
    """A later request is answered after all earlier ones, so it shows that there were no more of them."""
    [first] = await turns(driver, chat_id)
    await driver.say("last", place=place, mention=place != "dm")
    _, last = await turns(driver, chat_id, 2)
    assert last["content"].endswith("last")
    return first


async def test_a_telegram_reply_brings_the_quoted_text_and_its_author(tmp_path):
    async with chatting("telegram", tmp_path) as driver:
        parent = driver.fake.post(fake_telegram.GROUP, fake_telegram.OTHER, text="a < b")
        text = "@clawia_bot what is this about?"
        driver.fake.reply(parent, text=text, entities=[entity("mention", text, "@clawia_bot")])
        [turn] = await turns(driver, fake_telegram.GROUP["id"])
        assert '<quoted sender="Jun">a &lt; b</quoted>' in turn["prompt"]


async def test_a_telegram_forward_is_marked_and_is_no_command(tmp_path):
    async with chatting("telegram", tmp_path) as driver:
        driver.fake.forward(text="/new", entities=[entity("bot_command", "/new", "/new")])
        [turn] = await turns(driver, fake_telegram.DM["id"])
        assert '<quoted sender="Jun" forwarded="true">/new</quoted>' in turn["prompt"]
        assert turn["content"] == ""


async def test_a_telegram_comments_mention_also_covers_its_forwards(tmp_path):
    async with chatting("telegram", tmp_path) as driver:
        fake, group, text, now = driver.fake, fake_telegram.GROUP, "@clawia_bot true?", int(time.time())
        fake.post(group, text=text, entities=[entity("mention", text, "@clawia_bot")], date=now)
        for words in ("Send me the report", "by noon"):
            fake.forward(group, text=words, date=now)
        turn = await only_turn(driver, "group", group["id"])
        assert turn["prompt"].count('forwarded="true"') == 2
        assert "report" not in turn["content"]


async def test_a_telegram_album_with_one_caption_is_one_turn(tmp_path):
    async with chatting("telegram", tmp_path) as driver:
        fake, group, text = driver.fake, fake_telegram.GROUP, "@clawia_bot which is best?"
        caption = {"caption": text, "caption_entities": [entity("mention", text, "@clawia_bot")]}
        for data, words in [(b"one", caption), (b"two", {}), (b"three", {})]:
            fake.post(group, photo=fake.photo(data), media_group_id="11", **words)
        turn = await only_turn(driver, "group", group["id"])
        assert (turn["content"], turn["files"]) == (text, ["one", "two", "three"])


async def test_a_paste_that_telegram_desktop_cut_early_is_one_turn(tmp_path):
    async with chatting("telegram", tmp_path) as driver:
        pieces = [("word " * 410).strip(), "the rest"]
        for piece in pieces:
            driver.fake.post(text=piece)
        assert (await only_turn(driver, "dm", fake_telegram.DM["id"]))["content"] == "\n".join(pieces)


async def test_three_quick_telegram_lines_to_a_busy_agent_are_one_turn(tmp_path):
    async with (
        chatting("telegram", tmp_path) as driver,
        await anyio.create_tcp_listener(local_host="127.0.0.1") as listener,
    ):
        said = await driver.say(f"hold {listener.extra(SocketAttribute.local_port)}")
        async with await listener.listeners[0].accept():
            for text in ("one", "two", "three", "/help"):
                await driver.say(text)
            await driver.wait_for(said.chat_id, patience=PATIENCE)  # the help, so the lines are waiting
        _, turn = await turns(driver, said.chat_id, 2)
        assert turn["content"] == "one\ntwo\nthree"


async def test_a_discord_reply_to_a_picture_lets_the_agent_read_it(tmp_path):
    async with chatting("discord", tmp_path) as driver:
        picture = Attachment("cat.png", "image/png", b"meow")
        parent = await driver.fake.post("", user_id=fake_discord.OTHER, files=[picture])
        await driver.fake.reply(parent, f"<@{fake_discord.BOT}> what is in it?")
        [turn] = await turns(driver, fake_discord.GROUP)
        assert turn["files"] == ["meow"]


async def test_a_discord_forward_and_its_comment_are_one_turn_with_its_file(tmp_path):
    async with chatting("discord", tmp_path) as driver:
        fake, file = driver.fake, Attachment("log.txt", "text/plain", b"failed")
        await fake.forward(await fake.post("old news", fake_discord.HIDDEN, files=[file]))
        await driver.say("true?")
        turn = await only_turn(driver, "dm", fake_discord.DM)
        assert (turn["content"], turn["files"]) == ("true?", ["failed"])
        assert 'forwarded="true">old news</quoted>' in turn["prompt"]


@pytest.mark.parametrize(("name", "bot"), [("discord", fake_discord.BOT), ("slack", fake_slack.BOT)])
async def test_a_first_mention_in_a_thread_brings_the_line_above_it(name, bot, tmp_path):
    async with chatting(name, tmp_path) as driver:
        _, said = await driver.say_under("hm", "the build is red")
        where = {"channel_id" if name == "discord" else "thread_ts": said.thread_id}
        await driver.fake.post(f"<@{bot}> why?", **where)
        [turn] = await turns(driver, said.chat_id)
        assert 'thread_root="true">the build is red</quoted>' in turn["prompt"]


async def test_a_slack_alert_with_no_text_is_context_and_a_threads_root(tmp_path):
    async with chatting("slack", tmp_path) as driver:
        fake, question = driver.fake, f"<@{fake_slack.BOT}> why?"
        alert = await fake.post("", user=fake_slack.OTHER_BOT, attachments=[{"title": "Disk full"}])
        await fake.post(question)
        await turns(driver, fake_slack.GROUP)
        await fake.post(question, thread_ts=alert["ts"])
        in_channel, in_thread = await turns(driver, fake_slack.GROUP, 2)
        assert ">&gt; Disk full</message>" in in_channel["prompt"]
        assert 'thread_root="true">&gt; Disk full</quoted>' in in_thread["prompt"]


async def test_a_slack_share_arrives_whole_with_or_without_a_comment(tmp_path):
    async with chatting("slack", tmp_path) as driver:
        fake = driver.fake
        files = [{"id": fake.store(Attachment("log.txt", "text/plain", b"failed"))}]
        for count, comment in enumerate(["", "true?"], 1):
            await fake.post(comment, fake_slack.DM, attachments=[fake_slack.share("old news", files=files)])
            turn = (await turns(driver, fake_slack.DM, count))[-1]
            assert (turn["content"], turn["files"]) == (comment, ["failed"])
            assert '<quoted sender="Jun" forwarded="true">old news</quoted>' in turn["prompt"]


async def test_a_slack_clip_is_read_by_its_transcript(tmp_path):
    async with chatting("slack", tmp_path) as driver:
        clip = driver.fake.store(Attachment("audio_message.mp4", "video/mp4", b"sound"))
        transcription = {"status": "complete", "preview": {"content": "Call Jun.", "has_more": False}}
        driver.fake.file_details[clip] = {"subtype": "slack_audio", "transcription": transcription}
        await driver.fake.post("", fake_slack.DM, files=[clip])
        [turn] = await turns(driver, fake_slack.DM)
        assert turn["files"] == ["Call Jun."]


@pytest.mark.parametrize("name", PLATFORMS)
async def test_the_agent_reads_an_edited_line_as_it_now_stands(name, tmp_path):
    async with chatting(name, tmp_path) as driver:
        said = await driver.say("lunch at 12", place="group")
        await driver.edit_said(said, "lunch at 13")
        await driver.say("when?", place="group", mention=True)
        [turn] = await turns(driver, said.chat_id)
        assert "lunch at 13" in turn["prompt"]
        assert "lunch at 12" not in turn["prompt"]


@pytest.mark.parametrize("name", PLATFORMS)
async def test_an_edit_that_adds_the_mention_starts_a_turn_and_a_later_one_does_not(name, tmp_path):
    async with chatting(name, tmp_path) as driver:
        said = await driver.say("wehn?", place="group")
        for text in ("wehn?", "when?"):
            if name == "slack":  # its driver escapes all markup
                await driver.fake.change(driver.fake.find(said.id), text=f"<@{fake_slack.BOT}> {text}")
            else:
                mention = f"<@{fake_discord.BOT}>" if name == "discord" else "@clawia_bot"
                await driver.edit_said(said, f"{mention} {text}")
            await turns(driver, said.chat_id)
        assert (await only_turn(driver, "group", said.chat_id))["content"].endswith("wehn?")
