"""The kit passes plugins that keep the contract, and skips only with a reason."""

import pytest
from kit_platform import PagerDriver, PagerWebhookDriver, open_driver
from kit_plugins import AgentSuite, LayerSuite, SocketPager, SocketSuite, WebhookSuite

from channel_sdk import ChannelManifest, Piece, ReplyLimits, TemporaryError, hookimpl, split_message
from channel_sdk.testing import BrokenPromise, Driver

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class TestSocketChannel(SocketSuite):
    pass


class TestWebhookChannel(WebhookSuite):
    pass


class TestLayer(LayerSuite):
    pass


class TestAgent(AgentSuite):
    pass


def suite_for(plugin=SocketPager, **driver_members):
    driver_type = type("ChangedDriver", (PagerDriver,), driver_members)
    members = {"plugin": plugin.module(), "open_driver": lambda self: open_driver(driver_type)}
    return type("Suite", (SocketSuite,), members)()


async def test_what_the_platform_lacks_is_skipped_with_the_drivers_reason():
    with pytest.raises(pytest.skip.Exception, match="no threads: pagers are flat"):
        await suite_for(lacks={"threads": "pagers are flat"}).test_thread_message_arrives()


async def test_a_hook_that_the_plugin_lacks_is_skipped():
    with pytest.raises(pytest.skip.Exception, match="no `handle_webhook`"):
        await suite_for().test_unsigned_webhook_is_refused()


async def test_a_driver_cannot_leave_out_a_feature_silently():
    with pytest.raises(BrokenPromise, match="needs `throttle`, or `lacks"):
        await suite_for(throttle=Driver.throttle).test_throttling_is_temporary()
    with pytest.raises(BrokenPromise, match="needs `missing_chat_id`, or `lacks"):
        await suite_for(missing_chat_id=None).test_missing_chat_is_permanent()


async def test_a_signature_header_is_named_in_any_case(monkeypatch):
    monkeypatch.setattr(PagerWebhookDriver, "signature_header", "X-Signature")
    await WebhookSuite().test_unsigned_webhook_is_refused()


async def test_a_misspelt_feature_is_refused():
    with pytest.raises(BrokenPromise, match=r"\['thread'\]; choose from dms"):
        await suite_for(lacks={"thread": "flat"}).test_dm_arrives()


@pytest.mark.parametrize(("feature", "place"), [("dms", "group"), ("groups", "dm")])
async def test_checks_keep_to_the_chats_that_the_platform_has(feature, place):
    places = set()

    async def say(self, text, **options):
        places.add(options["place"])
        return await PagerDriver.say(self, text, **options)

    suite = suite_for(lacks={feature: "none"}, say=say)
    await suite.test_pieces_arrive_in_order()
    await suite.test_mass_mention_pings_nobody()
    assert places == {place}


async def test_text_goes_through_the_markup_at_the_running_channels_limit():
    limits = []

    class Noting:
        def render(self, markdown, max_length, unit):
            limits.append((max_length, unit))
            return [Piece(text) for text in split_message(markdown, max_length, unit)]

    class Narrow(SocketPager):
        declared = ChannelManifest(1, SocketPager.declared.config_type, 500, "utf8", Noting())

        @hookimpl
        async def reply_limits(self):
            return ReplyLimits(60)

    await suite_for(Narrow).test_text_at_the_limit_arrives_whole("한")
    assert limits == [(60, "utf8")]


async def test_a_channel_that_paces_itself_is_asked_again():
    class Pacing(SocketPager):
        is_early = False

        async def post(self, **body):
            self.is_early = not self.is_early
            if self.is_early:
                raise TemporaryError("keeping pace", retry_after=0.01)
            return await super().post(**body)

    await suite_for(Pacing).test_pieces_arrive_in_order()


async def test_a_channel_may_reconnect_by_itself():
    class Resuming(SocketPager):
        async def listen(self, emit):
            while True:
                await super().listen(emit)

    await suite_for(Resuming).test_dropped_link_is_noticed()
