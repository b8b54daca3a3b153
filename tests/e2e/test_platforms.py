"""Each channel against its server or fake, through the real command."""

import json
import re
from contextlib import AsyncExitStack
from importlib import import_module

import anyio
import attrs
import pytest
from scripted_actions_agent import code_lines
from served import PATIENCE, listening, serve

from channel_sdk import WebhookRequest
from channel_sdk.hosting import load_plugin
from router_core import DEFAULT_MAX_LENGTHS

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(600)]

PLATFORMS = sorted(DEFAULT_MAX_LENGTHS)
#: What the platform itself cannot do.
RECEIVES_NO_FILES = {"irc", "twitch"}
SENDS_NO_FILES = {"irc", "twitch", "line"}


def open_driver(name):
    return import_module(f"{name}_driver").open_driver()


def text_of(seen):
    return "\n".join(message.text for message in seen)


async def ask(driver, words, expected, **how):
    """Mention the bot in a group, or write to it where there are none. Return what it then posts."""
    if "groups" not in driver.lacks:
        how = {"place": "group", "mention": True} | how
    said = await driver.say(words, **how)
    return await driver.wait_for(said.chat_id, lambda seen: expected in text_of(seen), PATIENCE)


async def check_a_long_reply(name, driver):
    manifest = load_plugin("channel", name).manifest
    limit, is_split = manifest.max_message_length or 400, manifest.max_pieces != 1
    lines = code_lines((limit * 3 if is_split else limit) // 2 // 60)
    seen = await ask(driver, f"code {len(lines)}", "Done.")
    # A platform of single lines has no indentation, and may break a line at a space.
    flatten = (lambda text: " ".join(text.split())) if "line_breaks" in driver.lacks else str
    whole = flatten(text_of(seen))
    places = [whole.index(flatten(line)) for line in lines]
    assert places == sorted(places)
    assert len(re.findall(r"rate\[", whole)) == len(lines)
    assert (sum("total_" in message.text for message in seen) > 1) == is_split


async def check_files(name, driver):
    file = driver.sample_file
    if name not in RECEIVES_NO_FILES:
        await ask(
            driver,
            "",
            f"got {len(file.data)} bytes, sum {sum(file.data)}",
            file=file,
            place="dm",
            mention=False,
        )
    if name not in SENDS_NO_FILES:
        file = attrs.evolve(file, data=file.data[:300])
        said = await driver.say(f"send {file.filename} {file.media_type} {file.data.hex()}")
        seen = await driver.wait_for(said.chat_id, lambda seen: any(m.files for m in seen), PATIENCE)
        assert [arrived.data for message in seen for arrived in message.files] == [file.data]


@pytest.mark.parametrize("name", PLATFORMS)
async def test_a_mention_a_long_reply_files_a_dropped_link_and_a_restart(name, tmp_path):
    async with open_driver(name) as driver, serve(tmp_path, {name: driver}) as router:
        await ask(driver, "alpha", "heard alpha")
        await check_a_long_reply(name, driver)
        await check_files(name, driver)

        if "links" not in driver.lacks and not hasattr(driver, "deliver"):
            await driver.drop_link()
            await listening(router, name, driver)
            await ask(driver, "bravo", "heard bravo")

        await router.stop()
        await router.start()
        await listening(router, name, driver)
        seen = await ask(driver, "charlie", "heard charlie")
        await router.stop()
        assert max(text_of(seen).count(f"heard {word}") for word in ("alpha", "bravo", "charlie")) == 1
        assert "Traceback" not in router.log


async def test_one_router_runs_all_twelve_and_a_failing_channel_disturbs_none(tmp_path):
    async with AsyncExitStack() as stack:
        drivers = {name: await stack.enter_async_context(open_driver(name)) for name in PLATFORMS}
        telegram = drivers["telegram"]
        broken = {"broken": {"use": "telegram", **telegram.settings, **telegram.wrong_credentials}}
        router = await stack.enter_async_context(serve(tmp_path, drivers, broken=broken))
        await router.logged("channel 'broken' has stopped")
        await drivers["irc"].drop_link()

        async with anyio.create_task_group() as tasks:
            for name in drivers.keys() - {"irc"}:
                tasks.start_soon(ask, drivers[name], name, f"heard {name}")
        await listening(router, "irc", drivers["irc"])
        await ask(drivers["irc"], "irc", "heard irc")

        unsigned = await router.deliver("line", WebhookRequest("POST", {}, b"{}"))
        assert unsigned.status in (401, 403)
        expected, states = dict.fromkeys(PLATFORMS, "up") | {"broken": "failed"}, None
        with anyio.move_on_after(PATIENCE):
            while states != expected:  # the report of IRC's return can be a second behind
                status = await router.subcommand("status", "--json")
                states = {channel["id"]: channel["state"] for channel in json.loads(status.stdout)}
        assert (status.returncode, states) == (1, expected)
        await router.stop()
