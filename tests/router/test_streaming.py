import json
import random
from decimal import Decimal
from itertools import pairwise

import pytest
from router_props import SECRET, Held, Layer, SlowStore, code_in, let_others_run, with_secret

from channel_sdk import (
    Allow,
    Attachment,
    ChannelRouterError,
    NoAnswer,
    PermanentError,
    Stop,
    TemporaryError,
    hookimpl,
)
from channel_sdk.rendering import TelegramHtml
from router_core import Options, ReplyConfig, notices
from router_core.testing import EditingChannel, FakeChannel, Harness

pytestmark = pytest.mark.anyio

FILE = Attachment("a.txt", "text/plain", b"a")


def streaming(*steps, final=None):
    """An agent that streams each text, sends each file and awaits each function, with time between them."""

    async def agent(turn):
        for step in steps:
            if isinstance(step, str):
                await turn.stream(step)
            else:
                await (turn.send_attachment(step) if isinstance(step, Attachment) else step(turn))
            await let_others_run()
        return final

    return agent


async def history(agent, channel=None, **settings):
    async with Harness(agent, channel=channel or EditingChannel(), **settings) as chat:
        await chat.say("hello")
    return chat.channel.history


def shown(chat):
    return [sent.text or sent.attachment for sent in chat.channel.sent]


class Partial(Layer):
    @hookimpl
    async def filter_partial(self, text):
        return await self._answer("filter_partial", text=text)


async def test_the_reply_grows_in_place():
    assert await history(streaming("One", " two", " three")) == [["One"], ["One two"], ["One two three"]]


async def test_where_a_channel_cannot_edit_the_reply_is_sent_whole():
    async with Harness(streaming("One", " two")) as chat:
        await chat.say("hello")
    assert chat.channel.texts == ["One two"]


async def test_streaming_can_be_turned_off():
    assert await history(streaming("One", " two"), reply=ReplyConfig(stream=False)) == [["One two"]]


async def test_edits_keep_to_the_platforms_pace_and_the_final_text_does_not_wait_for_it():
    channel = EditingChannel(edit_interval=3600)
    assert await history(streaming("One", " two", " three"), channel) == [["One"], ["One two three"]]


async def test_at_the_limit_the_reply_rolls_into_a_new_message():
    seen = await history(streaming(*"🚀" * 8), EditingChannel(max_message_length=10, length_unit="utf16"))
    assert seen[4:] == [["🚀" * 5], *(["🚀" * 5, "🚀" * count] for count in (1, 2, 3))]


async def test_each_edit_is_rendered():
    seen = await history(streaming("a < **b**", " c"), EditingChannel(markup=TelegramHtml()))
    assert seen == [["a &lt; <b>b</b>"], ["a &lt; <b>b</b> c"]]


async def test_the_text_that_is_returned_replaces_what_was_streamed():
    seen = await history(streaming("draft words", final="Final"), EditingChannel(max_message_length=5))
    assert seen[-1] == ["Final", notices.WITHDRAWN]


async def test_the_final_edit_goes_through_the_outbox_and_is_tried_again():
    async def platform_fails(_):
        chat.channel.failures.append(TemporaryError("down", retry_after=5))

    async with Harness(streaming("One", platform_fails, final="One two"), channel=EditingChannel()) as chat:
        await chat.say("hello", wait=False)
        chat.clock.advance(await chat.clock.next_sleep())
    assert chat.channel.history == [["One"], ["One two"]]
    assert [ended.result for ended in chat.send_endings] == ["retrying", "sent"]


@pytest.mark.parametrize(
    ("failures", "texts"),
    [
        ([RuntimeError()], ["One two three"]),
        ([None, RuntimeError()], ["One two three"]),
        ([None, TemporaryError("slow down", retry_after=3600)], ["One two three"]),
        ([None, PermanentError("deleted"), PermanentError("deleted")], ["One", "One two three"]),
    ],
)
async def test_whatever_fails_while_streaming_the_whole_reply_arrives(failures, texts):
    (channel := EditingChannel()).failures += failures
    assert (await history(streaming("One", " two", " three"), channel))[-1] == texts


async def test_reasoning_streamed_a_character_at_a_time_is_never_shown():
    assert await history(streaming(*"<mm:think>hm</mm:think>Hi")) == [["H"], ["Hi"]]


async def test_a_tag_that_is_only_talked_about_arrives_with_its_sentence():
    assert (await history(streaming(*(text := "Put `<think>` first, then stop."))))[-1] == [text]


