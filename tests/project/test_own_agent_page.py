"""The examples of docs/own-agent.md that need no library. real_recipes.py has the others."""

import asyncio
import sys
from configparser import ConfigParser

import pytest
from manual import ROOT, save_files
from own_agents import AGENTS, PAGE, harness_with

pytestmark = pytest.mark.usefixtures("own_imports")


@pytest.mark.parametrize(
    ("name", "lines"), [("agent", 20), ("with_pydantic", 17), ("with_langgraph", 16), ("with_agents_sdk", 18)]
)
def test_the_examples_stay_short(name, lines):
    code = (AGENTS / f"{name}.py").read_text().split('"""')[-1]  # after the docstring
    assert len(code.strip().splitlines()) <= lines


def test_the_page_shows_the_agent_that_the_recipes_build_on(tmp_path):
    assert save_files(PAGE, tmp_path) == {"agent.py": (AGENTS / "agent.py").read_text()}


@pytest.mark.anyio
async def test_history_is_by_session_and_outlasts_a_restart(tmp_path):
    store = {"use": "sqlite", "path": str(tmp_path / "router.db")}
    async with harness_with("agent:Agent", tmp_path, store=store) as chat:
        await chat.say("one")
    async with harness_with("agent:Agent", tmp_path, store=store) as chat:
        await chat.say("two")
        await chat.say("one", chat_id="other")
    assert chat.channel.texts == [f"That was message {n} of this conversation." for n in (2, 1)]


@pytest.mark.anyio
async def test_history_never_outgrows_a_stored_value(tmp_path):
    async with harness_with("agent:Agent", tmp_path) as chat:
        for _ in range(30):
            await chat.say("🙂" * 10_000)
    assert [ended.result for ended in chat.turn_endings] == ["replied"] * 30
    assert "message 5 " in chat.channel.texts[-1]


@pytest.mark.anyio
async def test_the_build_is_reported_after_its_turn(tmp_path):
    async with harness_with("builds:Builder", tmp_path) as chat:
        result = asyncio.Queue()
        sys.modules["builds"].build = result.get
        await chat.say("build", chat_id="ops")
        await chat.say("build", chat_id="other")
        result.put_nowait("Passed.")
        sent = await chat.channel.wait_for_sent(3)
    assert [(each.chat_id, each.text) for each in sent] == [
        ("ops", "Building. I will report here."),
        ("other", "A build is running already."),
        ("ops", "Passed."),
    ]


def test_ci_runs_the_recipes():
    (tox := ConfigParser(interpolation=None)).read(ROOT / "tox.ini")
    recipes = dict(tox["testenv"]) | dict(tox["testenv:recipes"])
    assert "ci" in recipes["labels"].split(", ")
    assert "tests/project/real_recipes.py" in recipes["commands"].split()
