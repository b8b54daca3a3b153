"""From plain pip to the first answer, on a real IRC server, with a configuration that has no `trigger`."""

import asyncio
import re
from contextlib import suppress

import anyio
import irc_driver
import pytest
import tomli_w
from fake_chat_endpoint import FakeEndpoint
from outside import PATIENCE
from plain_pip import activated

from channel_sdk.testing import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(900)]
OUTAGE_SECONDS = 30


async def open_door(endpoint, port=0):
    """Relay a port to the endpoint, so that closing it takes the endpoint down."""

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def relay(bot_reader, bot_writer):
        reader, writer = await asyncio.open_connection("127.0.0.1", endpoint.port)
        await asyncio.gather(copy(bot_reader, writer), copy(reader, bot_writer))

    return await asyncio.start_server(relay, "127.0.0.1", port)


async def test_a_stranger_is_paired_and_answered_through_an_outage(shell, clone, others_wheels, tmp_path):
    shell = activated(shell, tmp_path / "venv", "old", others_wheels)
    shell.cd(clone).run('pip install ".[irc]"')
    async with irc_driver.open_driver() as irc, FakeEndpoint() as endpoint:

        async def answer(number):
            return (await irc.wait_for(irc.dm, lambda seen: len(seen) >= number, PATIENCE))[-1].text

        door = await open_door(endpoint)
        port = door.sockets[0].getsockname()[1]
        model = {"model": endpoint.model, "api_key": endpoint.key, "base_url": f"http://127.0.0.1:{port}/v1"}
        config = {
            "agents": {"main": {"use": "openai", **model}},
            "channels": {"team": {"use": "irc", **irc.settings}},
        }
        (shell.folder / "router.toml").write_text(tomli_w.dumps(config))
        with shell.serving("channel-router run router.toml") as log:
            with anyio.fail_after(PATIENCE):
                await irc.wait_until_listening()
            await irc.say("anyone here?", place="group", mention=True)
            await irc.say("hello?")
            code = re.fullmatch(r"I do not know you yet\..* (\w{8})", await answer(1))[1]
            [command] = re.findall(
                rf'"account:mara".* run: (.* approve {code})$', log.read_text(), re.MULTILINE
            )
            assert endpoint.requests == []

            await anyio.to_thread.run_sync(shell.run, command)
            await anyio.sleep(1)  # the time within which a change from the command line holds
            await irc.say("hello again")
            assert await answer(2) == "Hello"

            door.close()
            await endpoint.drop_links()
            endpoint.script = [endpoint.says("Lima.")]
            await irc.say("the capital of Peru?")
            await eventually(lambda: "asking again" in log.read_text(), "the first failure", PATIENCE)
            await anyio.sleep(OUTAGE_SECONDS)
            door = await open_door(endpoint, port)
            assert await answer(3) == "Lima."
            assert (len(await irc.seen(irc.dm)), await irc.seen(irc.room)) == (3, [])
        door.close()
