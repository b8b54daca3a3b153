import pytest
from router_props import ROOM, SECRET, Layer, with_secret

from channel_sdk import Allow, Attachment, ReplyLimits, Stop, TemporaryError, hookimpl
from channel_sdk.rendering import DiscordMarkdown, TelegramHtml
from router_core import Options, ReplyConfig, notices
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio


async def sent_for(reply, **manifest):
    async with Harness(reply, channel=FakeChannel(**manifest)) as chat:
        await chat.say("hello")
    return chat.channel.texts


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (" <internal>a\nb</internal> Hi\n", "Hi"),
        ('<Internal why="x">a<internal>b</internal>c</INTERNAL>Hi', "Hi"),
        ("<inter<internal>a</internal>nal>b</internal>Hi", "Hi"),
        ("Hi <think>never closed", "Hi"),
        ("Put `<think>` first, then stop.", "Put `<think>` first, then stop."),
    ],
)
async def test_internal_tags_are_removed_and_the_rest_is_trimmed(reply, shown):
    assert await sent_for(reply) == [shown]


async def test_the_list_of_tags_is_a_setting():
    async with Harness("<plan>a</plan><think>b</think>", options=Options(internal_tags=("plan",))) as chat:
        await chat.say("hello")
    assert chat.channel.texts == ["<think>b</think>"]


async def test_tags_are_removed_from_every_text_that_leaves():
    hidden = "<internal>hidden</internal>"
    async with Harness(prompt_guardian=Layer(Stop("no", f"notice{hidden}"))) as chat:
        await chat.say("hello")
        await chat.router.send_response("test", "chat", f"text{hidden}")
        file = Attachment(f"a{hidden}.txt", "text/plain", b"", caption=f"caption{hidden}")
        await chat.router.send_attachment("test", "chat", file)
    assert chat.channel.texts == ["notice", "text", "caption"]
    assert chat.channel.attachments[0].filename == "a.txt"


async def test_a_filter_cannot_splice_a_hidden_block_together():
    async def drop_stars(text):
        return Allow(content=text.replace("*", ""))

    async with Harness("Hi <*think>hm</*think>", output_filter=Layer(drop_stars)) as chat:
        await chat.say("hello")
    assert chat.channel.texts == ["Hi"]


async def test_a_reply_is_stripped_then_filtered_then_rendered_then_split():
    channel = FakeChannel(max_message_length=20, markup=TelegramHtml())
    layer = Layer(Allow(content="**one & two**\n\nthree & four"))
    async with Harness("**a**<think>b</think>", channel=channel, output_filter=layer) as chat:
        await chat.say("hello", **ROOM)
    assert layer.offers == [{"text": "**a**", "channel_id": "test", "chat_id": "room", "is_group": True}]
    assert chat.channel.texts == ["<b>one &amp; two</b>", "three &amp; four"]


async def test_each_filter_sees_what_the_last_one_left():
    second = Layer()
    async with Harness(output_filter=[Layer(Allow(content="changed")), second]) as chat:
        await chat.say("hello")
    assert (second.offers[0]["text"], second.offers[0]["is_group"]) == ("changed", False)


@pytest.mark.parametrize(("notice", "shown"), [(None, []), ("Withheld.", ["Withheld."])])
async def test_after_a_filters_stop_only_its_notice_is_sent(notice, shown):
    async with Harness(output_filter=Layer(Stop("rude", notice))) as chat:
        await chat.say("hello")
    [ended] = chat.turn_endings
    assert (chat.channel.texts, ended.result, ended.reason) == (shown, "withheld", "Layer stopped: rude")


async def test_a_reply_that_a_filter_empties_is_recorded_as_withheld():
    async with Harness(output_filter=Layer(Allow(content=" "))) as chat:
        await chat.say("hello")
    assert (chat.channel.sent, chat.turn_endings[0].result) == ([], "withheld")


