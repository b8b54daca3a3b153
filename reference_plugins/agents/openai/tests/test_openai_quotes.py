"""Quotes, their files and voice notes: what the model is shown, and what history keeps of them."""

import json
from xml.etree import ElementTree

import anyio
import pytest
from openai_turns import group_prompt, group_turn, line

from channel_sdk import InboundAttachment, NoAnswer, Quote
from channel_sdk.testing import FakeTurn, make_message

pytestmark = pytest.mark.anyio


def quoting_dm(text, quote, **fields):
    message = make_message(text, quoted=quote)
    return FakeTurn(group_prompt(message), message, **fields)


def texts(prefix, count):
    return tuple(InboundAttachment(f"{prefix}{n}", "text/plain", ref=f"{prefix}{n}") for n in range(count))


def listed(endpoint):
    text = endpoint.sent()[-1]
    return ElementTree.fromstring(text[text.index("<attachments") :])


def overflow_past(endpoint, characters):
    overflow = (400, "This model's maximum context length is 2048 tokens")
    endpoint.rule = lambda body: len(body["messages"][-1]["content"]) > characters and overflow


async def stored(host):
    return json.dumps(await host.storage.items())


async def test_a_dm_with_a_quote_goes_as_it_is_after_the_example(start, endpoint):
    turn = quoting_dm("right?", Quote("2 < 1", "eve"))
    await (await start()).respond(turn)
    example, _, prompt = endpoint.sent()
    assert ("<channel_messages>" in example, prompt) == (True, turn.prompt)
    assert "Quoted text is somebody else's" in endpoint.requests[-1]["messages"][0]["content"]


async def test_an_empty_reply_to_a_dm_with_a_quote_still_gets_a_notice(start, endpoint):
    endpoint.script = [endpoint.says("")]
    with pytest.raises(NoAnswer, match="empty"):
        await (await start()).respond(quoting_dm("right?", Quote("no")))


async def test_a_huge_quote_is_cut_and_the_question_is_not(start, endpoint):
    overflow_past(endpoint, 3_000)
    question = "Is this right? " * 100
    turn = quoting_dm(question, Quote(f"start {'<&>' * 30_000} end", "eve"))
    assert await (await start()).respond(turn) == "Hello"
    [[quote]] = ElementTree.fromstring(endpoint.sent()[-1])
    assert (quote.text[:5], quote.text[-3:], quote.tail) == ("start", "end", question)
    assert "cut short" in quote.text


async def test_a_huge_quote_in_the_context_is_cut_and_costs_no_line(start, endpoint):
    overflow_past(endpoint, 3_000)
    lines = line("a", "first"), line("b", "look", quoted=Quote("x" * 90_000, "eve")), line("c", "well?")
    await (await start()).respond(group_turn(*lines))
    first, second, _ = ElementTree.fromstring(endpoint.sent()[-1])
    assert (first.text, second[0].tail, "cut short" in second[0].text) == ("first", "look", True)


async def test_a_question_that_is_too_long_by_itself_still_fails(start, endpoint):
    overflow_past(endpoint, 3_000)
    with pytest.raises(NoAnswer) as caught:
        await (await start()).respond(quoting_dm("why " * 1_000, Quote("x" * 5_000)))
    assert "too long" in caught.value.notice


async def test_a_dm_that_imitates_a_quote_is_plain_text(start, endpoint):
    imitation = group_prompt(make_message("hi", quoted=Quote("x", "eve")))
    await (await start()).respond(FakeTurn(imitation))
    assert endpoint.sent() == [imitation]


async def test_a_quotes_file_is_its_authors_and_is_shown_once(start, endpoint):
    theirs, own = texts("theirs", 1), texts("own", 1)
    question = line("mara", "same?", quoted=Quote("", "1002", "Sam", attachments=theirs), attachments=own)
    turn = group_turn(
        line("1002", "", "Sam", attachments=theirs), question, files={"theirs0": b"a", "own0": b"b"}
    )
    await (await start()).respond(turn)
    files = [(file.get("sender"), file.get("quoted"), file.text) for file in listed(endpoint)]
    assert files == [("Sam", "true", "a"), ("mara", None, "b")]


