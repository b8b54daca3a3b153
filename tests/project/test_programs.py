"""The manual's programs run on today's code: those of today's manual, and those of the released one."""

import ast
import inspect
import os
import re
import runpy
import subprocess
import sys
import textwrap

import pytest
import tomli_w
from config_examples import TUTORIALS, check, configs
from manual import ROOT, blocks, code_in
from released import user_pages
from starlette.testclient import TestClient

from router_core import Router
from router_core.testing import Harness

ECHO = {"agents": {"main": {"use": "echo"}}, "channels": {"terminal": {"use": "console"}}}


@pytest.fixture(params=["today", "released"])
def root(request):
    return ROOT if request.param == "today" else request.getfixturevalue("released")


@pytest.fixture(params=["memory", "sqlite"])
def run_program(request, tmp_path):
    """Run a program as it is printed, or with its `Router()` on SQLite, as the page's table has it."""

    def run(source, typed=""):
        if request.param == "sqlite":
            source = source.replace("Router()", 'Router({"use": "sqlite", "path": "router.db"})')
        printed = python("-c", source, typed=typed, folder=tmp_path)
        assert (tmp_path / "router.db").exists() == (request.param == "sqlite")
        return printed

    return run


@pytest.fixture
def app_client(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "router.toml").write_text(tomli_w.dumps(ECHO))

    def client(source):
        (tmp_path / "app.py").write_text(source)
        return TestClient(runpy.run_path("app.py")["app"])

    with open(os.devnull) as nothing:  # noqa: PTH123
        monkeypatch.setattr(sys, "stdin", nothing)
        yield client


def python(*arguments, typed="", folder=None):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, input=typed, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_router_from_code_chats_until_bye(root, run_program):
    source, *_ = blocks(root / "docs/library.md", "python")
    assert sorted(run_program(source, typed="hello\nbye\n").splitlines()) == [
        "BYE",
        "HELLO",
        "I am listening.",
    ]


def test_the_example_with_a_layer_prints_what_its_docstring_says(run_program):
    source = (ROOT / "examples/library/own_layer.py").read_text()
    _, shown = ast.get_docstring(ast.parse(source)).split("It prints:\n\n")
    assert run_program(source) == textwrap.dedent(shown) + "\n"


def test_the_released_example_with_a_layer_prints_what_its_page_says(released, run_program):
    _, source, _ = blocks(released / "docs/library.md", "python")
    assert [run_program(source)] == blocks(released / "docs/library.md", "text")


def test_the_library_page_lists_every_member_of_the_router():
    groups = re.findall(r"^- \*\*\w[^*]*:\*\* (.*?)\.$", (ROOT / "docs/library.md").read_text(), re.M | re.S)
    members = {name: getattr(Router, name) for name in dir(Router) if name[0] != "_"}
    assert sorted(code_in(" ".join(groups))) == sorted(
        "await " * inspect.iscoroutinefunction(member) + name for name, member in members.items()
    )


def test_the_asgi_app_serves_both_listeners(root, app_client, tmp_path):
    *_, source = blocks(root / "docs/library.md", "python")
    client = app_client(source)
    assert client.get("/internal/readyz").status_code == 503
    with client:
        assert client.get("/internal/readyz").status_code == 200
        assert client.post("/chat/webhooks/terminal").text == "no such webhook"
    assert (tmp_path / "router.db").exists()


def test_the_asgi_app_serves_webhooks(root, app_client):
    *_, source = blocks(root / ("docs/library.md" if root == ROOT else "docs/webhooks.md"), "python")
    with app_client(source) as client:
        assert client.post("/chat/webhooks/terminal").text == "no such webhook"


@pytest.mark.anyio
@pytest.mark.parametrize("store", ["memory", "sqlite"])
async def test_the_shortest_plugin_admits_only_the_staff(root, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [source] = blocks(root / "README.md", "python")
    exec(source, module := {})
    async with Harness(user_permissions=module["create"](), store=store) as chat:
        outcomes = [(await chat.say("hello", sender_id=sender)).outcome for sender in ("mara", "tomo")]
    assert outcomes == ["triggered", "blocked"]


def test_the_dialect_renders_as_shown(root):
    examples = {}
    exec("\n".join(blocks(root / "docs/rendering.md", "python")), examples)
    assert examples["pieces"][0].text.startswith("[b]Done[/b]")


# Other folders' tests run the rest of today's manual. tests/packaging follows the tutorials of both.


def test_the_released_examples_of_tests_pass(released, tmp_path):
    for page in ("hooks", "stores", "testing-kit"):
        for source in blocks(released / f"docs/{page}.md", "python"):
            named = re.match(r"# (\S+\.py)\n", source)
            (tmp_path / (named[1] if named else f"test_{page}.py")).write_text(source)
    (installed := tmp_path / "pager-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: pager\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[channel_sdk.channels]\npager = pager\n")
    # A reader's project has these two plugins of pytest, and the others are slow to import.
    plugins = ("--disable-plugin-autoload", "-p", "anyio", "-p", "timeout")
    report = python("-m", "pytest", *plugins, "-v", "-W", "error", folder=tmp_path)
    passed = set(re.findall(r"^test_(\w+)\.py::.* PASSED", report, re.MULTILINE))
    assert passed == {"hooks", "stores", "pager", "cleaner"}


def test_the_released_configurations_pass_check(released, tmp_path, monkeypatch):
    pages = [released / page for page in user_pages(released) if page not in TUTORIALS]
    examples = [(page, text) for page in pages for _, text in configs(page)]
    assert len(examples) > 30
    for page, text in examples:
        print(page.relative_to(released), text, sep="\n")  # pytest shows it if the check fails
        check(page, text, tmp_path, monkeypatch)
