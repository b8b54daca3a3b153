"""The console on pipes, files and a terminal."""

import os
from contextlib import asynccontextmanager

import pytest
from console_driver import open_driver

from channel_router_console import Config, create
from channel_router_console._screen import Screen
from channel_sdk import FatalError
from channel_sdk.testing import ChannelConformance, FakeHost, eventually

pytestmark = pytest.mark.anyio


class TestConformance(ChannelConformance):
    plugin = "console"
    open_driver = staticmethod(open_driver)

    async def test_forget_erases_the_replies_that_are_kept_for_edits(self):
        async with self.running() as bench:
            await bench.converse()
            words = [await bench.call("forget", sender_id=id, chat_id=None) for id in ("jun", "you", "you")]
            assert words == [None, "erased 1 of the recent replies", None]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def console(terminal=None):
    async with open_driver(terminal) as driver:
        yield create(Config(), FakeHost()), driver


async def read_all(channel):
    messages = []

    async def emit(message):
        messages.append(message)

    await channel.run(emit)
    return messages


async def test_file_is_read_to_its_end(tmp_path, monkeypatch, caplog):
    path = tmp_path / "input"
    path.write_bytes(b"one\r\n\n  \n" + b"x" * 1_100_000 + b"\n  two\xff\n" + "한".encode() * 50_000)
    with path.open() as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        messages = await read_all(create(Config(sender="mara", group=True), FakeHost()))
    assert [message.content for message in messages] == ["one", "  two\ufffd", "한" * 50_000]
    assert {(message.sender_id, message.is_group) for message in messages} == {("mara", True)}
    assert "skipped a line" in caplog.text


async def test_pipe_gets_each_reply_once_and_harmless_after_input_has_ended():
    async with console() as (channel, driver):
        driver.keyboard.close()
        assert await read_all(channel) == []
        assert not hasattr(channel, "edit_message")
        await channel.send_message("\x1b[2J\x9b\x07a\rb\u202e\ud800")
        await channel.send_message("**한**\r\n\t👩‍🚀")
        assert driver.shown() == r"\x1b[2J\x9b\x07a\rb\u202e\ud800" + "\n**한**\n\t👩‍🚀\n"


async def test_closed_pipe_stops_the_channel():
    async with console() as (channel, driver):
        driver.display.close()
        with pytest.raises(FatalError, match="standard output"):
            await channel.send_message("hello")


@pytest.mark.parametrize(
    ("versions", "rows"),
    [
        (["0123", "0123456789", "0123456789ab", "0123456789ab\nc"], ["0123456789", "ab", "c"]),
        (["한글한글한글", "한글한글한글!"], ["한글한글한", "글!"]),
        (["a\tb\tc", "a\tb\tcd"], ["a       bc", "d"]),
        (["one\ntwo\nthree", "one\n2", "one\n2"], ["one", "2"]),
        (["a", "a\x1b[2J"], [r"a\x1b[2J"]),
    ],
)
async def test_reply_grows_in_place_on_a_terminal(versions, rows):
    async with console(terminal=(24, 10)) as (channel, driver):
        await channel.send_message("above")
        message_id = await channel.send_message(versions[0])
        for text in versions[1:]:
            await channel.edit_message(message_id, text)
        await channel.send_message("below")
        await eventually(lambda: "below" in driver.shown(), "the last line")
        assert driver.shown().split("\n") == ["above", *rows, "below"]


def test_reply_goes_on_below_what_cannot_be_redrawn():
    screen, size = Screen(), os.terminal_size((10, 3))
    message_id = screen.add("one")
    screen.interrupt()
    assert screen.replace(message_id, "one two", size) == " two\n"
    tall = "one two" + "x" * 30
    assert screen.replace(message_id, tall, size) == f"\r\x1b[1A\x1b[J{tall[3:]}\n"
    assert screen.replace(message_id, tall + "y", size) == "y\n"
    screen.add("another")
    assert screen.replace(message_id, tall + "y", size) == ""
    assert screen.replace(message_id, "changed", size) == "changed\n"
