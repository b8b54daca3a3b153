"""Approving a tool call on a fake WhatsApp and LINE, through a real router with its default layers."""

import re
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module

import fake_line
import fake_whatsapp
import pytest

from channel_router_confirm import NO_SUCH_CODE, NOT_THE_APPROVER
from channel_sdk import ToolCall, hookimpl
from channel_sdk.testing import eventually
from router_core import Router

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]


class Writer:
    def __init__(self, content):
        self.call = ToolCall("files.write", {"path": "/srv/a.txt", "content": content}, "edit")
        self.verdicts = []

    @hookimpl
    async def respond(self, turn):
        self.verdicts.append(await turn.authorize(self.call))
        return "Written." if self.verdicts[-1] else "Left alone."


@asynccontextmanager
async def serving(name, content="hello", **confirm):
    async with import_module(f"{name}_driver").open_driver() as driver:
        channel = {"use": name, **driver.settings, "trigger": {"mode": "mention", "allow_from": ["*"]}}
        document = {
            "agents": {"main": {"use": "echo"}},
            "channels": {name: channel},
            "store": {"use": "memory"},
            "layers": {"confirm": confirm},
        }
        router = Router.from_config(document)
        router.set_agent(agent := Writer(content))
        driver.deliver = partial(router.handle_webhook, name)
        async with router:
            await eventually(lambda: router.is_ready, "the channel to start")
            yield driver, agent


async def shown(driver, chat_id, number):
    """Return the text of the bot's message of that number in the chat."""
    return (await driver.wait_for(chat_id, lambda seen: len(seen) >= number))[number - 1].text


def typed_yes(question):
    return re.search(r"yes \w{6}", question)[0]


@pytest.mark.parametrize(("name", "place"), [("whatsapp", "dm"), ("line", "dm"), ("line", "group")])
async def test_the_askers_click_decides(name, place):
    async with serving(name) as (driver, agent):
        for number, label, reply in ((1, "No", "Left alone."), (3, "Yes", "Written.")):
            said = await driver.say("write it", place=place, mention=place == "group")
            assert "Allow files.write (edit)?" in await shown(driver, said.chat_id, number)
            assert driver.choices(said.chat_id)[-2:] == ["Yes", "No"]
            await driver.click(said.chat_id, label, said.sender_id)
            assert await shown(driver, said.chat_id, number + 1) == reply
    assert agent.verdicts == [False, True]


async def test_on_line_the_wrong_persons_click_only_tells_them_so():
    async with serving("line") as (driver, agent):
        await driver.say("write it", place="group", mention=True)
        question = await shown(driver, fake_line.GROUP, 1)
        await driver.click(fake_line.GROUP, "Yes", fake_line.OTHER_USER)
        assert await shown(driver, fake_line.GROUP, 2) == NOT_THE_APPROVER
        assert (agent.verdicts, driver.choices(fake_line.GROUP)) == ([], [])

        await driver.say(typed_yes(question), place="group")
        assert await shown(driver, fake_line.GROUP, 3) == "Written."
    assert agent.verdicts == [True]


async def test_on_whatsapp_a_long_question_goes_as_a_file_and_its_button_works_once():
    user, content = fake_whatsapp.USER, "word " * 300
    async with serving("whatsapp", content) as (driver, agent):
        await driver.say("write it")
        file, _ = await driver.wait_for(user, lambda seen: len(seen) == 2)
        assert content.encode() in file.files[0].data
        for number, reply in ((3, "Written."), (4, NO_SUCH_CODE)):
            await driver.click(user, "Yes", user)
            assert await shown(driver, user, number) == reply
    assert agent.verdicts == [True]


async def test_a_whatsapp_group_has_no_buttons_and_takes_the_typed_code():
    async with serving("whatsapp") as (driver, _):
        await driver.say("write it", place="group", mention=True)
        question = await shown(driver, fake_whatsapp.GROUP, 1)
        assert driver.choices(fake_whatsapp.GROUP) == []
        await driver.say(typed_yes(question), place="group")
        assert await shown(driver, fake_whatsapp.GROUP, 2) == "Written."


async def test_on_line_a_question_in_an_approvers_chat_is_pushed_with_its_buttons():
    room = fake_line.GROUP
    async with serving("line", ask_in={"line": room}) as (driver, agent):
        said = await driver.say("write it")
        assert said.sender_id in await shown(driver, room, 1)
        await driver.click(room, "Yes", fake_line.OTHER_USER)
        assert "is approved" in await shown(driver, room, 2)
        assert await shown(driver, said.chat_id, 2) == "Written."
    assert agent.verdicts == [True]


async def test_on_whatsapp_an_approver_who_has_not_written_lately_means_no_at_once():
    async with serving("whatsapp", ask_in={"whatsapp": fake_whatsapp.USER}) as (driver, agent):
        await driver.say("write it", place="group", mention=True)
        seen = await driver.wait_for(
            fake_whatsapp.GROUP, lambda seen: "Left alone." in [m.text for m in seen]
        )
        assert "the answer is no" in seen[-2].text
    assert agent.verdicts == [False]
