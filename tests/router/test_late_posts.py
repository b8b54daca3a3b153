"""`host.post`."""

import gc
import weakref

import attrs
import pytest
from operator_props import on_disk, operating
from router_props import SECRET, Layer, with_secret

from channel_sdk import Allow, Role, Stop, TemporaryError, hookimpl
from router_core import TriggerConfig
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


@pytest.fixture
def reporter(pagers):
    import router_reporter

    router_reporter.Reporter.last_words = None
    return router_reporter


def with_reporter(**settings):
    chat = Harness(**settings)
    chat.router.set_agent("reporter")
    return chat


class Watcher:
    @hookimpl
    async def filter_response(self, reply_to, role, labels, kind, is_group):
        self.offer = reply_to.content, role, dict(labels), kind, is_group
        return Allow()


async def test_a_post_is_a_reply_in_the_conversation_of_its_turn(reporter):
    watcher, labelling = Watcher(), Layer(Allow(labels={"pii": "email"}))
    stages = {"sanitizer": labelling, "user_permissions": Layer(Allow(role=Role.ADMIN))}
    async with with_secret(with_reporter(output_filter=["redact", watcher], **stages)) as chat:
        decision = await chat.say("build it", id="m1", thread_id="t")
        assert await reporter.latest.post(f"<internal>x</internal>done with {SECRET}") is True
        await chat.settle()
    sent = chat.channel.sent[-1]
    assert (sent.chat_id, sent.thread_id, sent.reply_to.id) == ("chat", "t", "m1")
    assert sent.text.startswith("done with ")
    assert SECRET not in sent.text
    assert watcher.offer == ("build it", "admin", {"pii": "email"}, "reply", False)
    assert {ending.id for ending in chat.send_endings} == {decision.id}
    assert len(chat.turn_endings) == 1


async def test_a_chat_gets_twenty_posts_in_ten_minutes_over_all_its_threads(reporter, caplog):
    async with with_reporter() as chat:
        taken = []
        for thread in range(25):
            await chat.say("go", thread_id=str(thread))
            taken.append(await reporter.latest.post("news"))
        assert taken == [True] * 20 + [False] * 5
        chat.clock.advance(599)
        assert not await reporter.latest.post("news")
        chat.clock.advance(1)
        assert await reporter.latest.post("news")
        await chat.say("go", chat_id="other")
        assert await reporter.latest.post("news")
    assert chat.channel.texts.count("news") == 22
    assert caplog.text.count("no more than 20 posts") == 1


async def unlisted(chat):
    chat.router.set_trigger_config("test", TriggerConfig(allow_from=["other"]))


async def blocked(chat):
    chat.router.set_user_permissions(Layer(Allow(role=Role.BLOCKED)))


async def filtered(chat):
    chat.router.set_output_filter(Layer(Stop("confidential")))


async def replaced(chat):
    chat.router.set_agent("echo", channel_id="test")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (unlisted, "allow_from"),
        (blocked, "blocked"),
        (filtered, "confidential"),
        (replaced, "not this chat's"),
    ],
)
async def test_a_post_that_may_not_go_is_recorded_as_dropped(reporter, change, reason):
    async with with_reporter() as chat:
        await chat.say("go")
        await change(chat)
        assert await reporter.latest.post("news") is False
        await chat.settle()
    assert chat.channel.texts == ["begun"]
    assert chat.send_endings[-1].result == "dropped"
    assert reason in chat.send_endings[-1].reason


@pytest.mark.parametrize("fields", [{"chat_id": "other"}, {"thread_id": "t"}, {"channel_id": "none"}])
async def test_a_post_cannot_go_where_no_turn_was(reporter, fields):
    async with with_reporter() as chat:
        await chat.say("go")
        assert not await reporter.latest.host.post(attrs.evolve(reporter.latest.message, **fields), "news")
    assert chat.channel.texts == ["begun"]


async def test_a_message_that_the_agent_has_kept_serves_after_a_restart(reporter, tmp_path):
    async with with_reporter(store=on_disk(tmp_path)) as chat:
        await chat.say("go")
        message = reporter.latest.message
    async with with_reporter(store=on_disk(tmp_path)) as chat:
        assert await reporter.latest.host.post(message, "news")
    assert chat.channel.texts == ["news"]


async def test_a_post_as_the_agent_stops_waits_for_the_next_start(reporter, tmp_path):
    reporter.Reporter.last_words = "cut short"
    async with with_reporter(store=on_disk(tmp_path)) as chat:
        await chat.say("go")
    assert not await reporter.latest.post("too late")
    async with Harness(store=on_disk(tmp_path)) as chat:
        await chat.settle()
    assert chat.channel.texts == ["cut short"]


@pytest.mark.parametrize("subject", [{"sender": "user"}, {"chat": "chat"}])
async def test_no_post_follows_a_forget(reporter, tmp_path, subject):
    async with with_reporter(store=on_disk(tmp_path)) as chat, operating(tmp_path, chat) as operator:
        await chat.say("go")
        await operator.forget(**subject)
        assert not await reporter.latest.post("news")
        assert await operator.record() == []


async def test_a_failure_that_may_pass_raises_and_does_not_count(reporter):
    async with with_reporter() as chat:
        await chat.say("go")
        chat.router.set_user_permissions(Layer(*[TemporaryError("down")] * 20, Allow()))
        for _ in range(20):
            with pytest.raises(TemporaryError, match="could not check its sender"):
                await reporter.latest.post("news")
        assert await reporter.latest.post("news")


async def test_wrong_arguments_and_blank_text(reporter):
    async with with_reporter() as chat:
        await chat.say("go")
        with pytest.raises(TypeError, match=r"turn\.message"):
            await reporter.latest.host.post("chat", "news")
        with pytest.raises(TypeError, match="takes text"):
            await reporter.latest.post(None)
        assert [await reporter.latest.post(text) for text in (" ", "<internal>x</internal>")] == [False] * 2


async def test_the_router_does_not_keep_a_message_for_later_posts(reporter):
    async with with_reporter() as chat:
        await chat.say("go")
        message = weakref.ref(reporter.latest.message)
        await chat.say("again")
        chat.decisions.clear()
        gc.collect()
        assert message() is None
