"""docs/hooks.md and docs/api.md are up to date, and with the docstrings they cover the whole contract."""

import importlib
import inspect
import re
import runpy
from types import SimpleNamespace
from typing import get_args

import attrs
import pytest
from contract import HOOKS, arguments_of
from tutorials import DOCS

import channel_sdk
from channel_sdk.hookspecs.store import StoreHooks
from channel_sdk.hosting import ROUTER_KEYS

GENERATOR = SimpleNamespace(**runpy.run_path(str(DOCS / "write_reference.py")))
HOOKS_PAGE, API_PAGE = ((DOCS / page).read_text("utf-8") for page in ("hooks.md", "api.md"))
MODULES = [channel_sdk, *(importlib.import_module(f"channel_sdk.{name}") for name in GENERATOR.MODULES)]
EXPORTS = {
    f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__
}
del EXPORTS["channel_sdk.hookimpl"]  # pluggy's object, which hooks.md describes


def sections(text, marks):
    return re.findall(rf"^{marks} (.*?)\n(.*?)(?=^{marks} |\Z)", text, re.DOTALL | re.MULTILINE)


def listed(text):
    """The names that a list describes."""
    return re.findall(r"^- `(?:await )?(\w+)[^`]*`[^:\n]*: \S", text, re.MULTILINE)


def public(names):
    return {name for name in names if not name.startswith("_")}


def in_source(path):
    return GENERATOR.SDK[path.removeprefix("channel_sdk.")]


#: Each hook with its section, and the start of its kind's, which has the shared arguments.
HOOK_SECTIONS = [
    (hook, text, group.partition("###")[0])
    for _, group in sections(HOOKS_PAGE, "##")
    for hook, text in sections(group, "###")
]
API_SECTIONS = dict(sections(API_PAGE, "##"))


def test_the_pages_are_up_to_date():
    committed = {"hooks.md": HOOKS_PAGE, "api.md": API_PAGE}
    assert GENERATOR.pages() == committed, "run `uv run python docs/write_reference.py`"


def test_there_is_one_section_for_each_hook():
    assert sorted(hook for hook, _, _ in HOOK_SECTIONS) == sorted(HOOKS)


@pytest.mark.parametrize(
    ("hook", "section", "shared"), HOOK_SECTIONS, ids=[each[0] for each in HOOK_SECTIONS]
)
def test_a_hook_has_its_signature_arguments_moment_failure_and_example(hook, section, shared):
    arguments, text = arguments_of(hook), " ".join(section.split())
    keyword = "async def" if inspect.iscoroutinefunction(HOOKS[hook]) else "def"
    assert f"`{keyword} {hook}({', '.join(arguments)}) -> " in text
    assert set(listed(section)) <= set(arguments) <= {*listed(section), *listed(shared)}
    assert "**Called**" in text
    assert "**On failure**" in text
    [folder] = re.findall(r"\[example\]\((\S+?)\)", text)
    assert any(f"def {hook}(" in source.read_text("utf-8") for source in (DOCS / folder).glob("src/**/*.py"))


@pytest.mark.parametrize("hook", sorted(public(vars(StoreHooks))))
def test_a_stores_hook_describes_its_arguments(hook):
    spec = getattr(StoreHooks, hook)
    assert re.findall(r":param (\w+): \S", spec.__doc__) == list(inspect.signature(spec).parameters)[1:]


def test_every_public_name_is_listed():
    assert [path for path in EXPORTS if not re.search(rf"(`|## ){path.split('.')[-1]}\b", API_PAGE)] == []
    assert "`@hookimpl`" in HOOKS_PAGE


def test_every_public_name_is_described_in_its_source():
    assert [path for path in EXPORTS if not GENERATOR.documentation(in_source(path))] == []


@pytest.mark.parametrize("name", ["Host", "Storage", "Turn"])
def test_every_member_of_a_protocol_is_listed(name):
    assert set(listed(API_SECTIONS[name])) == public(dir(getattr(channel_sdk, name)))


@pytest.mark.parametrize("name", ["InboundMessage", "ChannelManifest"])
def test_every_field_of_a_large_class_is_listed(name):
    assert listed(API_SECTIONS[name]) == list(attrs.fields_dict(getattr(channel_sdk, name)))


def test_every_field_has_a_comment_or_is_in_the_docstring_of_its_class():
    missing = [
        f"{path}.{field.name}"
        for path, export in EXPORTS.items()
        if inspect.isclass(export) and attrs.has(export)
        for field in attrs.fields(export)
        if not (field.inherited or field.name.startswith("_"))
        and not GENERATOR.documentation(in_source(f"{path}.{field.name}"))
        and not re.search(rf"`/?{field.name}`", export.__doc__)
    ]
    assert missing == []


@pytest.mark.parametrize("event", [*get_args(channel_sdk.Event), channel_sdk.Step])
def test_every_event_is_listed_with_its_fields(event):
    assert f"`{event.__name__}({', '.join(attrs.fields_dict(event))})`" in API_SECTIONS["Events"]


@pytest.mark.parametrize("name", ["TurnResult", "SendResult", "StepResult", "ToolResult"])
def test_every_result_is_listed(name):
    values = ", ".join(f"`{value}`" for value in get_args(getattr(channel_sdk, name)))
    assert f"- `{name}`: {values}\n" in API_SECTIONS["Events"]


@pytest.mark.parametrize("kind", ROUTER_KEYS)
def test_the_routers_own_keys_are_listed(kind):
    assert f"- {kind}: {', '.join(f'`{key}`' for key in ROUTER_KEYS[kind])}\n" in API_SECTIONS["Settings"]
