"""A Telegram group becomes a supergroup: the fake, a real router and a store on disk."""

from contextlib import asynccontextmanager

import anyio
import pytest
from fake_telegram import DM, FORUM, GROUP, OTHER, SUPERGROUP
from served import PATIENCE
from telegram_driver import open_driver

from channel_sdk.testing import eventually
from router_core import Router

pytestmark = pytest.mark.anyio

OLD, NEW = str(GROUP["id"]), str(SUPERGROUP["id"])


@asynccontextmanager
async def running(driver, folder, chat_id, agent, **confirm):
    """Only the chat's own rules let a message without a mention start a turn."""
    listed = [chat_id] if chat_id else []
    trigger = {"mode": "mention", "allow_from": ["*"], "allow_chats": listed}
    router = Router.from_config(
        {
            "agents": {"main": {"use": "echo"}},
            "store": {"use": "sqlite", "path": str(folder / "router.db")},
            "channels": {"telegram": {"use": "telegram", **driver.settings, "trigger": trigger}},
            "chats": {"telegram": {each: {"trigger": {"mode": "all"}} for each in listed}},
            "layers": {"confirm": confirm},
        }
    )
    router.set_agent(agent)
    async with router:
        await eventually(lambda: router.status()[0].state == "up", "the channel", PATIENCE)
        yield router


async def shown(driver, chat_id, text):
    await driver.wait_for(chat_id, lambda seen: any(each.text == text for each in seen), PATIENCE)


async def test_access_rules_and_the_conversation_carry_over(tmp_path):
    sessions = []

    async def respond(turn):
        sessions.append(turn.session_id)
        return f"heard {turn.message.content}"

    async def converse(chat, text):
        driver.fake.post(chat, text=text)
        await shown(driver, str(chat["id"]), f"heard {text}")

    async with open_driver() as driver:
        async with running(driver, tmp_path, OLD, respond):
            await converse(GROUP, "one")
            driver.fake.migrate(notices=("from", "to"))
            await converse(SUPERGROUP, "two")  # under the number that "one" had
        async with running(driver, tmp_path, OLD, respond) as router:
            driver.fake.post(FORUM, text="@Clawia from elsewhere")
            await converse(SUPERGROUP, "three")
            await router.wait_idle()
        assert sessions == [sessions[0]] * 3
        async with running(driver, tmp_path, NEW, respond):
            await converse(SUPERGROUP, "four")


async def test_a_reply_that_was_being_streamed_arrives_whole_in_the_supergroup(tmp_path):
    upgraded = anyio.Event()

    async def respond(turn):
        await turn.stream(start := "A first paragraph of some length. " * 10 + "\n\n")
        await upgraded.wait()
        return start + "The end."

    async with open_driver() as driver, running(driver, tmp_path, OLD, respond):
        driver.fake.post(GROUP, text="go")
        await driver.wait_for(OLD, bool, PATIENCE)
        driver.fake.migrate()
        upgraded.set()
        [reply] = await driver.wait_for(NEW, bool, PATIENCE)
        assert reply.text.startswith("A first paragraph")
        assert reply.text.endswith("The end.")


@pytest.mark.parametrize("ask_in", [OLD, NEW])
async def test_the_approvers_chat_may_be_named_by_either_id(tmp_path, ask_in):
    async def respond(turn):
        return f"allowed: {await turn.confirm('Go on?')}"

    async with open_driver() as driver, running(driver, tmp_path, None, respond, ask_in={"telegram": ask_in}):
        driver.fake.migrate()
        driver.fake.post(DM, text="go")
        await driver.wait_for(NEW, bool, PATIENCE)
        await driver.click(NEW, "Yes", str(OTHER["id"]))
        await shown(driver, str(DM["id"]), "allowed: True")
        await eventually(lambda: not driver.choices(NEW), "the buttons to go", PATIENCE)
