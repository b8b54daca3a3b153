"""The validators of settings, the bounded cache, and the skipping of unreadable events."""

import json

import attrs
import pytest

from channel_sdk import (
    BoundedDict,
    FatalError,
    InboundAttachment,
    Secret,
    TemporaryError,
    skipping_unreadable,
)
from channel_sdk.hosting import structure_config
from channel_sdk.testing import FakeHost
from channel_sdk.validators import matches, one_word, secure_url


@attrs.frozen
class Config:
    token: Secret = attrs.field(default=Secret("abc"), validator=one_word)
    spare: Secret | None = attrs.field(default=None, validator=one_word)
    pin: Secret = attrs.field(default=Secret("1"), validator=matches(r"\d+", "digits"))
    api_url: str = attrs.field(default="https://example.org", validator=secure_url())
    socket_url: str = attrs.field(default="wss://example.org", validator=secure_url("wss"))
    own_url: str = attrs.field(default="https://example.org", validator=secure_url(unless="trusted"))
    trusted: bool = False


def mistakes(**table):
    structure_config(Config, table, found := [])
    return [mistake.text for mistake in found]


@pytest.mark.parametrize(
    "table",
    [
        {"token": "a:B_~9", "pin": "42"},
        {"api_url": "https://example.org:8443/api/v1/", "socket_url": "ws://localhost:1/ws"},
        *({"api_url": f"http://{host}:80"} for host in ("LocalHost", "127.0.0.1", "127.8.9.1", "[::1]")),
        {"own_url": "http://chat.example.org", "trusted": True},
    ],
)
def test_sound_settings_are_taken(table):
    assert mistakes(**table) == []


@pytest.mark.parametrize("setting", ["token", "spare", "pin"])
@pytest.mark.parametrize("value", ["2468\n", "2468 0", "2468\u0663"])
def test_a_wrong_secret_is_named_and_not_quoted(setting, value):
    [text] = mistakes(**{setting: value})
    assert text.startswith(f"{setting} must be ")
    assert "2468" not in text


@pytest.mark.parametrize("setting", ["token", "spare"])
def test_a_token_that_is_given_cannot_be_empty(setting):
    assert len(mistakes(**{setting: ""})) == 1
    with pytest.raises(ValueError, match=f"^{setting} must be"):
        Config(**{setting: Secret("")})


@pytest.mark.parametrize(
    "url",
    [
        *(
            "example.org",
            "wss://example.org",
            "https://",
            "https://:1",
            "https://[::1",
            "https://a.example:x",
        ),
        *(
            "https://*",
            "https://a.example:0",
            "https://a.example/ b",
            "https://a.example\n",
            "https://a.example/#b",
        ),
        *("https://bot:hunter22@a.example", "https://a.example/?key=hunter22", "http://localhost\\.example"),
    ],
)
def test_a_malformed_address_is_refused(url):
    assert mistakes(api_url=url) == [
        "api_url must be an address that starts with https://, with no password or query. "
        "On this machine it may start with http://"
    ]


@pytest.mark.parametrize("host", ["a.example", "192.0.2.1", "localhost.example", "127.0.0.1.example"])
def test_only_the_operators_flag_lets_plain_text_leave_the_machine(host):
    assert mistakes(api_url=f"http://{host}", socket_url=f"ws://{host}", trusted=True) == [
        "api_url must be encrypted to leave this machine: use https://",
        "socket_url must be encrypted to leave this machine: use wss://",
    ]
    [text] = mistakes(own_url=f"http://{host}")
    assert text.startswith("own_url must be encrypted")
    assert text.endswith("set trusted = true")


def test_a_bounded_dict_drops_the_entry_that_was_set_longest_ago():
    names = BoundedDict(2)
    names.update([("a", 1), ("b", 2), ("a", 3)])
    assert names["b"] == 2
    names["c"] = 4
    assert dict(names) == {"a": 3, "c": 4}
    del names["a"]
    assert len(names) == 1


@pytest.mark.parametrize(
    "payload", ["{", "null", "{}", '{"n": "private"}', '{"n": 1e999}', "[" * 100_000], ids=range(6)
)
def test_an_unreadable_event_is_skipped_with_a_line_that_does_not_quote_it(payload, caplog):
    with skipping_unreadable(FakeHost(), "page"):
        int(json.loads(payload)["n"])
    [line] = caplog.messages
    assert line.startswith("skipped an unreadable page (")
    assert "private" not in line


def test_the_warning_names_the_plugins_own_line_and_not_a_librarys(caplog):
    def parse():
        return json.loads("{")

    with skipping_unreadable(FakeHost()):
        parse()
    line = parse.__code__.co_firstlineno + 1
    assert caplog.messages == [f"skipped an unreadable event (JSONDecodeError) at {__name__}:{line}"]


@pytest.mark.parametrize("error", [TemporaryError, FatalError, ConnectionResetError])
def test_a_failure_of_the_store_or_the_link_is_not_skipped(error):
    with pytest.raises(error), skipping_unreadable(FakeHost()):
        raise error("down")


@pytest.mark.parametrize(
    ("media_type", "may_be_text"),
    [
        ("Text/CSV", True),
        ("application/ld+json; v=1", True),
        ("application/pdf", False),
        ("image/png", False),
    ],
)
def test_a_files_media_type_says_whether_it_may_be_text(media_type, may_be_text):
    assert InboundAttachment("a", media_type).may_be_text is may_be_text
