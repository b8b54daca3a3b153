"""mypy, as the scaffold sets it up, and `check` name an error in a hook's signature, and nothing else."""

import importlib
import re
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import attrs
import pytest

from channel_router.cli import main
from channel_sdk import Allow, ChannelMessage, hookimpl
from channel_sdk.hosting import bind_instance, inspect_plugin
from router_core.testing import Harness

KINDS = ("channel", "layer", "agent", "observer")
REVIEW = "async def review(self, message: ChannelMessage) -> Verdict"
MARKED = f"@hookimpl\n    {REVIEW}"


@attrs.frozen
class Slip:
    """One change to a scaffolded plugin, the line that mypy must name, and what it and `check` must say."""

    kind: str
    old: str
    new: str
    line: str
    mypy: str
    warning: str | None = None


SLIPS = {
    "misspelt": Slip("layer", "def review", "def reveiw", "def reveiw", "did you mean 'review'?"),
    "parameter": Slip("layer", "self, message:", "self, msg:", "msg:", "review has no parameter msg"),
    "unmarked": Slip("layer", MARKED, REVIEW, "def review", "add @hookimpl"),
    "not_async": Slip("agent", "async def respond", "def respond", "def respond", "`async def respond`"),
    "message_str": Slip(
        *("layer", "message: ChannelMessage", "message: str", "def review"),
        'message annotated as "str", but is given "ChannelMessage"',
        "review has message annotated as str, but is given ChannelMessage",
    ),
    "returns_bool": Slip(
        *("layer", "-> Verdict", "-> bool", "def review"),
        'return "bool", but must return "Allow | Stop"',
        "review is annotated to return bool, but must return Allow | Stop",
    ),
    "returns_str": Slip("layer", "-> Verdict", "-> str", "def review", 'return "str"', "to return str, but"),
    "returns_dict": Slip(
        *("agent", "-> str | None", "-> dict[str, str]", "def respond"),
        'return "dict[str, str]"',
        "respond is annotated to return dict, but must return str | None",
    ),
    "call_str": Slip(
        *(
            "layer",
            MARKED,
            f"@hookimpl\n    async def review_tool(self, call: str) -> Allow: ...\n    {MARKED}",
        ),
        *("def review_tool", 'call annotated as "str", but is given "ToolCall"', "is given ToolCall"),
    ),
    "turn_str": Slip("agent", "turn: Turn", "turn: str", "def respond", 'given "Turn"', "is given Turn"),
    "quoted": Slip("channel", "text: str", 'text: "bytes"', "def send_message", '"bytes"', "as bytes, but"),
    "in_module": Slip("channel", "host: Host)", "host: str)", "def create", 'given "Host"', "is given Host"),
    "event_str": Slip("observer", "event: Event", "event: str", "def on_event", '"str"', "is given Decision"),
    "unmarked_create": Slip("agent", "@hookimpl\ndef create", "def create", "def create", "add @hookimpl"),
    "async_create": Slip("agent", "def create", "async def create", "def create", "written `def create`"),
    "half_of_a_union": Slip("layer", "-> Verdict", "-> Verdict | None", "def review", "Stop | None"),
    "not_optional": Slip(
        *("layer", MARKED, "@hookimpl(optionalhook=False)\n    async def later(self) -> Verdict"),
        *("def later", "later is not a hook"),
    ),
    "renamed": Slip(
        *("layer", MARKED, '@hookimpl(specname="review")\n    async def judge(self) -> bool', "def judge"),
        *('review is annotated to return "bool"', "review is annotated to return bool"),
    ),
}
WARNED = [name for name, slip in SLIPS.items() if slip.warning]

