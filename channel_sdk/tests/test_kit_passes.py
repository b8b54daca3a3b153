"""The kit passes plugins that keep the contract, and skips only with a reason."""

import time
from collections.abc import Awaitable, Callable

import anyio
import attrs
import pytest
from kit_platform import PagerDriver, PagerWebhookDriver, open_driver
from kit_plugins import AgentSuite, KeepingPager, Layer, LayerSuite, SocketPager, SocketSuite, WebhookSuite

from channel_sdk import (
    Allow,
    ChannelManifest,
    PermanentError,
    Piece,
    Quote,
    RecentMessages,
    ReplyLimits,
    TemporaryError,
    hookimpl,
    split_message,
)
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


class InformedFilter(Layer):
    @hookimpl
    async def filter_response(self, text, reply_to, role, labels, kind):
        return Allow()

    @hookimpl
    async def filter_partial(self, text, reply_to, role, labels, kind):
        return Allow()


class TestFilterThatTakesWhomATextIsFor(LayerSuite):
    plugin = InformedFilter.module()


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


class AsksThePlatform(KeepingPager):
    fetch_message = SocketPager.fetch_message


@pytest.mark.parametrize("by", ["sender_id", "chat_id"])
@pytest.mark.parametrize("plugin", [KeepingPager, AsksThePlatform])
async def test_a_channel_that_erases_passes_though_the_platform_keeps_its_copy(plugin, by):
    await suite_for(plugin).test_forget_erases_what_is_kept(by)


async def test_a_helper_named_forget_is_no_hook_and_an_older_driver_is_not_asked_for_operators_sends():
    with pytest.raises(pytest.skip.Exception, match="no `forget`"):
        await suite_for().test_forget_erases_what_is_kept("sender_id")
    older = suite_for(speaks_first=None)
    for check in (
        older.test_send_that_answers_nothing_arrives_or_is_refused,
        older.test_mistyped_id_is_permanent,
    ):
        with pytest.raises(pytest.skip.Exception, match="add `speaks_first`"):
            await check()


async def test_a_bot_that_may_not_speak_first_must_say_so():
    class Refuses(SocketPager):
        async def post(self, **body):
            raise PermanentError("a bot may only answer")

    await suite_for(Refuses, speaks_first=False).test_send_that_answers_nothing_arrives_or_is_refused()
    with pytest.raises(BrokenPromise, match="raised no `PermanentError`"):
        await suite_for(speaks_first=False).test_send_that_answers_nothing_arrives_or_is_refused()


async def test_a_channel_without_buttons_is_not_asked_for_them():
    class Plain(SocketPager):
        @hookimpl
        async def send_message(self, chat_id, text, thread_id):
            return await super().send_message(chat_id, text, thread_id, ())

    with pytest.raises(pytest.skip.Exception, match="take no `choices`"):
        await suite_for(Plain).test_click_is_the_clickers_message()


async def test_a_platform_may_have_no_buttons_in_groups_if_the_text_arrives():
    class TextInGroups(SocketPager):
        async def post(self, chat, buttons=(), **body):
            return await super().post(chat=chat, buttons=buttons if chat == "dm" else (), **body)

    class SilentInGroups(SocketPager):
        async def post(self, chat, **body):
            return await super().post(chat=chat, **body) if chat == "dm" else None

    await suite_for(TextInGroups, lacks={"group_buttons": "none"}).test_click_is_the_clickers_message()
    silent = suite_for(SilentInGroups, lacks={"group_buttons": "none", "dms": "none"})
    silent.patience = 0.5
    with pytest.raises(BrokenPromise, match=r"the chat 'room' shows|gave up waiting"):
        await silent.test_click_is_the_clickers_message()


async def test_a_click_may_take_the_buttons_away():
    async def click(self, chat_id, label, sender_id):
        await PagerDriver.click(self, chat_id, label, sender_id)
        self.fake.buttons.clear()

    await suite_for(click=click).test_click_is_the_clickers_message()


async def test_a_gate_of_the_first_release_passes():
    class Released(Layer):
        @hookimpl
        async def ask_confirmation(self, question, post: Callable[[str], Awaitable[bool]]) -> bool:
            return await post(question)

    suite = type("Suite", (LayerSuite,), {"plugin": Released.module()})()
    await suite.test_annotations_fit_the_hooks()
    await suite.test_unasked_question_is_not_approved()
    with pytest.raises(pytest.skip.Exception, match="takes no `approver`"):
        await suite.test_user_cannot_approve_for_an_admin()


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
    await suite_for(Resuming).test_message_said_while_the_link_is_down_arrives()


