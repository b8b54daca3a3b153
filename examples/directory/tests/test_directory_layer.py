"""The kit's checks of the contract, and the layer in a real router whose clock the test moves."""

import asyncio
from contextlib import asynccontextmanager

from fake_directory import TOKEN, FakeDirectory

from channel_sdk.testing import LayerConformance
from router_core.testing import Harness


@asynccontextmanager
async def chat_with(directory):
    chat = Harness()
    chat.router.add_layer("directory", "directory", {"url": directory.url, "token": TOKEN})
    chat.router.set_user_permissions("directory")
    async with chat:
        yield chat


class TestDirectory(LayerConformance):
    plugin = "directory"

    @asynccontextmanager
    async def open_settings(self):
        async with FakeDirectory() as directory:
            yield {"url": directory.url, "token": TOKEN}

    async def test_the_directory_decides(self):
        async with FakeDirectory() as directory, chat_with(directory) as chat:
            assert (await chat.say("hello", sender_id="mara")).role == "admin"
            assert (await chat.say("hello", sender_id="jun")).outcome == "blocked"
            assert (await chat.say("hello", sender_id="guest")).outcome == "blocked"

    async def test_a_message_waits_out_an_outage(self):
        async def recover():
            seconds = await chat.clock.next_sleep()
            directory.is_down = False
            chat.clock.advance(seconds)

        async with FakeDirectory() as directory, chat_with(directory) as chat:
            directory.is_down = True
            decision, _ = await asyncio.gather(chat.say("hello", sender_id="mara"), recover())
        assert decision.outcome == "triggered"
