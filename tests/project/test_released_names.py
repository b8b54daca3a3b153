"""The names that the released manual shows are still there, unless breaks.py says otherwise."""

import pytest
import python_api
from breaks import Break
from manual import PAGES, ROOT, code_in, tables
from released import accepted_names, upgrade, user_pages

#: Other tests keep today's tables with these first columns true to the code.
REFERENCES = ("Setting", "Metric", "Path", "Command", "Outcome")


@pytest.fixture(scope="module")
def released_api(released, tmp_path_factory):
    return python_api.load_released(released, tmp_path_factory.mktemp("source"))


def listed(root, pages):
    return {
        f"{page}: {name}"
        for page in pages
        for table in tables(root / page)
        if table.columns[0] in REFERENCES
        for row in table.rows
        for name in code_in(row[table.columns[0]])
    }


def test_only_what_is_accepted_is_broken(released, released_api, tmp_path):
    broken = python_api.breaks(released_api, python_api.load(python_api.copy_source(ROOT, tmp_path)))
    broken |= dict.fromkeys(listed(released, user_pages(released)) - listed(ROOT, PAGES), "no longer listed")
    assert broken.keys() == accepted_names(), broken


def test_settings_metrics_routes_and_commands_are_compared(released):
    assert listed(released, user_pages(released)) >= {
        "reference_plugins/channels/irc/README.md: nick",
        "docs/configuration.md: allow_from",
        "docs/operations.md: /readyz",
        "docs/routing.md: /new",
    }


def changed(released, folder, edits):
    python_api.copy_source(released, folder)
    for file, old, new in edits:
        text = (folder / file).read_text("utf-8")
        assert old in text
        (folder / file).write_text(text.replace(old, new, 1), "utf-8")
    return folder


def test_griffe_finds_each_kind_of_break(released, released_api, tmp_path):
    edits = {
        "Router.clear_buffers": ("router_core/router.py", "def clear_buffers(", "def forget_talk("),
        "Router.set_max_length": (
            "router_core/router.py",
            "set_max_length(self, ",
            "set_max_length(self, x, ",
        ),
        "SendEnded": ("router_core/__init__.py", "SendEnded, Step", "Step"),
        "webhook_app": ("router_core/webhooks.py", "def webhook_app(", "def app("),
        "TriggerConfig.__init__": (
            "router_core/routing/triggers.py",
            "ignore_bot: bool = attrs.field(default=True, ",
            "ignore_bot: bool = attrs.field(",
        ),
        "ChannelHooks.send_message": ("channel_sdk/hookspecs/channel.py", "thread_id: ", "thread: "),
    }
    new = python_api.load(changed(released, tmp_path, edits.values()))
    assert python_api.breaks(released_api, new).keys() == edits.keys()


def test_what_the_manual_does_not_show_is_free_to_change(released, released_api, tmp_path):
    edits = [
        ("router_core/__init__.py", "routing.triggers", "rules"),
        ("router_core/events.py", "class Decision:\n", "class Decision:\n    first: int\n"),
        ("channel_sdk/hookspecs/layer.py", "self, message: ", "self, labels, message: "),
    ]
    core = changed(released, tmp_path, edits) / "router_core"
    (core / "routing/triggers.py").rename(core / "rules.py")
    for internal in ("lanes.py", "crew.py", "routing/desk.py", "delivery/workplace.py", "cli/why.py"):
        (core / internal).unlink()
    assert python_api.breaks(released_api, python_api.load(tmp_path)) == {}


def test_a_break_is_accepted_only_with_its_upgrade_step(tmp_path):
    (page := tmp_path / "page.md").write_text("use = 'old'")
    change = Break("Rename `old` to `new`", edits=(("page.md", "old", "new"),))
    with pytest.raises(AssertionError, match="lacks the step"):
        upgrade(tmp_path, change, "# Changelog")
    upgrade(tmp_path, change, "# Changelog\n\n- Rename `old`\n  to `new`.")
    assert page.read_text() == "use = 'new'"
