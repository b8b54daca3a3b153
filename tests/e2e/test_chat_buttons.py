"""Buttons on Telegram, Discord and Slack: their fakes, a real router and its default layers."""

import re
from contextlib import asynccontextmanager
from importlib import import_module

import fake_discord
import fake_slack
import fake_telegram
import pytest
from served import PATIENCE

from channel_sdk import ToolCall
from channel_sdk.testing import eventually
from router_core import Router

pytestmark = pytest.mark.anyio

#: On each platform, somebody who is not the driver's own user.
OTHERS = {
    "discord": fake_discord.OTHER,
    "slack": fake_slack.OTHER,
    "telegram": str(fake_telegram.OTHER["id"]),
}
ARGUMENT = "<b>*all*</b> @everyone & <@U1>"


async def respond(turn):
    verdict = "ran" if await turn.authorize(ToolCall("deploy", {"target": ARGUMENT})) else "skipped"
    return f"{verdict} {turn.message.content.split()[-1]}"


@asynccontextmanager
async def running(name):
    async with import_module(f"{name}_driver").open_driver() as driver:
        channel = {"use": name, **driver.settings, "trigger": {"mode": "mention", "allow_from": ["*"]}}
        router = Router.from_config({"agents": {"main": {"use": "echo"}}, "channels": {name: channel}})
        router.set_agent(respond)
        async with router:
            await eventually(lambda: router.status()[0].state == "up", "the channel", PATIENCE)
            await driver.wait_until_listening()
            yield driver


async def shown(driver, said, words):
    def holding(seen):
        return [message for message in seen if words in message.text]

    return holding(await driver.wait_for(said.chat_id, holding, PATIENCE))[-1]


async def ask(driver, word, place):
    said = await driver.say(word, place=place, mention=place != "dm")
    await eventually(lambda: driver.choices(said.chat_id) == ["Yes", "No"], "the buttons", PATIENCE)
    return said, await shown(driver, said, "Allow deploy")


async def expect_settled(driver, said, question, reply):
    await shown(driver, said, reply)
    await eventually(lambda: not driver.choices(said.chat_id), "the buttons to go", PATIENCE)
    assert await shown(driver, said, "Allow deploy") == question


@pytest.mark.parametrize("name", OTHERS)
async def test_only_the_askers_click_approves_and_any_answer_removes_the_buttons(name):
    async with running(name) as driver:
        said, question = await ask(driver, "first", "thread")
        assert ARGUMENT in question.text.replace("\N{ZERO WIDTH SPACE}", "")  # which disarms a mention
        assert (question.pings, question.thread_id) == ([], said.thread_id)
        await driver.click(said.chat_id, "Yes", OTHERS[name])
        assert (await shown(driver, said, "not yours to answer")).thread_id == said.thread_id
        assert driver.choices(said.chat_id) == ["Yes", "No"]
        assert len(await driver.seen(said.chat_id)) == 2
        await driver.click(said.chat_id, "Yes", said.sender_id)
        await expect_settled(driver, said, question, "ran first")

        said, question = await ask(driver, "second", "dm")
        await driver.say(re.search(r"with: (yes \S+)", question.text)[1])
        await expect_settled(driver, said, question, "ran second")

        said, question = await ask(driver, "third", "dm")
        await driver.click(said.chat_id, "No", said.sender_id)
        await expect_settled(driver, said, question, "skipped third")
