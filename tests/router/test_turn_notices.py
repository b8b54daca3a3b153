"""`turn.notify`: a message of the agent's own, beside its reply."""

import anyio
import pytest
from router_props import SECRET, Held, Layer, with_secret

from channel_sdk import Allow, ChannelRouterError, NoAnswer, Stop, TemporaryError
from channel_sdk.rendering import TelegramHtml
from router_core import Options, TurnEnded, notices
from router_core.testing import EditingChannel, FakeChannel, Harness

pytestmark = pytest.mark.anyio


def notifying(*texts, results=None, reply="Done."):
    async def work(turn):
        for text in texts:
            is_queued = await turn.notify(text)
            if results is not None:
                results.append(is_queued)
        if isinstance(reply, Exception):
            raise reply
        return reply

    return work


async def test_a_notice_is_sent_while_the_turn_runs_and_outlives_a_stop():
    held = Held()

    async def work(turn):
        await turn.notify("Careful.")
        await held.work(turn)

    async with Harness(work) as chat:
        await chat.say("go", wait=False, thread_id="thread", id="m1")
        [sent] = await chat.channel.wait_for_sent(1)
        assert (sent.thread_id, sent.reply_to.id) == ("thread", "m1")
        await chat.say("/stop", thread_id="thread")
    assert chat.channel.texts == ["Careful.", notices.STOPPED]


async def test_a_notice_leaves_a_showing_reply_in_one_piece():
    async def work(turn):
        await turn.stream("One,")
        await chat.channel.wait_for_texts("One,")
        await turn.notify("Careful.")
        await turn.stream(" two,")
        await chat.channel.wait_for_texts("One, two,", "Careful.")
        await turn.stream(" three.")

    async with Harness(work, channel=EditingChannel()) as chat:
        await chat.say("go")
    assert chat.channel.texts == ["One, two, three.", "Careful."]


async def test_a_reply_that_is_not_showing_follows_in_one_piece():
    async def work(turn):
        await turn.stream("One,")
        await turn.notify("Careful.")
        await turn.stream(" two.")

    async with Harness(work) as chat:
        await chat.say("go")
    assert chat.channel.texts == ["Careful.", "One, two."]


@pytest.mark.parametrize(
    ("reply", "after", "result"),
    [
        (None, [], "silent"),
        ("Hm.</think>Done.", ["Done."], "replied"),
        ("<think>Hm.", [notices.AGENT_FAILED], "failed"),
        (NoAnswer("no luck", "No luck."), ["No luck."], "failed"),
    ],
)
async def test_a_notice_is_no_part_of_the_answer(reply, after, result):
    async with Harness(notifying("Careful.", reply=reply)) as chat:
        await chat.say("go")
    assert (chat.channel.texts, chat.turn_endings[0].result) == (["Careful.", *after], result)


@pytest.mark.usefixtures("pagers")
async def test_a_notice_is_plain_text_without_secrets_or_hidden_blocks():
    work = notifying(f"**a** <b> {SECRET}<internal>aside</internal>", reply=None)
    chat = Harness(work, channel=FakeChannel(markup=TelegramHtml()), output_filter="redact")
    async with with_secret(chat):
        await chat.say("go")
    assert chat.channel.texts == ["**a** &lt;b&gt; [redacted]"]


async def test_the_agent_learns_which_notices_are_not_sent():
    results, judge = [], Layer(Stop("rude"), Stop("rude", reply="Withheld."), Allow())
    async with Harness(notifying(" ", "a", "b", "c", results=results), output_filter=judge) as chat:
        await chat.say("go")
    assert (results, chat.channel.texts) == ([False, False, False, True], ["Withheld.", "c", "Done."])


async def test_a_full_outbox_costs_the_notice_and_not_the_turn(caplog):
    results, options = [], Options(max_waiting_per_chat=1)
    async with Harness(notifying("a", "b", results=results), options=options) as chat:
        chat.channel.failures.append(TemporaryError("down"))
        ended = anyio.Event()
        chat.router.subscribe(lambda _: ended.set(), TurnEnded)
        await chat.say("go", wait=False)
        await ended.wait()
        chat.clock.advance(await chat.clock.next_sleep())
        await chat.settle()
    assert (results, chat.channel.texts) == ([True, False], ["a", "Done."])
    assert "notice is not sent" in caplog.text


async def test_each_turn_has_twenty_notices(caplog):
    texts, results = [str(n) for n in range(25)], []
    async with Harness(notifying(*texts, results=results), notifying("again")) as chat:
        await chat.say("go")
        await chat.say("go on")
    assert results == [True] * 20 + [False] * 5
    assert chat.channel.texts == [*texts[:20], "Done.", "again", "Done."]
    assert caplog.text.count("notices past 20") == 1


async def test_notify_takes_only_text_and_only_during_the_turn():
    async with Harness(notifying(None)) as chat:
        await chat.say("go")
        assert "TypeError" in chat.turn_endings[0].reason
        with pytest.raises(ChannelRouterError, match="has ended"):
            await chat.agent.turns[0].notify("Late.")
