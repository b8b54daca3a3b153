"""What a model is shown of Mattermost's forwards and Twitch's threads: fakes, and the real command."""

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


async def test_a_twitch_reply_to_a_reply_brings_both_its_parent_and_the_root(tmp_path):
    async with twitch_driver.open_driver() as driver, answering(tmp_path, "twitch", driver) as model:
        _, said = await driver.say_under("who is right?", "the boss has two phases")
        await driver.wait_for(said.chat_id, patience=PATIENCE)
    prompt = model.sent()[-1]
    assert '<quoted sender="Ops">@guest really?</quoted>' in prompt
    assert '<quoted sender="Guest" thread_root="true">the boss has two phases</quoted>' in prompt
