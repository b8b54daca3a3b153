"""More faulty channels: those that believe a sender, block the event loop, or do not recover."""

import contextlib
from datetime import UTC, datetime
from time import sleep

import attrs
from kit_faults import caught_by, misjudging
from kit_plugins import SocketPager, WebhookPager

from channel_sdk import FatalError, PermanentError, TemporaryError, WebhookResponse, hookimpl

BOTH = (SocketPager, WebhookPager)


@caught_by("claimed_time_is_ignored", "as the sender claimed")
class BelievesTheSender(SocketPager):
    def parse(self, event):
        return attrs.evolve(super().parse(event), timestamp=datetime.fromtimestamp(event["written"], UTC))


@caught_by("claimed_time_is_ignored", "as the sender claimed")
class BelievesEarlierTimes(BelievesTheSender):
    def parse(self, event):
        return super().parse(event | {"written": min(event["written"], event["received"])})


@caught_by("html_stays_text", "arrived as .* a  & c")
class DoesNotEscape(SocketPager):
    def escape(self, text):
        return text


@caught_by("html_stays_text", "arrived as .* a &lt;b&gt; &amp; c")
class EscapesTwice(SocketPager):
    def escape(self, text):
        return super().escape(super().escape(text))


@caught_by("dropped_link_is_noticed", "waiting for the channel to listen")
class ReconnectsOnce(SocketPager):
    @hookimpl
    async def run(self, emit):
        for _ in range(2):
            with contextlib.suppress(ConnectionError):
                await self.listen(emit)


@caught_by("message_said_while_the_link_is_down_arrives", "waiting for the message to be emitted")
class ReconnectsWithoutCatchingUp(SocketPager):
    @hookimpl
    async def run(self, emit):
        await self.listen(emit)
        while True:
            await self.listen(emit, "/events?only_new")


@caught_by("message_said_while_the_link_is_down_arrives", "waiting for the message to be emitted")
class RestartsWithoutCatchingUp(SocketPager):
    async def listen(self, emit):
        await super().listen(emit, "/events?only_new")


@caught_by("malformed_event_is_skipped", "KeyError: 'text'", bases=BOTH)
class CrashesOnAMalformedEvent:
    async def read(self, event, emit):
        await emit(self.parse(event))


@caught_by("malformed_event_is_skipped", r"answered with \[200, 500, 200\]")
class AsksForAMalformedEventAgain(WebhookPager):
    @hookimpl
    async def handle_webhook(self, request, emit):
        response = await super().handle_webhook(request, emit)
        return response if b"text" in request.body else WebhookResponse(500)


misjudging("outage_is_temporary", "PermanentError", 503, lambda _: PermanentError("refused"))
misjudging("outage_is_temporary", "FatalError", 503, lambda _: FatalError("refused"))


@caught_by("outage_is_temporary", "`send_message` returned, and the text never arrived")
class SwallowsAnOutage(SocketPager):
    async def post(self, **body):
        try:
            return await super().post(**body)
        except TemporaryError as error:
            if "503" not in str(error):
                raise


@caught_by("outage_is_temporary", "`send_messages` returned, and the text never arrived")
class SwallowsAnOutageOfABatch(SocketPager):
    @hookimpl
    async def send_messages(self, chat_id, texts):
        with contextlib.suppress(TemporaryError):
            return [await self.send_message(chat_id, text, None, ()) for text in texts]


@caught_by("event_loop_is_never_blocked", "called sleep at .*kit_more_faults.py")
class SleepsInSend(SocketPager):
    @hookimpl
    async def send_message(self, chat_id, text, thread_id):
        sleep(0)
        return await super().send_message(chat_id, text, thread_id, ())


@caught_by("event_loop_is_never_blocked", "called sleep at", bases=BOTH)
class SleepsOnReceiving:
    def parse(self, event):
        sleep(0)
        return super().parse(event)


def sleeping_in(hook, is_its_request):
    async def request(self, method, **body):
        if is_its_request(method, body):
            sleep(0)
        return await SocketPager.request(self, method, **body)

    plugin = type(f"Sleeps_in_{hook}", (SocketPager,), {"request": request})
    caught_by("event_loop_is_never_blocked", "called sleep at")(plugin)


sleeping_in("send_typing", lambda method, _: method == "typing")
sleeping_in("edit_message", lambda _, body: "id" in body)
sleeping_in("send_attachment", lambda method, body: method == "post" and "file" in body)
sleeping_in("fetch_attachment", lambda method, _: method == "download")