async def test_a_secret_never_leaves_across_a_split_or_around_a_hidden_block(pagers):
    reply = f"{SECRET} {SECRET[:5]}<think>x</think>{SECRET[5:]}"
    chat = Harness(reply, channel=FakeChannel(max_message_length=10), output_filter="redact")
    async with with_secret(chat):
        await chat.say("hello")
    assert chat.channel.texts == ["[redacted]", "[redacted]"]


@pytest.mark.parametrize(
    ("reply", "limit", "unit", "pieces"),
    [
        ("ab\ncd ef gh", 8, "codepoints", ["ab", "cd ef gh"]),
        ("ab cd ef gh", 7, "codepoints", ["ab cd", "ef gh"]),
        ("abcde fghij", 5, "codepoints", ["abcde", "fghij"]),
        ("abcdefg", 5, "codepoints", ["abcde", "fg"]),
        ("ab\n\n\n\n\n\ncd", 2, "codepoints", ["ab", "cd"]),
        ("🚀" * 8, 10, "utf16", ["🚀" * 5, "🚀" * 3]),
        ("한" * 300, 400, "utf8", ["한" * 133, "한" * 133, "한" * 34]),
        ("abc👩\u200d🚀", 5, "codepoints", ["abc", "👩\u200d🚀"]),
    ],
)
async def test_long_text_breaks_at_a_newline_else_a_space_else_a_grapheme(reply, limit, unit, pieces):
    assert await sent_for(reply, max_message_length=limit, length_unit=unit) == pieces


@pytest.mark.parametrize("markup", [None, DiscordMarkdown()])
async def test_a_cut_fence_is_closed_and_reopened_with_its_language_and_indentation(markup):
    lines = [f"    step({number})" for number in range(20)]
    pieces = await sent_for("\n".join(["```py", *lines, "```"]), max_message_length=80, markup=markup)
    assert all(piece.startswith("```py\n") and piece.endswith("\n```") for piece in pieces)
    assert [line for piece in pieces for line in piece.split("\n")[1:-1]] == lines


async def test_a_long_reply_to_discord_is_two_messages_and_nothing_is_lost():
    async with Harness("a" * 2_001, plugin_type="discord") as chat:
        await chat.say("hello")
    assert chat.channel.texts == ["a" * 2_000, "a"]


async def test_with_no_markup_the_text_is_sent_as_the_agent_wrote_it():
    assert await sent_for("**a** <b> &amp; _c_") == ["**a** <b> &amp; _c_"]


@pytest.mark.parametrize("markup", [TelegramHtml(), DiscordMarkdown()])
async def test_a_link_is_unchanged(markup):
    assert (
        "https://example.org/build_log" in (await sent_for("https://example.org/build_log", markup=markup))[0]
    )


async def test_neither_a_reply_nor_a_notice_pings_a_room():
    guard, channel = Layer(Allow(), Stop("no", "@everyone lunch")), FakeChannel(markup=DiscordMarkdown())
    async with Harness(channel=channel, prompt_guardian=guard) as chat:
        await chat.say("@everyone lunch")
        await chat.say("hello")
    assert [("@everyone" in text, "lunch" in text) for text in channel.texts] == [(False, True)] * 2


async def test_a_lone_surrogate_does_not_reach_the_platform():
    assert await sent_for("a\ud83db") == ["a\ufffdb"]


async def test_a_piece_that_is_told_to_wait_goes_later_and_no_earlier_piece_goes_again():
    async with Harness("one two six", channel=FakeChannel(max_message_length=3)) as chat:
        chat.channel.failures += [None, TemporaryError("slow down", retry_after=30)]
        await chat.say("hello", wait=False)
        assert (await chat.clock.next_sleep(), chat.channel.texts) == (30, ["one"])
        chat.clock.advance(30)
    assert chat.channel.texts == ["one", "two", "six"]


WORDS = " ".join(f"word{number:02}" for number in range(40))


async def test_a_reply_of_exactly_the_most_pieces_goes_whole():
    assert " ".join(await sent_for(WORDS, max_message_length=70, max_pieces=4)) == WORDS


