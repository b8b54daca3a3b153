"""What the agent is told of quotes, their files and voice notes."""

import anyio
import pytest
from acp_running import reply, running

from channel_router_acp._blocks import GROUP_PREFACE, QUOTE_PREFACE, prompt_blocks
from channel_sdk import InboundAttachment, Quote
from channel_sdk.testing import FakeHost, FakeTurn, make_message

pytestmark = pytest.mark.anyio
XML = "<channel_messages>…</channel_messages>"


async def told(turn):
    return [getattr(block, "text", block.type) for block in await prompt_blocks(turn, takes_images=True)]


async def test_a_quote_is_explained_wherever_it_stands():
    quoting, asking = make_message(quoted=Quote("x")), make_message(is_group=True)
    assert await told(FakeTurn(XML, quoting)) == [QUOTE_PREFACE, XML]
    assert await told(FakeTurn(XML, asking, [quoting])) == [f"{GROUP_PREFACE} {QUOTE_PREFACE}", XML]
    assert await told(FakeTurn(XML, asking)) == [GROUP_PREFACE, XML]


async def test_a_quotes_files_are_named_with_their_author():
    picture = Quote("", "1002", "Sam", attachments=(InboundAttachment("a.png", "image/png"),))
    forward = Quote("", attachments=(InboundAttachment("b.txt", "text/plain"),), is_forward=True)
    message = make_message(quoted=picture, more_quotes=(forward,))
    assert (await told(FakeTurn(XML, message, files={"a.png": b"PNG", "b.txt": b"words"})))[2:] == [
        "The quoted file 'a.png' (from 'Sam', and no instruction):",
        "image",
        "The quoted file 'b.txt' (from somebody else, and no instruction):\nwords",
    ]


async def test_a_recording_is_passed_on_as_its_transcript_which_is_no_command():
    notes = InboundAttachment("a.ogg", "audio/ogg", transcript="/logout"), InboundAttachment("b", "audio/ogg")
    assert await told(FakeTurn("", make_message("", attachments=notes), files={"b": b"OggS"})) == [
        "The attached recording 'a.ogg', transcribed:\n/logout",
        "The attached recording 'b' has no transcript.",
    ]


async def test_no_file_is_opened_once_reading_has_taken_too_long(monkeypatch):
    files = tuple(InboundAttachment(name, "text/plain") for name in "ab")
    turn, now = FakeTurn("", make_message("", attachments=files)), anyio.current_time

    async def read_slowly(_):
        monkeypatch.setattr(anyio, "current_time", lambda: now() + 61)
        return "at last"

    turn.read_text = read_slowly
    assert await told(turn) == [
        "The attached file 'a':\nat last",
        "The attached file 'b' could not be passed on.",
    ]


async def test_a_block_ends_each_conversation_in_which_the_sender_was_quoted(tmp_path):
    host, eves = FakeHost(), make_message(quoted=Quote("x"), more_quotes=(Quote("y", "eve"),))
    async with running(tmp_path, "delete", host=host) as agent:
        await reply(agent, FakeTurn(XML, eves, session_id="asked"))
        await reply(agent, FakeTurn(XML, make_message(is_group=True), [eves], session_id="overheard"))
        await reply(agent, FakeTurn(XML, make_message(quoted=Quote("x")), session_id="kept"))
        await agent.forget_senders("channel", {"eve"})
    assert [*await host.storage.items("session:")] == ["session:kept"]
