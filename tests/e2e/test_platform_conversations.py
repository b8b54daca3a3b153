"""Quotes, forwards, edits, deletes and commands on every platform, as the manual lists them."""

import re
from importlib import import_module
from pathlib import Path

import anyio
import pytest
from served import PATIENCE

from channel_sdk import Decision, Outcome, TurnEnded
from channel_sdk.testing import WebhookDriver
from router_core import DEFAULT_MAX_LENGTHS, Router

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]

COLUMNS = ("quotes", "forwards", "thread_roots", "edits", "deletes")


def documented(name):
    page = (Path(__file__).parents[2] / "docs/platforms.md").read_text("utf-8")
    [row] = re.findall(rf"^\| {name} \|(.*)$", page, re.MULTILINE)
    return {column for column, cell in zip(COLUMNS, row.split("|"), strict=False) if cell.startswith(" yes")}


class Chat:
    """A router with the default layers, whose agent notes each prompt and says nothing."""

    def __init__(self, name, driver):
        trigger = {"allow_from": ["*"], "mode": "keyword", "keywords": ["is this", "why", "please"]}
        channel = {"use": name, **driver.settings, "trigger": trigger}
        self.router = Router.from_config({"agents": {"main": {"use": "echo"}}, "channels": {name: channel}})
        self.router.set_agent(self.respond)
        self.driver, self.prompts, self.events, self.free = driver, [], [], anyio.Event()
        for kind in (Decision, TurnEnded):
            self.router.subscribe(self.events.append, kind)
        if isinstance(driver, WebhookDriver):
            driver.deliver = lambda request: self.router.handle_webhook(name, request)

    async def respond(self, turn):
        self.prompts.append(turn.prompt)
        if "hold" in turn.message.content:
            await self.free.wait()

    async def until(self, condition):
        with anyio.fail_after(PATIENCE):
            while not (found := condition()):
                await anyio.sleep(0.02)
        return found

    async def prompt_with(self, *texts):
        return (await self.until(lambda: [p for p in self.prompts if all(t in p for t in texts)]))[0]

    def forwards(self):
        decisions = [event for event in self.events if isinstance(event, Decision)]
        return [decision for decision in decisions if any(q.is_forward for q in decision.message.quotes)]

    async def ask(self, text):
        said = await self.driver.say(f"please {text}", place="group", mention=True)
        await self.decided(text)
        return said

    async def decided(self, text):
        def decisions():
            return [e for e in self.events if isinstance(e, Decision) and text in e.message.content]

        return (await self.until(decisions))[0]


async def check_edit_and_delete(chat, has):
    await chat.ask("hold")
    await chat.prompt_with("hold")
    first, second = await chat.ask("lunch at twelve"), await chat.ask("never mind")
    if "deletes" in has:
        await chat.driver.delete_said(second)
    if "edits" in has:
        await chat.driver.edit_said(first, "lunch at one")
        assert (await chat.decided("lunch at one")).outcome is Outcome.EDITED
    await chat.ask("the last")
    chat.free.set()
    await chat.prompt_with("the last")
    read = "".join(chat.prompts)
    assert ("lunch at one" in read, "lunch at twelve" in read) == ("edits" in has, "edits" not in has)
    assert ("never mind" in read) == ("deletes" not in has)


@pytest.mark.parametrize("name", sorted(DEFAULT_MAX_LENGTHS))
async def test_the_agent_is_shown_what_the_table_promises(name):
    async with import_module(f"{name}_driver").open_driver() as driver, (chat := Chat(name, driver)).router:
        has = set(COLUMNS) - set(driver.lacks)
        assert has == documented(name)
        await chat.until(lambda: chat.router.status()[0].state == "up")
        await driver.wait_until_listening()
        if "quotes" in has:
            await driver.say_quoting("is this right", "the disk is full")
            assert re.search(
                "<quoted [^<]*the disk is full[^<]*</quoted>", await chat.prompt_with("is this right")
            )
        if "thread_roots" in has:
            await driver.say_under("why is that", "the build is red")
            assert "the build is red" in await chat.prompt_with("why is that")
        if "forwards" in has:
            await driver.say_forwarding("/new")
            if (await chat.until(chat.forwards))[0].outcome is not Outcome.TRIGGERED:
                await chat.ask("read that")
            assert re.search('forwarded="true">[^<]*/new', await chat.prompt_with("/new"))
        if has & {"edits", "deletes"}:
            await check_edit_and_delete(chat, has)


@pytest.mark.parametrize("name", ["irc", "matrix", "mattermost", "slack", "twitch"])
async def test_where_clients_keep_the_slash_commands_are_reached_and_no_echo_is_recorded(name):
    async with import_module(f"{name}_driver").open_driver() as driver, (chat := Chat(name, driver)).router:
        await chat.until(lambda: chat.router.status()[0].state == "up")
        await driver.wait_until_listening()
        for text, how, answer in [
            ("!whoami", {}, "with the role user"),
            ("!help", {"place": "group", "mention": True}, "!new - start a new conversation"),
        ]:
            said = await driver.say(text, **how)
            await driver.wait_for(
                said.chat_id, lambda seen, a=answer: any(a in m.text for m in seen), PATIENCE
            )
        await driver.say("!stop", place="group")
        await chat.decided("!stop")
    outcomes = [event.outcome for event in chat.events]
    assert outcomes == [Outcome.COMMAND, Outcome.COMMAND, Outcome.BUFFERED]
