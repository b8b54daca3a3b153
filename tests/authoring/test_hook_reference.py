"""docs/hooks.md says all that the contract has, and nothing that it has not."""

import inspect
import re
import subprocess
import sys

import attrs
import pytest
from contract import HOOKS, arguments_of
from tutorials import DOCS, TUTORIALS, blocks

import channel_sdk
import router_core.testing
from channel_sdk.hosting import ROUTER_KEYS

PAGE = (DOCS / "hooks.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^### (\w+)\n(.*?)(?=^##)", PAGE, re.DOTALL | re.MULTILINE))
#: These belong to docs/stores.md and docs/rendering.md.
ELSEWHERE = {
    "Changes",
    "HoldLost",
    "Holdings",
    "Job",
    "StoreManifest",
    "StoreSummary",
    "StoredValue",
    "select_records",
}
ELSEWHERE |= {"LengthUnit", "Markup", "Piece", "split_message", "text_length"}
EXPORTS = {name: getattr(channel_sdk, name) for name in channel_sdk.__all__ if name not in ELSEWHERE}


def first_column(owner):
    """The names in the table of one class's members or fields."""
    table = re.search(
        rf"^\| \w+ of `{owner}` .*?\n\n|^\| \w+ of `{owner}` .*", PAGE, re.DOTALL | re.MULTILINE
    )
    cells = " ".join(row.split("|")[1] for row in table[0].strip().splitlines()[2:])
    return set(re.findall(r"`(?:await )?(\w+)[^`]*`", cells))


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_there_is_one_section_for_each_hook():
    assert set(SECTIONS) == set(HOOKS)


@pytest.mark.parametrize("hook", HOOKS)
def test_a_hook_has_its_signature_arguments_moment_and_failure(hook):
    section, arguments = SECTIONS[hook], arguments_of(hook)
    keyword = "async def" if inspect.iscoroutinefunction(HOOKS[hook]) else "def"
    assert f"`{keyword} {hook}({', '.join(arguments)}) -> " in section
    assert re.findall(r"^- `(\w+)`.*: \S", section, re.MULTILINE) == arguments
    assert "**Fires**" in section
    assert "**On failure**" in section


@pytest.mark.parametrize("hook", HOOKS)
def test_the_example_of_a_hook_has_that_hook(hook):
    [folder] = re.findall(r"Example:\s`(\S+)`", SECTIONS[hook])
    sources = (DOCS.parent / "reference_plugins" / folder).glob("src/**/*.py")
    assert any(f"def {hook}(" in source.read_text("utf-8") for source in sources)


def test_every_public_name_is_mentioned():
    names = [*EXPORTS, *router_core.testing.__all__]
    assert [name for name in names if not re.search(rf"`@?{name}\b", PAGE)] == []


@pytest.mark.parametrize("name", ["Host", "Storage", "Turn"])
def test_every_member_of_a_protocol_is_listed(name):
    assert first_column(name) == public(dir(EXPORTS[name]))


def test_every_member_of_the_harness_is_listed():
    assert first_column("Harness") == public(dir(router_core.testing.Harness()))


@pytest.mark.parametrize("name", ["InboundMessage", "ChannelManifest"])
def test_every_field_of_a_large_class_is_listed(name):
    assert first_column(name) == set(attrs.fields_dict(EXPORTS[name]))


def test_every_field_of_the_other_classes_is_listed():
    rows = dict(re.findall(r"^\| `([A-Z]\w+)` \| (.*?) \| .* \|$", PAGE, re.MULTILINE))
    apart = {
        "InboundMessage",
        "ChannelManifest",
        "LayerManifest",
        "AgentManifest",
        "ObserverManifest",
        "Secret",
        "Pacer",
        "Backoff",
    }
    for name in {name for name, export in EXPORTS.items() if attrs.has(export)} - apart:
        fields = [field.name for field in attrs.fields(EXPORTS[name]) if not field.inherited]
        assert re.findall(r"`([a-z_]+)`", rows[name]) == fields, name


@pytest.mark.parametrize("kind", ["channel", "layer", "agent", "observer"])
def test_the_routers_own_keys_are_listed(kind):
    assert f" {kind} | {', '.join(f'`{key}`' for key in ROUTER_KEYS[kind])} |" in PAGE


@pytest.mark.parametrize("page", ["hooks.md", *TUTORIALS])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w.-]*)(?:#([\w-]+))?\)", (DOCS / page).read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (DOCS / (target or page)).read_text("utf-8"), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", ["hooks.md", "testing-kit.md"])
def test_the_example_of_the_harness_passes(page, tmp_path):
    [source] = [source for _, _, source in blocks(page) if "Harness" in source]
    (tmp_path / "test_example.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-W", "error"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
