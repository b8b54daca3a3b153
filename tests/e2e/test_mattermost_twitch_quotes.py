"""What a model is shown of Mattermost's forwards and Twitch's replies: fakes, and the real command."""

from contextlib import asynccontextmanager

import mattermost_driver
import pytest
import twitch_driver
from fake_chat_endpoint import FakeEndpoint
from fake_mattermost import COLLEAGUE, DM
from served import PATIENCE, serve

from channel_sdk import Attachment

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]


@asynccontextmanager
async def answering(folder, name, driver):
    async with FakeEndpoint() as model:
        model.key = ""
        agent = {"use": "openai", "model": "small", "base_url": f"{model.url}/v1"}
        async with serve(folder, {name: driver}, agent=agent) as router:
            yield model
            await router.stop()


async def test_a_bare_mattermost_forward_brings_its_file_and_is_no_command(tmp_path):
    async with mattermost_driver.open_driver() as driver:
        fake = driver.fake
        file_id = fake.store(Attachment("notes.txt", "text/plain", b"rotate the logs"))
        original = await fake.post("/whoami", user_id=COLLEAGUE, file_ids=[file_id])
        async with answering(tmp_path, "mattermost", driver) as model:
            await fake.post(fake.permalink(original), DM)
            await driver.wait_for(DM, patience=PATIENCE)
    shown = str(model.sent())
    assert '<quoted sender="jun" forwarded="true">/whoami' in shown
    assert ("rotate the logs" in shown, "/pl/" in shown) == (True, False)


async def test_a_twitch_reply_goes_on_with_the_first_question_and_can_be_a_command(tmp_path):
    async with twitch_driver.open_driver() as driver, answering(tmp_path, "twitch", driver) as model:
        said = await driver.say("how many phases has the boss?", place="group", mention=True)
        await driver.wait_for(said.chat_id, patience=PATIENCE)
        *_, answer_id = driver.fake.events
        await driver.fake.chat("and the next one?", parent_id=answer_id)
        await driver.wait_for(said.chat_id, lambda seen: len(seen) == 2, PATIENCE)
        await driver.fake.chat("!help", parent_id=answer_id)
        await driver.wait_for(said.chat_id, lambda seen: " !new - " in seen[-1].text, PATIENCE)
    *earlier, follow_up = model.requests[-1]["messages"]
    assert "how many phases has the boss?" in str(earlier)
    assert "and the next one?" in str(follow_up)