async def test_a_filter_that_cannot_judge_partial_text_turns_streaming_off():
    assert await history(streaming("One", " two"), output_filter=[Partial(), Layer()]) == [["One two"]]


@pytest.mark.parametrize("answer", [Stop("unsure"), RuntimeError(), True])
async def test_a_filter_that_stops_or_fails_on_partial_text_ends_the_streaming(answer):
    seen = await history(streaming("a", "b", "c", "d"), output_filter=Partial(Allow(), answer, Allow()))
    assert seen == [["a"], ["abcd"]]


async def test_what_was_shown_is_withdrawn_if_the_whole_text_is_stopped():
    seen = await history(streaming("One"), output_filter=Partial(Allow(), Stop("rude")))
    assert seen == [["One"], [notices.WITHDRAWN]]


async def test_a_streamed_reply_past_the_most_pieces_ends_with_the_note():
    channel = EditingChannel(max_message_length=40, max_pieces=2, files=False)
    assert (await history(streaming(*["x" * 40] * 4), channel))[-1] == ["x" * 40, notices.CUT]


async def test_when_the_agent_fails_its_notice_follows_what_was_shown():
    (failing := Held(RuntimeError())).release()
    assert (await history(streaming("One", failing.work)))[-1] == ["One", notices.AGENT_FAILED]


async def test_stop_ends_the_stream():
    async with Harness(streaming("One", Held().work, " two"), channel=EditingChannel()) as chat:
        await chat.say("hello", wait=False)
        await chat.channel.wait_for_texts("One")
        await chat.say("/stop")
    assert chat.channel.texts == ["One", notices.STOPPED]


async def test_a_stream_does_not_overtake_an_earlier_reply_that_waits():
    async with Harness("first", streaming("second"), channel=EditingChannel()) as chat:
        chat.channel.failures.append(TemporaryError("slow down", retry_after=5))
        await chat.say("one", wait=False)
        await chat.say("two", wait=False)
        await let_others_run()
        chat.clock.advance(await chat.clock.next_sleep())
    assert chat.channel.texts == ["first", "second"]


@pytest.mark.parametrize("is_caught", [False, True])
async def test_a_stream_past_the_stated_size_is_refused_with_a_notice(is_caught):
    async def endless(turn):
        try:
            while True:
                await turn.stream("x" * 300_000)
        except ChannelRouterError:
            if not is_caught:
                raise

    async with Harness(endless) as chat:
        await chat.say("hello")
    assert chat.channel.texts == [notices.TOO_LONG]


@pytest.mark.parametrize("final", [None, "Before.<think>hm</think> After."])
@pytest.mark.parametrize("channel_type", [FakeChannel, EditingChannel])
async def test_a_file_goes_between_the_text_before_and_after_it(channel_type, final):
    async with Harness(streaming("Before.", FILE, " After.", final=final), channel=channel_type()) as chat:
        await chat.say("hello")
    assert shown(chat) == ["Before.", FILE, "After."]


@pytest.mark.parametrize("steps", [("All of it.", FILE), (FILE,)])
async def test_a_turn_whose_reply_has_all_gone_before_it_ends_is_recorded_as_replied(steps):
    async with Harness(streaming(*steps)) as chat:
        await chat.say("hello")
    assert (shown(chat), chat.turn_endings[0].result) == (list(steps), "replied")


async def test_a_part_that_a_filter_stops_is_recorded_as_withheld():
    async with Harness(streaming("Rude.", FILE), output_filter=Layer(Allow(), Stop("rude"))) as chat:
        await chat.say("hello")
    assert (shown(chat), chat.turn_endings[0].reason) == ([FILE], "Layer stopped: rude")


async def test_a_question_follows_the_text_that_leads_up_to_it():
    agent = streaming("I found three.", lambda turn: turn.confirm("Delete?"), " Done.")
    async with Harness(agent, channel=EditingChannel(), permission_gate="confirm") as chat:
        await chat.say("hello", wait=False)
        await chat.say(f"yes {code_in((await chat.channel.wait_for_sent(2))[1].text)}")
    assert [text.split("\n")[0] for text in chat.channel.texts] == ["I found three.", "Delete?", "Done."]


async def test_a_hidden_block_stays_hidden_across_a_file():
    async with Harness(streaming("a<think>b", FILE, "c</think>d"), channel=EditingChannel()) as chat:
        await chat.say("hello")
    assert shown(chat) == ["a", FILE, "d"]