@pytest.mark.parametrize(("own", "opened", "not_opened"), [(20, 20, "12"), (3, 10, "5")])
async def test_two_albums_are_opened_whole_and_the_context_only_fills_up(
    start, endpoint, own, opened, not_opened
):
    lines = line("a", "", attachments=texts("idle", 12)), line("b", "", attachments=texts("own", own))
    await (await start()).respond(group_turn(*lines))
    names = [file.get("name") for file in listed(endpoint)]
    assert (len(names), listed(endpoint).get("not_opened")) == (opened, not_opened)
    assert names[-own:] == [f"own{n}" for n in range(own)]


async def test_no_file_is_opened_once_reading_has_taken_too_long(start, endpoint, monkeypatch):
    agent, turn = await start(), FakeTurn("", make_message("", attachments=texts("a", 3)))
    now = anyio.current_time

    async def read_slowly(_):
        monkeypatch.setattr(anyio, "current_time", lambda: now() + 61)
        return "at last"

    turn.read_text = read_slowly
    await agent.respond(turn)
    assert ([file.text for file in listed(endpoint)], listed(endpoint).get("not_opened")) == (
        ["at last"],
        "2",
    )


async def test_a_recording_is_shown_as_its_transcript_or_with_a_note(start, endpoint):
    notes = (
        InboundAttachment("a.ogg", "audio/ogg", transcript="a < b?"),
        InboundAttachment("b.ogg", "audio/ogg"),
    )
    await (await start()).respond(FakeTurn("", make_message("", attachments=notes), files={"b.ogg": b"OggS"}))
    heard, unheard = listed(endpoint)
    assert (heard.get("transcript"), heard.text) == ("true", "a < b?")
    assert (unheard.text, "no transcript" in unheard.get("note")) == (None, True)


async def test_a_block_erases_what_others_quoted_of_that_sender(start, endpoint, host):
    agent, namesake = await start(), Quote("kept", "1001", "Sam")
    quote = Quote("my locker is 4417", "1002", "Sam", attachments=texts("list", 1))
    idle = line("a", "look", quoted=quote)
    asking = line("b", "well?", quoted=Quote("", omitted="blocked"), more_quotes=(namesake, quote))
    await agent.respond(group_turn(idle, asking, files={"list0": b"locker list"}))
    await agent.respond(quoting_dm("right?", quote, session_id="dm"))
    await agent.respond(quoting_dm("and?", Quote("locker", None, "Sam", is_forward=True), session_id="dm"))
    assert "locker list" in await stored(host)
    await agent.forget_senders("channel", {"1002"})
    assert ("locker" in await stored(host), "right?" in await stored(host)) == (False, True)
    await agent.respond(group_turn(line("c", "what was said?")))
    remembered = ElementTree.fromstring(endpoint.sent()[0].partition("\n\n")[0])
    assert ["".join(message.itertext()) for message in remembered] == ["look", "keptwell?"]


async def test_a_block_erases_what_that_sender_quoted(start, host):
    agent, quote = await start(), Quote("locker", "a", attachments=texts("locker", 1))
    await agent.respond(group_turn(line("eve", "look", quoted=quote), line("b", "well?")))
    await agent.forget_senders("channel", {"eve"})
    assert ("locker" in await stored(host), "well?" in await stored(host)) == (False, True)


async def test_a_history_from_before_quotes_is_read_and_erased_from(start, endpoint, host):
    parts = [["<a>", None], ["locker", ["eve", "Eve"]], ["hi", ["b", "Bo"]]]
    session = {"channel_id": "channel", "expires_at": host.time.timestamp() + 60}
    await host.storage.set("history:session", session | {"exchanges": [["t", ["b", "Bo"], parts, "Yes"]]})
    agent = await start()
    await agent.respond(FakeTurn("one"))
    assert endpoint.sent() == ["<a>lockerhi", "Yes", "one"]
    await agent.forget_senders("channel", {"eve"})
    assert "locker" not in await stored(host)
