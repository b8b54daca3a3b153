"""With the real uv, a new package works at once, and so do its README and the tutorials."""

import sys
from pathlib import Path

import pytest
from outside import PATIENCE, assert_ours_are_from, replies
from released import extract
from tutorials import TUTORIALS, follow

from channel_sdk.testing import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(900)]

CHECKOUT = Path(__file__).parents[2].resolve()


@pytest.fixture
def shell(shell):
    """It has the command of the tests' environment, which was installed from the checkout."""
    return shell.with_path(Path(sys.executable).parent)


def passing_package(shell, kind):
    shell.run(f"channel-router new {kind} acme")
    package = shell.cd("acme")
    assert " passed" in package.run("uv run pytest")
    assert_ours_are_from(CHECKOUT, package.folder / ".venv")
    return package


async def test_a_new_channel_passes_and_answers(shell):
    package = passing_package(shell, "channel")
    with package.serving(package.readme_block("channel-router run")):
        assert await eventually(lambda: replies(package.folder), "a reply", PATIENCE) == ["hello"]


def test_a_new_layer_passes_and_deflects(shell):
    package = passing_package(shell, "layer")
    assert "acme: it has a listed phrase" in package.run(package.readme_block("channel-router replay"))


async def test_a_new_agent_passes_and_answers(shell):
    package = passing_package(shell, "agent")
    command = package.readme_block("channel-router run").strip()
    with package.serving(f"{command} <<< 'one two'") as log:
        await eventually(lambda: "Hello! Words: 2" in log.read_text(), "a reply", PATIENCE)


async def test_a_new_observer_passes_and_is_told(shell):
    package = passing_package(shell, "observer")
    command = package.readme_block("channel-router run").strip()
    with package.serving(f"{command} <<< hello") as log:
        await eventually(lambda: "has the outcome triggered" in log.read_text(), "a line", PATIENCE)


def test_tox_runs_the_tests_and_mypy(shell):
    shell.run("channel-router new layer acme")
    package, python = shell.cd("acme"), f"py3{sys.version_info.minor}"
    printed = package.run(f"uv tool run --with tox-uv tox -e {python},types")
    assert " passed" in printed
    assert "Success: no issues found" in printed
    for name in (python, "types"):
        assert_ours_are_from(CHECKOUT, package.folder / ".tox" / name)


@pytest.mark.parametrize("page", TUTORIALS)
def test_a_tutorial_installs_all_that_it_needs(page, shell):
    package = follow(page, shell.folder, shell.environment)
    assert_ours_are_from(CHECKOUT, package / ".venv")


@pytest.mark.parametrize("page", TUTORIALS)
def test_a_released_tutorial_still_works(page, shell, tmp_path):
    package = follow(extract(tmp_path / "released") / "docs" / page, shell.folder, shell.environment)
    assert_ours_are_from(CHECKOUT, package / ".venv")
