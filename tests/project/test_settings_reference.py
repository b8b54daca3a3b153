"""Every setting is in its reference with its default, and the references invent none."""

import functools
import re
import tomllib

import pytest
from known_settings import PLUGIN_TABLES, REQUIRED, ROUTER_CLASSES, defaults
from manual import PLUGINS, ROOT, code_in, links, rows, tables

from channel_sdk.hosting import ROUTER_KEYS, installed_plugins, load_plugin
from router_core import ConfigError
from router_core.config.hints import CHAT_KEYS
from router_core.config.loading import DEFAULT_LAYERS, SECTIONS, load_setup

PAGE = "docs/configuration.md"
DOCUMENTED = {table.heading.strip("`[]"): table.rows for table in tables(PAGE) if "Default" in table.columns}
CHAT_TABLE = 'chats.CHANNEL."CHAT_ID"'
PROSE = object()
#: Values that each wording of a limit takes, and values that it refuses.
LIMITS = {
    "above 0": ([1, 10**9], [0]),
    "0 or more": ([0, 10**9], [-1]),
    "1 to 65,535": ([1, 65_535], [0, 65_536]),
    "0 to 300": ([0, 300], [-1, 301]),
    "`collect`, `queue`": (["collect", "queue"], ["other"]),
    "not empty": (["x"], [""]),
    "`all`, `dm_only`, `mention`, `keyword`": (["all", "dm_only", "mention", "keyword"], ["other"]),
}


def value_of(cell):
    if cell == "required":
        return REQUIRED
    if re.fullmatch(r"[\d,.]+", cell):
        return float(cell.replace(",", ""))
    if not re.fullmatch(r'`[^`]+`|"[^"]+"', cell):
        return PROSE
    try:
        return tomllib.loads(f"value = {cell[1:-1]}")["value"]
    except tomllib.TOMLDecodeError:
        return cell[1:-1]  # text, shown without its quotes


def states(cell, default, siblings=()):
    if default is None:  # the plugin works the value out, perhaps from another setting
        return value_of(cell) is PROSE or cell.strip("`") in siblings
    if cell == "none":
        return default in ("", [], {})
    if cell == "built in":
        return isinstance(default, str) and "\n" in default
    return value_of(cell) == default and isinstance(value_of(cell), bool) == isinstance(default, bool)


def assert_describes(documented, actual):
    named = [(name, row) for row in documented for name in code_in(row.get("Setting") or row["Name"])]
    stated = [(name, row["Default"]) for name, row in named]
    # An inner table's keys are in its own row, as "`key` (default 1)", or in rows without its name.
    for table, row in named:
        for key, cell in re.findall(r"`(\w+)`(?: \(default ([^)]+)\))?", row["Meaning"]):
            if f"{table}.{key}" in actual:
                stated.append((f"{table}.{key}", cell or "required"))
    short = {name.rpartition(".")[2]: name for name in actual} | {name: name for name in actual}
    assert sorted(short.get(name, name) for name, _ in stated) == sorted(actual)
    wrong = {
        name: (cell, actual[short[name]])
        for name, cell in stated
        if not states(cell, actual[short[name]], actual)
    }
    assert wrong == {}


def router_defaults(table):
    if table == CHAT_TABLE:
        return dict.fromkeys(CHAT_KEYS)
    if table == "security":
        return {stage: list(layers) for stage, layers in DEFAULT_LAYERS.items()}
    keys = dict.fromkeys(ROUTER_KEYS[PLUGIN_TABLES[table]]) if table in PLUGIN_TABLES else {}
    if table != "channels.NAME":
        keys.pop("router", None)  # reserved, and empty so far
    if keys:
        keys["use"] = {"store": "sqlite", "layers.NAME": None, "observers.NAME": None}.get(table, REQUIRED)
    return keys | defaults(ROUTER_CLASSES.get(table))


def is_accepted(table, key, value):
    document = {
        "agents": {"NAME": {"use": "echo"}},
        "channels": {"NAME": {"use": "console", "trigger": {"keywords": ["x"]}}},
        "layers": {"NAME": {"use": "redact"}},
        "observers": {"NAME": {"use": "jsonl"}},
        "security": {stage: [] for stage in DEFAULT_LAYERS},
    }
    place = document
    for name in table.split("."):
        place = place.setdefault(name, {})
    place[key] = value
    try:
        load_setup(document)
    except ConfigError:
        return False
    return True


def test_each_table_of_the_file_has_a_section():
    assert set(DOCUMENTED) == {*ROUTER_CLASSES, *PLUGIN_TABLES, "security", CHAT_TABLE}
    assert {table.partition(".")[0] for table in DOCUMENTED} == set(SECTIONS)


@pytest.mark.parametrize("table", DOCUMENTED)
def test_the_routers_settings_have_their_defaults(table):
    assert_describes(DOCUMENTED[table], router_defaults(table))


@pytest.mark.parametrize("table", ROUTER_CLASSES)
def test_the_routers_settings_have_their_limits(table, monkeypatch):
    monkeypatch.setattr("router_core.config.loading.installed_plugins", functools.cache(installed_plugins))
    for row in DOCUMENTED[table]:
        [key] = code_in(row["Setting"])
        assert row["Limit"] or not isinstance(value_of(row["Default"]), float), f"{key} needs a limit"
        taken, refused = LIMITS[row["Limit"]] if row["Limit"] else ([], [])
        assert [value for value in (*taken, *refused) if is_accepted(table, key, value)] == taken, key


@pytest.mark.parametrize(("kind", "name"), PLUGINS)
def test_a_plugins_settings_have_their_defaults(kind, name):
    actual = defaults(load_plugin(kind, name).manifest.config_type)
    if kind == "store":
        assert_describes(
            [row for row in rows("docs/stores.md", "Default") if name in code_in(row["Store"])], actual
        )
    if (ROOT / (folder := f"reference_plugins/{kind}s/{name}")).is_dir():
        assert f"../{folder}/README.md" in links(PAGE)
        assert_describes(rows(f"{folder}/README.md", "Default"), actual)


@pytest.mark.parametrize(
    ("cell", "default"),
    [
        ("10", 11),
        ("required", 1),
        ("`1`", REQUIRED),
        ("none", ["a"]),
        ("`80`", None),
        ("`true`", 1),
        ("some", 3),
    ],
)
def test_a_wrong_default_is_noticed(cell, default):
    assert not states(cell, default)