@pytest.mark.parametrize(
    ("member", "check"),
    [
        ("simulate_outage", "test_outage_is_temporary"),
        ("say_malformed", "test_malformed_event_is_skipped"),
        ("say_claiming_time", "test_claimed_time_is_ignored"),
        ("say_quoting", "test_reply_brings_its_quote"),
        ("say_under", "test_thread_root_can_be_fetched"),
        ("say_forwarding", "test_forward_is_not_the_senders_own"),
        ("edit_said", "test_edit_names_its_original"),
        ("delete_said", "test_delete_is_reported"),
        ("click", "test_click_is_the_clickers_message"),
    ],
)
async def test_an_optional_member_that_is_left_out_is_named_in_the_skip(member, check):
    with pytest.raises(pytest.skip.Exception, match=f"add `{member}` to the driver, or `lacks"):
        await getattr(suite_for(**{member: getattr(Driver, member)}), check)()


async def test_a_driver_that_cannot_speak_just_after_a_drop_is_told_so_in_a_skip():
    async def drop_link(self):
        await PagerDriver.drop_link(self)
        self.push = refuse

    async def refuse(events):
        raise ConnectionResetError("no link")

    with pytest.raises(pytest.skip.Exception, match="just after `drop_link`: ConnectionResetError: no link"):
        await suite_for(drop_link=drop_link).test_message_said_while_the_link_is_down_arrives()


async def test_a_channel_may_wait_in_a_thread():
    class Threaded(SocketPager):
        async def post(self, **body):
            await anyio.to_thread.run_sync(time.sleep, 0)
            return await super().post(**body)

    await suite_for(Threaded).test_event_loop_is_never_blocked()


async def test_an_outage_may_be_any_error_that_the_router_retries():
    class Unmapped(SocketPager):
        def error(self, response):
            return OSError(response.status)

    await suite_for(Unmapped).test_outage_is_temporary()


async def test_a_channel_may_try_again_by_itself_after_an_outage():
    class Retrying(SocketPager):
        async def post(self, **body):
            try:
                return await super().post(**body)
            except TemporaryError:
                return await super().post(**body)

    await suite_for(Retrying).test_outage_is_temporary()


async def test_a_malformed_event_may_end_run_once_if_no_message_is_lost():
    class Restarting(SocketPager):
        async def take(self, event, link, emit):
            if "text" not in event and not await self.host.storage.get(event["id"]):
                await self.host.storage.set(event["id"], True)
                raise TemporaryError("unreadable")
            await super().take(event, link, emit)

    await suite_for(Restarting).test_malformed_event_is_skipped()
    with pytest.raises(BrokenPromise, match="`run` raised TemporaryError"):
        await suite_for(Restarting, lacks={"acks": "none"}).test_malformed_event_is_skipped()


async def test_a_channel_may_remember_messages_instead_of_fetching_them():
    class Remembering(SocketPager):
        recent = RecentMessages()

        def parse(self, event):
            self.recent.add(message := super().parse(event))
            return message

        @hookimpl
        async def fetch_message(self, chat_id, message_id):
            return self.recent.get(chat_id, message_id)

    await suite_for(Remembering).test_reply_brings_its_quote()


@pytest.mark.parametrize("check", ["test_reply_brings_its_quote", "test_thread_root_can_be_fetched"])
async def test_a_channel_whose_events_have_the_quote_needs_no_fetch_message(check):
    class Told(SocketPager):
        fetch_message = None

        def quote(self, event):
            return event.get("parent") and Quote(event["parent"]["text"], event["parent"]["user"])

    async def push(self, events):
        parents = [self.fake.history.get(event.get("quotes") or event["thread"]) for event in events]
        await PagerDriver.push(self, [e | {"parent": p} for e, p in zip(events, parents, strict=True)])

    await getattr(suite_for(Told, push=push), check)()


async def test_a_platform_need_not_name_the_author_of_a_quote():
    class Nameless(SocketPager):
        @hookimpl
        async def fetch_message(self, chat_id, message_id):
            return attrs.evolve(await super().fetch_message(chat_id, message_id), sender_id=None)

    async def say_quoting(self, text, original):
        first, second = await PagerDriver.say_quoting(self, text, original)
        return attrs.evolve(first, sender_id=""), second

    await suite_for(Nameless, say_quoting=say_quoting).test_reply_brings_its_quote()


async def test_an_edit_may_have_the_id_of_its_original():
    class Reusing(SocketPager):
        def parse(self, event):
            return super().parse(event | {"id": event.get("edits", event["id"])})

    await suite_for(Reusing).test_edit_names_its_original()


async def test_an_edit_may_keep_the_mention_without_which_it_would_not_be_heard():
    async def edit_said(self, said, text):
        await PagerDriver.edit_said(self, said, f"@pager {text}")

    await suite_for(lacks={"idle_talk": "none"}, edit_said=edit_said).test_edit_names_its_original()
