"""What an IRC server sends, and what is sent to it."""

import asyncio
from contextlib import suppress
from unittest import mock

from fuzz_rig import TIMES, Judge, as_bytes, fuzz, soup
from hypothesis import strategies as st

from channel_router_irc._connection import Connection
from channel_router_irc._lines import Line, as_one_line
from channel_router_irc._network import Network
from channel_sdk import TemporaryError

WORDS = soup("#ops", "@#ops", "Clawia", "mara", "a@b", ":", " ", "\x01", "\x034,", "\\", ";", "=", max_size=4)
TAGS = st.sampled_from(["", "@account=mara;msgid=1 ", "@batch=1;bot ", "@account=\\;+reply ", "@;= "])
STAMPS = st.sampled_from([f"@time={time} " for time in (*TIMES, "2026-05-04T08:30:00Z", "0002-01-01T00Z")])
SOURCES = st.sampled_from([":mara!m@host ", ":Clawia!c@host ", ":server ", ":!@host ", ": ", ""])
COMMANDS = st.sampled_from(
    [
        *("PRIVMSG #ops :", "PRIVMSG Clawia :", "PRIVMSG #ops :Clawia: ", "PRIVMSG #ops :\x01ACTION "),
        *(
            "PRIVMSG ",
            "PING ",
            "PING :\r",
            "PING \0",
            "NICK ",
            "JOIN ",
            "PART ",
            "KICK #ops ",
            "CHGHOST u ",
            "001 ",
            "",
        ),
        *("005 Clawia CHANTYPES= STATUSMSG=@# CASEMAPPING=", "311 Clawia Clawia u ", "396 Clawia "),
    ]
)
LINES = st.tuples(TAGS | STAMPS, SOURCES, COMMANDS, WORDS).map("".join).map(as_bytes) | st.binary()


async def read_all(data):
    """Return the lines that a connection makes of the bytes, and what it wrote back."""
    reader, writer, lines = asyncio.StreamReader(), mock.Mock(is_closing=lambda: False), []
    reader.feed_data(data)
    reader.feed_eof()
    connection = Connection(reader, writer)
    with suppress(TemporaryError):
        while True:
            lines.append(await connection.read())
    return lines, [call.args[0] for call in writer.write.call_args_list]


def test_no_line_breaks_the_link_or_makes_an_invalid_message(portal):
    @fuzz(st.lists(LINES, min_size=1, max_size=8), share=3)
    def search(received):
        lines, written = portal.call(read_all, b"\r\n".join([*received, b"LAST\r\n"]))
        assert lines[-1].command == "LAST"
        assert all(answer.startswith(b"PONG ") and len(answer.splitlines()) == 1 for answer in written)
        network = Network("Clawia", ["#ops"])
        for line in lines:
            network.observe(line)
            if message := network.message(line):
                judge.expect_valid(message)

    with Judge(portal) as judge:
        search()


@fuzz(WORDS, WORDS, share=2)
def test_any_text_arrives_as_one_line_with_itself_as_the_last_parameter(text, tag):
    tag = tag.encode(errors="ignore").decode()  # UTF-8 cannot carry half a surrogate pair
    line = Line("PRIVMSG", ("#ops", as_one_line(text)), tags={"+label": tag.replace("\0", "")})
    [wire] = line.encode().splitlines()
    assert Line.parse(wire.decode()) == line
