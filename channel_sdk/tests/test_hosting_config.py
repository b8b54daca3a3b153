"""Settings have their declared types, and every mistake is named by its key."""

import dataclasses
import tomllib
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Literal

import attrs
import pytest

from channel_sdk import Secret
from channel_sdk.hosting import expand_variables, structure_config


class Colour(StrEnum):
    RED = "red"


@attrs.frozen
class Proxy:
    host: str


@attrs.frozen
class Config:
    name: str = ""
    port: int = attrs.field(default=1, validator=attrs.validators.gt(0))
    ratio: float = 0.0
    tls: bool = False
    rooms: Sequence[str] = ()
    limits: Mapping[str, int] = attrs.Factory(dict)
    mode: Literal["mention", "all"] = "all"
    colour: Colour = Colour.RED
    token: Secret | None = None
    path: Path | None = None
    proxy: Proxy | None = None
    size: int | Literal["auto"] = "auto"


def read(toml, config_type=Config, folder=Path(), **environment):
    mistakes = []
    table = expand_variables(tomllib.loads(toml), environment, "team", mistakes)
    config = structure_config(config_type, table, mistakes, "team", folder)
    return config, [str(mistake) for mistake in mistakes]


def test_a_form_of_the_shell_stays_as_written():
    config, mistakes = read('name = "$HOME"\nrooms = ["${HOME:-/}"]', HOME="/root")
    assert (config.name, config.rooms, mistakes) == ("$HOME", ("${HOME:-/}",), [])


def test_a_secret_from_a_variable_may_look_like_a_form_of_the_shell():
    config, mistakes = read('token = "${TOKEN}"', TOKEN="$HOME", HOME="/root")
    assert (config.token.reveal(), mistakes) == ("$HOME", [])


def test_settings_get_their_types(tmp_path):
    toml = """
        port = 6697
        ratio = 2
        rooms = ["#ops"]
        limits = { a = 1 }
        colour = "red"
        token = "hunter22"
        path = "data/x.db"
        proxy = { host = "gate" }
        size = 4
    """
    expected = Config(
        port=6697,
        ratio=2.0,
        rooms=("#ops",),
        limits={"a": 1},
        token=Secret("hunter22"),
        path=tmp_path / "data/x.db",
        proxy=Proxy("gate"),
        size=4,
    )
    assert read(toml, folder=tmp_path) == (expected, [])


@pytest.mark.parametrize(
    ("toml", "mistake"),
    [
        ('port = "80"', "port: expected a whole number, found text"),
        ("port = true", "port: expected a whole number, found true or false"),
        ("port = 1.5", "port: expected a whole number, found a number"),
        ("port = 0", "port: 'port' must be > 0: 0"),
        ("ratio = nan", "ratio: expected a number, found nan"),
        ('tls = "false"', "tls: expected true or false, found text"),
        ("name = 5", "name: expected text in quotes, found a whole number"),
        ("""rooms = '["u1"]'""", "rooms: expected a list in [brackets], found text"),
        ('rooms = ["a", 2]', "rooms[1]: expected text in quotes, found a whole number"),
        ("limits = []", "limits: expected a table, found a list in [brackets]"),
        ('limits = { a = "x" }', "limits.a: expected a whole number, found text"),
        ('mode = "mentions"', "mode: 'mentions' is not valid; did you mean 'mention'?"),
        ('colour = "xyz"', "colour: 'xyz' is not valid; choose from red"),
        ("prot = 1", "prot: unknown key; did you mean 'port'?"),
        ("proxy = {}", "proxy.host: is required"),
        ('proxy = "gate"', "proxy: expected a table, found text"),
        ("token = 12345678", "token: expected text in quotes, found a whole number"),
    ],
)
def test_a_mistake_names_its_key(toml, mistake):
    assert read(toml) == (None, [f"team.{mistake}"])


def test_all_mistakes_are_found_at_once():
    _, mistakes = read('port = 0\ntls = 1\nproxy = { hots = "x" }')
    keys = {mistake.split(":")[0] for mistake in mistakes}
    assert keys == {"team.port", "team.tls", "team.proxy.host", "team.proxy.hots"}


def test_a_validator_may_compare_fields():
    @attrs.frozen
    class Span:
        low: int
        high: int = attrs.field()

        @high.validator
        def _check(self, _, high):
            if high < self.low:
                raise ValueError("high is below low")

    assert read("low = 1\nhigh = 2", Span) == (Span(1, 2), [])
    assert read("low = 3\nhigh = 2", Span) == (None, ["team: high is below low"])


def test_a_dataclass_is_as_strict():
    settings = dataclasses.make_dataclass("Settings", [("port", int)])
    assert read("port = 1", settings) == (settings(1), [])
    assert read('port = "1"', settings) == (None, ["team.port: expected a whole number, found text"])


def test_a_plugin_without_settings_takes_none():
    assert read("", None) == (None, [])
    assert read("a = 1", None) == (None, ["team.a: unknown key, as this plugin has no settings"])


def test_variables_stand_for_text_numbers_and_flags():
    toml = 'name = "$${N}=${N}"\nport = "${N}"\ntls = "${FLAG}"\nrooms = ["${NESTED}"]'
    expected = Config(name="${N}=7", port=7, tls=True, rooms=("${N}",))
    assert read(toml, N="7", FLAG="True", NESTED="${N}") == (expected, [])


@pytest.mark.parametrize("key", ["name", "port", "rooms", "mode", "token", "path", "proxy", "size"])
def test_a_missing_variable_is_one_mistake(key):
    assert read(f'{key} = "${{GONE}}"') == (None, [f"team.{key}: the environment variable GONE is not set"])


def test_a_variable_of_the_wrong_type_is_not_quoted():
    assert read('port = "${KEY}"', KEY="hunter22")[1] == ["team.port: expected a whole number, found text"]


def test_a_secret_is_read_from_a_file(tmp_path):
    toml = 'token = { file = "token.txt" }'
    missing = f"team.token: cannot read {tmp_path / 'token.txt'}: No such file or directory"
    assert read(toml, folder=tmp_path) == (None, [missing])
    (tmp_path / "token.txt").write_text("hunter22\n")
    assert read(toml, folder=tmp_path) == (Config(token=Secret("hunter22")), [])
