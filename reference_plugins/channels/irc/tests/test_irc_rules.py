"""The parts that do no I/O: lines, login, what a line means, and settings."""

import asyncio
import base64
from pathlib import Path
from unittest import mock

import pytest
import yaml

from channel_router_irc import Config, audit_setup
from channel_router_irc._connection import Connection
from channel_router_irc._lines import Line, split_mask
from channel_router_irc._login import Login
from channel_router_irc._network import Network
from channel_sdk import ChannelPolicy, Secret
from channel_sdk.hosting import structure_config

VECTORS = Path(__file__).parents[5] / "shared/specs/irc"


def vectors(name):
    if not VECTORS.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason="the ircdocs parser vectors are absent"))]
    return yaml.safe_load((VECTORS / f"{name}.yaml").read_text())["tests"]


def line_of(atoms, command):
    return Line(command, tuple(atoms.get("params", ())), atoms.get("source", ""), atoms.get("tags", {}))


@pytest.mark.parametrize("case", vectors("msg-split"))
def test_published_lines_parse(case):
    assert Line.parse(case["input"]) == line_of(case["atoms"], case["atoms"]["verb"].upper())


@pytest.mark.parametrize("case", vectors("msg-join"))
def test_published_lines_encode(case):
    encoded = line_of(case["atoms"], case["atoms"]["verb"]).encode().decode()
    assert encoded in [f"{match}\r\n" for match in case["matches"]]


@pytest.mark.parametrize("case", vectors("userhost-split"))
def test_published_masks_split(case):
    assert split_mask(case["source"]) == tuple(case["atoms"].get(key, "") for key in ("nick", "user", "host"))


@pytest.mark.parametrize("params", [("#a", "x\ry"), ("#a", "x\n"), ("#a", "\0"), ("#a b", "x"), (":a", "x")])
def test_line_that_would_read_as_another_is_not_encoded(params):
    with pytest.raises(ValueError, match="PRIVMSG"):
        Line("PRIVMSG", params).encode()


def network(*earlier):
    state = Network("Clawia", ["#Ops"])
    for text in (
        "@time=2026-05-04T08:30:00.000Z :s 001 Clawia :hi",
        ":s 005 Clawia STATUSMSG=@+ :ok",
        *earlier,
    ):
        state.observe(Line.parse(text))
    return state


def read(text, *earlier):
    state, line = network(*earlier), Line.parse(text)
    state.observe(line)
    return state.message(line)


@pytest.mark.parametrize(
    ("text", "chat_id", "sender_id"),
    [
        ("@account=Mara[1] :m!u@h PRIVMSG #OPS :hi", "#Ops", "account:mara[1]"),
        (":Mara[1]!u@h PRIVMSG #Other :hi", "#other", "nick:mara{1}"),
        ("@+account=mara :mara!u@h PRIVMSG clawia :hi", "nick:mara!u@h", "nick:mara"),
        ("@account=mara :m!u@h PRIVMSG Clawia :hi", "account:mara", "account:mara"),
        (":m!u@h PRIVMSG @#ops :for operators only", "@#Ops", "nick:m"),
    ],
)
def test_ids(text, chat_id, sender_id):
    message = read(text)
    assert (message.chat_id, message.sender_id) == (chat_id, sender_id)


def test_names_are_compared_as_the_server_says():
    assert read(":M[!u@h PRIVMSG #a :hi", ":s 005 Clawia CASEMAPPING=ascii :ok").sender_id == "nick:m["


@pytest.mark.parametrize(
    "text",
    [
        ":m!u@h NOTICE Clawia :hi",
        ":m!u@h PRIVMSG Clawia :\x01VERSION\x01",
        ":m!u@h PRIVMSG $* :to all",
        ":m!u@h PRIVMSG #ops :\x02 ",
        ":CLAWIA!u@h PRIVMSG #ops :our own",
        ":irc.test PRIVMSG Clawia :from the server",
        "@batch=1 :m!u@h PRIVMSG #ops :history",
        "@time=2026-05-04T08:00:00.000Z :m!u@h PRIVMSG #ops :a bouncer's replay",
        *[
            "",
            "@",
            ":",
            "@a=b",
            ":m!u@h PRIVMSG",
            ":s 001",
            ":s 005",
            ":s 396",
            ":Clawia!u@h NICK",
            "KICK #a",
        ],
    ],
)
def test_line_that_is_not_talk_gives_no_message(text):
    assert read(text) is None


@pytest.mark.parametrize(
    ("text", "content", "mention"),
    [
        ("clawia: hi", "clawia: hi", "clawia:"),
        ("\x02Clawia\x02, \x0304,12red\x03", "Clawia, red", "Clawia,"),
        ("@Clawia hi", "@Clawia hi", "@Clawia"),
        ("Clawia is slow", "Clawia is slow", None),
        ("Clawia_ci: go", "Clawia_ci: go", None),
        ("\x01ACTION waves\x01", "* m waves", None),
    ],
)
def test_content_and_mention(text, content, mention):
    message = read(f"@time=nonsense :m!u@h PRIVMSG #ops :{text}")
    assert (message.content, message.mention_text, message.mentions_bot) == (content, mention, bool(mention))