@pytest.mark.parametrize("channel_type", [FakeChannel, EditingChannel])
async def test_a_file_does_not_cut_a_secret_into_two_halves_that_each_pass(pagers, channel_type):
    agent = streaming(f"It is {SECRET[:6]}", FILE, f"{SECRET[6:]} now.")
    async with with_secret(Harness(agent, channel=channel_type(), output_filter="redact")) as chat:
        await chat.say("hello")
    assert shown(chat) == ["It is", FILE, "[redacted] now."]


async def test_streamed_text_is_not_lost_with_a_file_that_finds_the_outbox_full():
    async def fail_to_send(turn):
        await chat.router.send_response("test", "chat", "earlier")
        with pytest.raises(TemporaryError, match="full"):
            await turn.send_attachment(FILE)
        chat.clock.advance(await chat.clock.next_sleep())

    agent = streaming("Before.", fail_to_send, " After.")
    async with Harness(agent, options=Options(max_waiting_per_chat=1)) as chat:
        chat.channel.failures.append(TemporaryError("slow down"))
        await chat.say("hello")
    assert shown(chat) == ["earlier", "Before. After."]


async def test_typing_is_shown_again_and_again_only_while_the_agent_works_and_may_fail():
    class Typing(FakeChannel):
        @hookimpl
        async def send_typing(self, chat_id, thread_id):
            calls.append((chat_id, thread_id))
            if len(calls) == 3:
                working.release()
            raise RuntimeError("typing is not allowed here")

    calls, working = [], Held()
    async with Harness(working.work, channel=Typing(typing_interval=0)) as chat:
        await chat.say("hello", thread_id="t")
        count = len(calls)
        await let_others_run()
    assert (len(calls), set(calls), chat.channel.texts) == (count, {("chat", "t")}, ["done"])


# `§` is only ever hidden, and only the secret and the key show any of the capitals ZKVJQX.
KEY = "ghp_" + "QX83" * 9
PARTS = [
    *("one", "end", " ", " ", "\n", "🚀", "한", "<", "1 < 0", "<b>"),
    *("<think>§§</think>", "<mm:THINK a='§'>§\n§</mm:think>", "<think>§<internal>§</internal>§</think>"),
    *("<inter<think>§</think>nal>§</internal>", "<think/>"),
    *(SECRET, f"{SECRET[:4]}<think>§</think>{SECRET[4:]}", f" {KEY} "),
]


def words_of(texts):
    return "".join("".join(texts).split())


@pytest.mark.parametrize("seed", range(4))
async def test_in_any_chunking_a_stream_shows_only_what_the_whole_text_would(pagers, seed):
    chance, edits = random.Random(seed), 0
    channel = EditingChannel(max_message_length=chance.randint(12, 60), length_unit="utf16")
    async with with_secret(Harness(channel=channel, output_filter="redact")) as chat:
        for _ in range(40):
            text = "".join(chance.choices(PARTS, k=12)) + chance.choice(["", "<think>§", "<internal §"])
            cuts = sorted(chance.sample(range(1, len(text)), chance.randint(1, min(40, len(text) - 1))))
            chat.agent.script += [text, streaming(*(text[a:b] for a, b in pairwise([0, *cuts, len(text)])))]
            channel.sent.clear()
            await chat.say("whole")
            whole = channel.texts
            channel.sent.clear()
            channel.history.clear()
            await chat.say("streamed")
            assert channel.texts == whole, (text, cuts)
            assert not set("".join(whole)) & set("§ZKVJQX"), text
            for texts in channel.history:
                assert all(words_of([piece]) in words_of(whole) for piece in texts), (text, cuts)
            edits += len(channel.history) - len(whole)
    assert edits > 100


@pytest.mark.parametrize("retry_after", ["30", float("nan"), -1])
async def test_a_senseless_retry_after_only_ends_the_streaming(retry_after):
    (channel := EditingChannel()).failures += [None, TemporaryError("slow down", retry_after)]
    assert await history(streaming("One", " two", " three"), channel) == [["One"], ["One two three"]]


async def test_a_streamed_messages_id_is_stored_as_text():
    class WithOwnIds(EditingChannel):
        def _take(self, sent):
            return Decimal(super()._take(sent))

    bodies = []
    store = SlowStore(lambda changes: bodies.extend(job.body for job in changes.add))
    assert (await history(streaming("One", final="Two"), WithOwnIds(), store=store))[-1] == ["Two"]
    assert '"edits": "1"' in json.dumps(bodies)


async def test_the_notice_of_a_turn_with_no_answer_replaces_what_was_shown():
    (failing := Held(NoAnswer("filtered", "No *answer*."))).release()
    assert (await history(streaming("One", failing.work)))[-1] == ["No *answer*."]