@pytest.mark.parametrize(("max_pieces", "texts"), [(1, []), (3, [notices.SENT_AS_FILE])])
async def test_past_the_most_pieces_the_filtered_reply_goes_as_a_file(pagers, max_pieces, texts):
    channel = FakeChannel(max_message_length=70, max_pieces=max_pieces)
    chat = Harness(f"{WORDS} {SECRET}<think>hm</think>", channel=channel, output_filter="redact")
    async with with_secret(chat):
        await chat.say("hello")
    assert ([file.data.decode() for file in channel.attachments], channel.texts) == (
        [f"{WORDS} [redacted]"],
        texts,
    )


@pytest.mark.parametrize("no_file", [{"files": False}, {"max_attachment_bytes": 100}])
@pytest.mark.parametrize("max_pieces", [1, 3])
async def test_where_no_file_can_go_the_reply_ends_with_a_note_that_it_was_cut(no_file, max_pieces):
    pieces = await sent_for(WORDS, max_message_length=70, max_pieces=max_pieces, **no_file)
    start, note, end = " ".join(pieces).partition(f" {notices.CUT}")
    assert (len(pieces), bool(note), end) == (max_pieces, True, "")
    assert start
    assert WORDS.startswith(start)


@pytest.mark.parametrize(
    ("limits", "goes_as_a_file"),
    [
        (ReplyLimits(media_types=()), False),
        (ReplyLimits(media_types=["image/*"]), False),
        (ReplyLimits(max_attachment_bytes=100), False),
        (ReplyLimits(media_types=["image/*", "text/*"]), True),
    ],
)
async def test_a_long_reply_goes_as_a_file_only_to_a_chat_that_takes_it(limits, goes_as_a_file):
    class Choosy(FakeChannel):
        @hookimpl
        async def reply_limits(self):
            return limits

    async with Harness(WORDS, channel=Choosy(max_message_length=70, max_pieces=2)) as chat:
        await chat.say("hello")
    assert len(chat.channel.attachments) == goes_as_a_file
    assert chat.channel.texts[-1] == (notices.SENT_AS_FILE if goes_as_a_file else notices.CUT)


async def test_the_note_of_a_cut_stays_outside_a_code_block():
    code = "\n".join(["```py", *["step()"] * 40, "```"])
    [piece] = await sent_for(code, max_message_length=90, max_pieces=1, files=False)
    assert piece.endswith(f"\n```\n{notices.CUT}")


async def test_the_most_pieces_can_be_set_and_the_record_says_that_it_was_passed():
    channel = FakeChannel(max_message_length=70, files=False)
    async with Harness(WORDS, channel=channel, reply=ReplyConfig(max_pieces=2)) as chat:
        await chat.say("hello")
    assert channel.texts[1:] == [notices.CUT]
    assert "too many pieces" in chat.turn_endings[0].reason


async def test_a_channel_that_takes_several_pieces_at_once_gets_one_call_within_its_own_count():
    class Batching(FakeChannel):
        @hookimpl
        async def reply_limits(self):
            return ReplyLimits(max_pieces=3)

        @hookimpl
        async def send_messages(self, texts):
            calls.append(list(texts))

    calls = []
    async with Harness(WORDS, channel=Batching(max_message_length=70, max_pieces=5, files=False)) as chat:
        await chat.say("hello")
    assert [(len(call), call[-1]) for call in calls] == [(3, notices.CUT)]


async def test_a_reply_past_the_stated_size_is_refused_with_a_notice_before_any_filter_reads_it():
    layer = Layer()
    async with Harness("x" * 1_000_001, output_filter=layer) as chat:
        await chat.say("hello")
    assert chat.channel.texts == [offer["text"] for offer in layer.offers] == [notices.TOO_LONG]
    assert "1,000,000" in chat.turn_endings[0].reason


def test_one_text_is_not_taken_for_a_list_of_tags():
    with pytest.raises(TypeError, match="internal_tags"):
        Options(internal_tags="think")