@pytest.mark.parametrize(
    ("change", "mask"),
    [
        (":s 396 Clawia a.long.cloak :is your host", "Clawia!u@a.long.cloak"),
        (":s 396 Clawia bot@cloak :is your host", "Clawia!bot@cloak"),
        (":Clawia!u@h CHGHOST bot cloak", "Clawia!bot@cloak"),
        (":Clawia!u@h NICK Guest12345", "Guest12345!u@h"),
        (":other!u@h CHGHOST bot cloak", "Clawia!u@h"),
    ],
)
def test_budget_follows_our_mask(change, mask):
    budget = network(":Clawia!u@h JOIN #ops", change).text_budget("#방")
    assert len(f":{mask} PRIVMSG #방 :{'a' * budget}\r\n".encode()) == 512


def test_only_offered_capabilities_are_requested_after_the_last_line():
    login = Login(Config("localhost", "Clawia"))
    assert login.answer(Line.parse(":s CAP * LS * :batch sasl=PLAIN vendor/odd")) == []
    assert login.answer(Line.parse(":s CAP * LS :account-tag")) == [
        Line.of("CAP", "REQ", "account-tag batch")
    ]


def test_draft_is_not_requested_without_what_it_needs():
    offer = Line.parse(":s CAP * LS :batch draft/multiline=max-bytes=4096 draft/message-redaction")
    assert Login(Config("localhost", "Clawia")).answer(offer) == [
        Line.of("CAP", "REQ", "batch draft/multiline")
    ]


@pytest.mark.parametrize(("length", "sizes"), [(292, [400, 1]), (295, [400, 4])])
def test_long_credentials_go_in_chunks(length, sizes):
    login = Login(Config("localhost", "Clawia", password=Secret("p" * length)))
    chunks = [line.param(0) for line in login.answer(Line.parse("AUTHENTICATE +"))]
    assert list(map(len, chunks)) == sizes
    assert base64.b64decode("".join(chunks).removesuffix("+")) == b"\0Clawia\0" + b"p" * length


@pytest.mark.parametrize(
    ("settings", "mistake"),
    [
        ({}, None),
        ({"tls": False, "password": "hunter-two"}, None),
        ({"host": "irc.example.org", "tls": False, "password": "hunter-two"}, "unencrypted"),
        ({"host": "irc.example.org", "tls": False, "server_password": "hunter-two"}, "unencrypted"),
        (
            {"host": "irc.example.org", "tls": False, "password": "hunter-two", "allow_unencrypted": True},
            None,
        ),
        ({"password": "hunter-two\n"}, "line break"),
        ({"account": "clawia"}, "needs a password"),
        ({"nick": "two words"}, "cannot be a nick"),
        ({"rooms": ["ops"]}, "cannot be a room"),
        ({"room_keys": {"#ops": "hunter-two"}}, "not in rooms"),
        ({"tls": False, "ca_file": "ca.pem"}, "needs tls"),
    ],
)
def test_settings(settings, mistake):
    mistakes = []
    structure_config(Config, {"host": "localhost", "nick": "Clawia"} | settings, mistakes)
    assert [mistake in str(each) for each in mistakes] == ([True] if mistake else [])
    assert "hunter" not in str(mistakes)


@pytest.mark.parametrize(
    ("entry", "warning"),
    [("nick:mara", "anyone can take"), ("mara", "account:NAME"), ("account:Mara", "lower case")],
)
def test_audit_warns_of_weak_and_useless_ids(entry, warning):
    [found] = audit_setup(ChannelPolicy("team", "irc", allow_from=["*", "account:jun", entry])).warnings
    assert warning in found


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"])
def test_a_time_at_the_end_of_the_calendar_counts_as_none(time):
    network, line = Network("Clawia"), Line.parse(f"@time={time} :mara!m@host PRIVMSG #ops :hi")
    network.observe(line)
    assert network.message(line).timestamp is None


def test_a_ping_that_cannot_be_echoed_as_it_is_does_not_end_the_link():
    async def read_past_the_ping(writer):
        (reader := asyncio.StreamReader()).feed_data(b"PING :a\rQUIT\0\r\nNEXT\r\n")
        return await Connection(reader, writer).read()

    writer = mock.Mock(is_closing=lambda: False)
    assert asyncio.run(read_past_the_ping(writer)).command == "NEXT"
    writer.write.assert_called_once_with(b"PONG :a QUIT\r\n")


@pytest.mark.parametrize("host", ["irc://irc.example.org", "irc.example.org:6697"])
def test_a_host_is_not_an_address_with_a_scheme_or_port(host):
    with pytest.raises(ValueError, match="name alone"):
        Config(host=host, nick="Clawia")
    assert Config(host="::1", nick="Clawia").host == "::1"
