"""What is particular to conversations on LINE, WhatsApp and Teams, through the real command."""

from contextlib import asynccontextmanager
from importlib import import_module

import fake_line
import fake_msteams
import fake_whatsapp
import line_driver
import msteams_driver
import pytest
from served import PATIENCE, listening, serve

from channel_sdk.testing import Said

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]


@asynccontextmanager
async def serving(name, folder):
    installed = folder / "inventory_agent-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: inventory-agent\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[channel_sdk.agents]\ninventory = inventory_agent\n")
    async with (
        import_module(f"{name}_driver").open_driver() as driver,
        serve(folder, {name: driver}, agent={"use": "inventory"}) as router,
    ):
        yield driver, router
        await router.stop()
        assert "Traceback" not in router.log


async def answer(driver, chat_id, number):
    """Return the bot's message of that number in the chat."""
    seen = await driver.wait_for(chat_id, lambda seen: len(seen) >= number, PATIENCE)
    return seen[number - 1].text


async def test_line_album_quoted_picture_added_mention_and_restart(tmp_path):
    async with serving("line", tmp_path) as (driver, router):
        album = driver.album(b"one", b"two", b"three")
        for picture in album:
            await driver.post(picture)
        assert await answer(driver, fake_line.USER, 1) == "said one two three"

        second = album[1]["message"]["id"]
        await driver.post(driver.message(text="this", quotedMessageId=second))
        assert await answer(driver, fake_line.USER, 2) == "said this, quote two"

        await driver.post(talk := driver.message(line_driver.IN_GROUP, text="lunch"))
        mention = {"mentionees": [{"type": "user", "index": 0, "length": 4, "isSelf": True}]}
        await driver.post(driver.edit(talk["message"]["id"], "@Ada lunch", mention=mention))
        assert await answer(driver, fake_line.GROUP, 1) == "said @Ada lunch"

        await router.stop()
        await router.start()
        await listening(router, "line", driver)
        await driver.post(driver.message(text="again", quotedMessageId=second))
        assert await answer(driver, fake_line.USER, 3) == "said again, omitted"
        assert [way for way, _ in driver.fake.requests] == ["reply"] * 4


async def test_whatsapp_albums_and_a_forwarded_command(tmp_path):
    async with serving("whatsapp", tmp_path) as (driver, _):
        for number in (1, 2):
            for data, caption in ((b"one", f"album {number}"), (b"two", None), (b"three", None)):
                await driver.post(driver.media("image", "image/jpeg", data, caption))
            assert await answer(driver, fake_whatsapp.USER, number) == f"said album {number} one two three"

        await driver.say_forwarding("/new")
        assert await answer(driver, fake_whatsapp.USER, 3) == "said, forward /new"
        await driver.post(driver.media("image", "image/jpeg", b"theirs", context={"forwarded": True}))
        assert await answer(driver, fake_whatsapp.USER, 4) == "said, forward theirs"


async def test_a_whatsapp_message_that_its_edits_overtook_is_read_as_last_edited(tmp_path):
    async with serving("whatsapp", tmp_path) as (driver, _):
        user, first = fake_whatsapp.USER, driver.message("pay 1000")
        said, time = Said(user, user, first["id"]), int(first["timestamp"])
        await driver.post(driver.edit(said, "pay 10", timestamp=str(time + 2)))
        await driver.post(driver.edit(said, "pay 100", timestamp=str(time + 1)))
        await driver.post(first)
        assert await answer(driver, user, 1) == "said pay 10"


async def test_teams_preview_thread_root_and_blocked_author(tmp_path):
    async with serving("msteams", tmp_path) as (driver, router):
        mentions = [msteams_driver.mention_of(fake_msteams.BOT, "Clawia")]
        await driver.quote("17", "lunch at 12", "<at>Clawia</at> why", mentions)
        assert await answer(driver, fake_msteams.GROUP, 1) == "said @Clawia why, quote lunch at 12"

        await driver.write(fake_msteams.CHANNEL, "disk full", msteams_driver.JUN, "18", id="18")
        answers = []
        for number, text in enumerate(("why", "/new", "how"), 1):
            await driver.write(
                fake_msteams.CHANNEL, f"<at>Clawia</at> {text}", thread="18", entities=mentions
            )
            answers.append(await answer(driver, fake_msteams.CHANNEL, number))
        # The first turn finds it in the buffer. For the new session, only the adapter has it.
        assert answers[::2] == ["earlier disk full, said @Clawia why", "said @Clawia how, root disk full"]

        blocked = await router.subcommand("users", "set", "msteams", msteams_driver.JUN_ID, "blocked")
        assert blocked.returncode == 0, blocked.stderr
        await driver.quote("19", "lunch at 13", "<at>Clawia</at> and this", mentions)
        assert await answer(driver, fake_msteams.GROUP, 2) == "said @Clawia and this, omitted"
