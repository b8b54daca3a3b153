"""docs/platforms.md says what the adapters declare and have."""

import inspect
import re
import tomllib

import pytest
from manual import PLUGINS, ROOT, blocks, rows

from channel_sdk.hosting import bind_instance, load_plugin, structure_config
from channel_sdk.testing import FakeHost

ROWS = {re.match(r"\[(\w+)\]", row["Platform"])[1]: row for row in rows("docs/platforms.md", "Platform")}
UNITS = {"codepoints": "code points", "utf16": "UTF-16 units", "utf8": "bytes"}
SIZES = {"MB": 1000**2, "MiB": 1024**2}
HOOKS = {
    "Files in": "fetch_attachment",
    "Files out": "send_attachment",
    "Streaming": "edit_message",
    "Typing": "send_typing",
}
#: Settings that give an adapter other hooks.
VARIANTS = {"qqbot": [{}, {"transport": "webhook"}]}


def instances(name):
    """The adapter, as its README sets it up."""
    plugin = load_plugin("channel", name)
    text = blocks(f"reference_plugins/channels/{name}/README.md", "toml")[0]
    text = re.sub(r"\$\{\w+\}", "123456:abcdef", re.sub(r"\$\{SLACK_(BOT|APP)_TOKEN\}", slack_token, text))
    [table] = tomllib.loads(text)["channels"].values()
    settings = {key: value for key, value in table.items() if key not in ("use", "trigger", "reply")}
    for variant in VARIANTS.get(name, [{}]):
        config = structure_config(plugin.manifest.config_type, settings | variant, mistakes := [])
        assert mistakes == []
        yield plugin.hooks.call("create", {"config": config, "host": FakeHost()})


def slack_token(match):
    return {"BOT": "xoxb-1", "APP": "xapp-1"}[match[1]]


def test_every_platform_has_a_row():
    assert set(ROWS) == {name for kind, name in PLUGINS if kind == "channel"} - {"console"}


@pytest.mark.parametrize("name", ROWS)
def test_the_limits_are_the_manifests(name):
    row, manifest = ROWS[name], load_plugin("channel", name).manifest
    assert (row["Limit"], row["Unit"]) == (f"{manifest.max_message_length:,}", UNITS[manifest.length_unit])
    size = re.match(r"(\d+) (MB|MiB)", row["Files out"])
    assert (size and int(size[1]) * SIZES[size[2]]) == manifest.max_attachment_bytes


@pytest.mark.parametrize("name", ROWS)
def test_the_abilities_are_the_hooks(name):
    row, transports = ROWS[name], set()
    for instance in instances(name):
        hooks = bind_instance("channel", instance)
        assert {column: row[column] != "no" for column in HOOKS} == {
            c: hook in hooks for c, hook in HOOKS.items()
        }
        arguments = inspect.signature(instance.send_message).parameters
        assert (row["Threads"] != "no") == ("thread_id" in arguments)
        # Mail has the key as its Message-ID, which no server has to act on.
        assert (row["Idempotent"] != "no") == ("idempotency_key" in arguments and name != "email")
        transports.add("handle_webhook" in hooks)
    assert {way == "webhook" for way in row["Transport"].split(" or ")} == transports


@pytest.mark.parametrize("name", ROWS)
def test_the_readme_agrees_on_what_it_was_tested_against(name):
    readme = " ".join((ROOT / f"reference_plugins/channels/{name}/README.md").read_text("utf-8").split())
    claim, (_, heading, readme) = (
        ROWS[name]["Tested against"],
        readme.partition("## What it was checked against"),
    )
    assert heading
    assert (claim == "a fake") == ("A strict fake on loopback" in readme)
    for server in [] if claim == "a fake" else claim.removeprefix("real ").split(" and "):
        assert server in readme
