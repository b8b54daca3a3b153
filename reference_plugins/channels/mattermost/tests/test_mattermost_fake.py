"""The fake is held to somebody else's reading of the API."""

import json

import anyio
import pytest
from fake_mattermost import BOT, GROUP, TOKEN, USER
from mattermost_driver import open_driver
from mattermostautodriver import AsyncTypedDriver, exceptions

from channel_sdk import Attachment
from channel_sdk.testing import eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


def client(fake, token=TOKEN):
    return AsyncTypedDriver({"scheme": "http", "url": "127.0.0.1", "port": fake.port, "token": token})


async def test_mattermostautodriver_receives_and_sends():
    events = []

    async def collect(frame):
        events.append(json.loads(frame))

    async with (
        open_driver(prefix="") as driver,
        client(driver.fake) as bot,
        anyio.create_task_group() as tasks,
    ):
        assert (await bot.login())["id"] == BOT
        tasks.start_soon(bot.init_websocket, collect)
        await eventually(lambda: events, "the greeting")
        said = await driver.say(
            "look", place="group", mention=True, file=Attachment("a.txt", "text/plain", b"in")
        )
        [event] = await eventually(lambda: [e for e in events if e.get("event") == "posted"], "the post")
        post = json.loads(event["data"]["post"])
        assert (post["message"], json.loads(event["data"]["mentions"])) == ("@clawia look", [BOT])
        assert (await bot.files.get_file(post["file_ids"][0])).content == b"in"
        assert GROUP in [channel["id"] for channel in await bot.channels.get_channels_for_user("me")]
        assert (await bot.posts.get_posts_for_channel(GROUP))["order"] == [said.id]
        assert (await bot.users.get_users_by_ids([USER]))[0]["username"] == "test.user"

        await bot.users.publish_user_typing(BOT, channel_id=GROUP)
        upload = await bot.files.upload_file(("b.txt", b"out", "text/plain"), channel_id=GROUP)
        answer = await bot.posts.create_post(GROUP, "wait", said.id, [upload["file_infos"][0]["id"]])
        await bot.posts.patch_post(answer["id"], message="done")
        [seen] = await driver.seen(GROUP)
        assert (seen.text, seen.thread_id) == ("done", said.id)
        assert seen.files == [Attachment("b.txt", "text/plain", b"out")]

        assert (await bot.channels.get_channel(GROUP))["type"] == "O"
        assert (await bot.channels.get_channel_member(GROUP, USER))["user_id"] == USER
        await driver.delete_said(said)
        changed = await bot.posts.get_posts_for_channel(GROUP, since=answer["create_at"])
        assert changed["posts"][said.id]["delete_at"]
        tasks.cancel_scope.cancel()


async def test_mattermostautodriver_understands_the_refusals():
    async with open_driver(prefix="") as driver, client(driver.fake) as bot:
        await bot.login()
        with pytest.raises(exceptions.InvalidOrMissingParameters):
            await bot.posts.create_post(GROUP, "a" * 16_384)
        with pytest.raises(exceptions.NotEnoughPermissions):
            await bot.posts.create_post(driver.missing_chat_id, "hi")
        driver.fake.token = "another"
        with pytest.raises(exceptions.NoAccessTokenProvided):
            await bot.login()