SOUND = """
from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Optional, Protocol

import pluggy
from channel_sdk import Allow, ChannelMessage, LayerManifest, Stop, Verdict, hookimpl

if TYPE_CHECKING:
    from channel_sdk import Role

other = pluggy.HookimplMarker("other")


class HasText(Protocol):
    @property
    def content(self) -> str: ...


def as_verdict(judge: Callable[[Any], bool]) -> Callable[[Any], Verdict]:
    @functools.wraps(judge)
    def hook(self: Any) -> Verdict:
        return Allow() if judge(self) else Stop("no")

    return hook


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1)


@hookimpl
def create() -> Layer:
    return Layer()


class Layer:
    @hookimpl
    async def review(self, role: Role, context: Iterable[object], message: HasText) -> Allow:
        return Allow()

    @hookimpl
    def sanitize(self, message: Any, role: str, will_trigger: float, labels: Mapping[str, object]) -> Any:
        return Allow()

    @hookimpl
    async def check_rate(self, message: Optional[ChannelMessage], purpose: str, role: object) -> object:
        return Allow()

    @hookimpl
    @as_verdict
    def check_permission(self) -> bool:
        return True

    @hookimpl
    async def ask_confirmation(self, post: Callable[[str], Awaitable[object]], /) -> Literal[False]:
        return False

    @hookimpl(specname="filter_response")
    async def mask(self, text: Annotated[str, "whole"]) -> Stop:
        return Stop("no")

    @staticmethod
    @hookimpl
    async def is_answer(message: ChannelMessage) -> bool:
        return False

    @hookimpl
    async def start(self) -> bool:
        return True

    @hookimpl(optionalhook=True)
    async def of_a_later_sdk(self, anything: int) -> int:
        return anything

    @other
    def of_another_project(self) -> None: ...

    def run(self) -> None:
        "Only a channel's hook has this name."

    def admit(self) -> None:
        "This hook came after the names were reserved."
"""
#: A gate as the first release's manual has it, beside a layer with today's types.
GATES = """
from collections.abc import Awaitable, Callable

from channel_sdk import Allow, Approver, Ask, Choice, Post, ToolCall, ToolVerdict, hookimpl


class Released:
    @hookimpl
    async def ask_confirmation(self, question: str, post: Callable[[str], Awaitable[bool]]) -> bool:
        return await post(question)

    @hookimpl
    async def process_reply(self) -> Allow:
        return Allow()


class Current:
    @hookimpl
    async def ask_confirmation(self, question: str, post: Post, approver: Approver | None) -> bool:
        return await post(question, choices=[Choice("Yes", "yes")], chat_id=None, short="Sure?")

    @hookimpl
    async def review_tool(self, call: ToolCall, tainted: bool) -> ToolVerdict:
        return Ask("admin" if tainted else None)
"""
HANDED_OVER = """
import channel_sdk


class Layer:
    @channel_sdk.hookimpl
    async def review(self) -> channel_sdk.Allow:
        return channel_sdk.Allow()

    async def sanitize(self) -> None: ...
"""
SPLIT = """
from channel_sdk import LayerManifest, hookimpl

from unmarked import AcmeLayer, Config


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1)


@hookimpl
def create() -> object:
    return AcmeLayer(Config())
"""


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The `src` of a scaffolded package, with a module for each case."""
    folder, texts = tmp_path_factory.mktemp("types"), {}
    for kind in KINDS:
        (folder / kind).mkdir()
        with chdir(folder / kind):
            assert main(["new", kind, "acme"]) == 0
        texts[f"new_{kind}"] = (folder / kind / f"acme/src/acme_{kind}/__init__.py").read_text()
    for name, slip in SLIPS.items():
        assert slip.old in texts[f"new_{slip.kind}"]
        texts[name] = texts[f"new_{slip.kind}"].replace(slip.old, slip.new, 1)
    texts |= {"sound": SOUND, "gates": GATES, "handed_over": HANDED_OVER, "split": SPLIT}
    for name, text in texts.items():
        (folder / f"layer/acme/src/{name}.py").write_text(text)
    return folder / "layer/acme/src"


def run_mypy(sources):
    done = subprocess.run([sys.executable, "-m", "mypy"], cwd=sources.parent, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return re.findall(r"^src/(\w+)\S*:(\d+): error: (.*)", done.stdout, re.MULTILINE)


@pytest.fixture(scope="module")
def errors(sources):
    return run_mypy(sources)


def line_of(text, path):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def assert_named(errors, path, line, words):
    found = [(int(at), text) for name, at, text in errors if name == path.stem and text.endswith("[hook]")]
    assert [(at, words in text) for at, text in found] == [(line_of(line, path), True)], found


@pytest.fixture
def importable(sources, monkeypatch):
    monkeypatch.syspath_prepend(sources)
    yield
    for path in sources.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.fixture
def check(importable, tmp_path, monkeypatch, capsys):
    """Install a module as the plugin `acme`, and return what `check` warns of it."""

    def check(kind, module):
        (installed := tmp_path / "acme-1.dist-info").mkdir()
        (installed / "METADATA").write_text("Name: acme\nVersion: 1\n")
        (installed / "entry_points.txt").write_text(f"[channel_sdk.{kind}s]\nacme = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)
        # The command's set-up of logging would outlast the test.
        monkeypatch.setattr("channel_router.cli.opening.log_to_stderr", lambda *_: None)
        tables = {
            "channel": '[agents.main]\nuse = "echo"\n[channels.acme]\nuse = "acme"',
            "layer": '[agents.main]\nuse = "echo"\n[security]\nprompt_guardian = ["acme"]',
            "agent": '[agents.acme]\nuse = "acme"',
            "observer": '[agents.main]\nuse = "echo"\n[observers.acme]',
        }
        (config := tmp_path / "router.toml").write_text(f'{tables[kind]}\n[channels.c]\nuse = "console"\n')
        capsys.readouterr()
        assert main(["check", str(config)]) == 0
        return re.findall(rf"^warning: {kind} 'acme': (.*annotated.*)", capsys.readouterr().out, re.MULTILINE)

    return check


@pytest.mark.parametrize("name", SLIPS)
def test_mypy_names_the_line(name, sources, errors):
    assert_named(errors, sources / f"{name}.py", SLIPS[name].line, SLIPS[name].mypy)


def test_mypy_finds_an_unmarked_hook_in_a_class_without_a_module(sources, errors):
    assert_named(errors, sources / "handed_over.py", "def sanitize", "add @hookimpl")


def test_mypy_finds_an_unmarked_hook_in_another_file(sources, errors):
    assert_named(errors, sources / "split.py", "return AcmeLayer", "unmarked.AcmeLayer.review is named like")


def test_mypy_passes_the_scaffolds_and_every_sound_form(errors):
    assert [error for error in errors if error[0] not in (*SLIPS, "handed_over", "split")] == []


def test_mypy_says_the_same_from_its_cache(sources, errors):
    for name in ("message_str", "split", "sound"):
        with (sources / f"{name}.py").open("a") as source:
            source.write("# changed\n")
    assert sorted(run_mypy(sources)) == sorted(errors)


@pytest.mark.parametrize("name", WARNED)
def test_check_warns_of_the_annotation(name, sources, check):
    slip, path = SLIPS[name], sources / f"{name}.py"
    [warning] = check(slip.kind, name)
    assert f"{path}:{line_of(slip.line, path) - 1}: " in warning  # a function starts at its decorator
    assert slip.warning in warning


@pytest.mark.parametrize(
    ("kind", "module"), [("layer", "sound"), ("layer", "half_of_a_union"), *((k, f"new_{k}") for k in KINDS)]
)
def test_check_is_silent_where_an_annotation_can_be_true(kind, module, check):
    assert check(kind, module) == []


@pytest.mark.parametrize("name", ["Released", "Current"])
def test_a_gate_of_either_release_loads_without_a_warning(name, importable):
    gate = getattr(importlib.import_module("gates"), name)
    assert bind_instance("layer", gate()).warnings == ()


@pytest.mark.anyio
async def test_a_wrong_value_is_left_to_run_time():
    class Layer:
        @hookimpl
        async def review(self) -> Allow:
            return Allow(content="changed")

    assert bind_instance("layer", Layer()).warnings == ()
    async with Harness(prompt_guardian=Layer()) as chat:
        assert (await chat.say("hello")).outcome == "layer_failed"


@pytest.mark.parametrize("kind", ["channel", "layer", "agent"])
def test_no_frozen_plugin_is_warned_of(kind, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "project/api_1")
    module = importlib.import_module(f"frozen_{kind}")
    plugins = [each for each in vars(module).values() if isinstance(each, type) and has_hooks(each)]
    assert inspect_plugin(kind, "frozen", module).hooks.warnings == ()
    assert {bind_instance(kind, object.__new__(plugin)).warnings for plugin in plugins} == {()}


def has_hooks(plugin):
    return any(hasattr(member, "channel_sdk_impl") for member in vars(plugin).values())


@pytest.mark.anyio
async def test_a_wrongly_annotated_plugin_runs_and_is_warned_of_once(caplog):
    class Agent:
        @hookimpl
        async def respond(self, turn: "OnlyForTypeCheckers") -> ChannelMessage:  # noqa: F821
            return "Still here."

    chat = Harness()
    chat.router.set_agent(Agent())
    async with chat:
        await chat.say("hello")
    assert chat.channel.texts == ["Still here."]
    assert caplog.text.count("respond is annotated to return ChannelMessage") == 1
