"""An error in the driver is reported as the driver's, and a fault of the plugin never is."""

import inspect
import json
from contextlib import asynccontextmanager

import anyio
import pytest
from kit_platform import PagerDriver, PagerWebhookDriver, open_driver
from kit_plugins import SocketPager, SocketSuite, WebhookPager

from channel_sdk import hookimpl
from channel_sdk.testing import BrokenPromise, eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def report(check, opener, plugin=SocketPager):
    suite = type("Suite", (SocketSuite,), {"plugin": plugin.module(), "open_driver": staticmethod(opener)})()
    with pytest.raises(BrokenPromise) as failure:
        await getattr(suite, f"test_{check}")()
    return str(failure.value)


def changed(base=PagerDriver, **members):
    return lambda: open_driver(type("ChangedDriver", (base,), members))


def assert_blames(text, found, function, offset):
    first, what, *_, where = text.splitlines()
    assert first == "The test's driver failed, so the plugin was not checked."
    assert found in what
    assert where == f"In the driver: {__file__}:{inspect.getsourcelines(function)[1] + offset}"
    assert "\nFix: " not in text


def asserting(*_, **__):
    assert not "mistaken", "a slip"


async def asserting_later(*_, **__):
    asserting()


@pytest.mark.parametrize(
    ("member", "check"),
    [
        ("say", "dm_arrives"),
        ("wait_until_listening", "dm_arrives"),
        ("seen", "pieces_arrive_in_order"),
        ("seen", "typing_posts_nothing"),
        ("seen", "file_is_sent_whole"),
        ("throttle", "throttling_is_temporary"),
        ("drop_link", "dropped_link_is_noticed"),
        ("drop_link", "message_said_while_the_link_is_down_arrives"),
        ("simulate_outage", "outage_is_temporary"),
        ("say_malformed", "malformed_event_is_skipped"),
        ("say_claiming_time", "claimed_time_is_ignored"),
    ],
)
async def test_an_assert_in_the_driver_is_blamed_on_its_line(member, check):
    assert_blames(await report(check, changed(**{member: asserting_later})), "a slip", asserting, 1)


@pytest.mark.parametrize(
    ("members", "check"),
    [
        ({"say_batch": asserting_later}, "batched_webhook_is_emitted_whole"),
        ({"sign_wrongly": asserting}, "wrongly_signed_webhook_is_refused"),
        ({"redelivery": asserting}, "redelivered_webhook_keeps_its_id"),
        ({"redelivery": asserting}, "webhook_fails_when_emit_raises"),
        ({"settings": property(asserting)}, "dm_arrives"),
        ({"__init__": asserting}, "create_opens_nothing"),
    ],
)
async def test_a_webhook_driver_is_blamed_too(members, check):
    text = await report(check, changed(PagerWebhookDriver, **members), WebhookPager)
    assert_blames(text, "a slip", asserting, 1)


async def test_an_error_in_a_library_is_blamed_on_the_line_that_called_it():
    async def seen(self, chat_id):
        return json.loads("{")

    assert_blames(await report("pieces_arrive_in_order", changed(seen=seen)), "JSONDecodeError", seen, 1)


async def test_a_member_of_the_wrong_shape_is_blamed_where_it_is_defined():
    async def takes_too_little(self, text):
        pass

    async def returns_nothing(self, text, **options):
        await PagerDriver.say(self, text, **options)

    for say, found in [(takes_too_little, "unexpected keyword"), (returns_nothing, "not a `Said`")]:
        assert_blames(await report("dm_arrives", changed(say=say)), found, say, 0)


async def test_an_error_on_closing_or_in_a_task_of_the_driver_is_blamed():
    @asynccontextmanager
    async def closing_badly():
        async with open_driver() as driver:
            yield driver
        asserting()

    @asynccontextmanager
    async def with_a_task():
        async with open_driver() as driver, anyio.create_task_group() as tasks:
            tasks.start_soon(asserting_later)
            yield driver

    for opener in (closing_badly, with_a_task):
        assert_blames(await report("dm_arrives", opener), "a slip", asserting, 1)


async def test_an_error_of_a_hook_is_the_plugins_though_it_passes_through_the_driver():
    class Crashing(WebhookPager):
        async def take(self, events, emit):
            asserting()

    assert "\nFix: " in await report("dm_arrives", changed(PagerWebhookDriver), Crashing)


async def test_a_request_that_the_fake_refuses_is_the_plugins():
    class Straying(SocketPager):
        @hookimpl
        async def start(self):
            await super().start()
            (await self.http.get("/no/such/route")).close()

    assert "\nFix: " in await report("dm_arrives", open_driver, Straying)


async def test_a_wait_for_the_bot_that_runs_out_is_the_plugins():
    async def giving_up(self):
        await eventually(lambda: False, "a link", 0)

    async def timing_out(self):
        with anyio.fail_after(0):
            await anyio.sleep_forever()

    for wait in (giving_up, timing_out):
        assert "\nFix: " in await report("dm_arrives", changed(wait_until_listening=wait))


async def test_a_driver_that_has_no_threads_and_does_not_say_so_is_blamed():
    async def say(self, text, *, place, **options):
        return await PagerDriver.say(self, text, place="group", **options)

    for check in ("thread_message_arrives", "reply_lands_in_its_thread"):
        assert_blames(await report(check, changed(say=say)), "lacks = {'threads'", say, 0)
