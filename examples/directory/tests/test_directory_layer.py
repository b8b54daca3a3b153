"""The kit's checks of the contract, and the layer in a real router whose clock the test moves."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from directory_layer import Config
from fake_directory import TOKEN, FakeDirectory

from channel_sdk import Secret
from channel_sdk.testing import LayerConformance
from router_core.testing import Harness


@asynccontextmanager
async def chat_with(directory):
    chat = Harness(local=False)
    chat.router.add_layer("directory", "directory", {"url": directory.url, "token": TOKEN})
    chat.router.set_user_permissions("directory")
    async with chat:
        yield chat


def test_the_token_never_crosses_a_network_unencrypted():
    with pytest.raises(ValueError, match="https://"):
        Config("http://directory.example.org", Secret(TOKEN))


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

    async def test_a_channel_behind_it_is_not_called_open(self, caplog):
        async with FakeDirectory() as directory, chat_with(directory):
            assert "open to everyone" not in caplog.text

    async def test_a_message_waits_out_an_outage(self):
        async def recover():
            seconds = await chat.clock.next_sleep()
            directory.is_down = False
            chat.clock.advance(seconds)

        async with FakeDirectory() as directory, chat_with(directory) as chat:
            directory.is_down = True
            decision, _ = await asyncio.gather(chat.say("hello", sender_id="mara"), recover())
        assert decision.outcome == "triggered"
