"""Deliberately faulty plugins, each with the check that must catch it and what that check must say."""

import asyncio
import contextlib
import json
import logging
import socket
import uuid
from contextlib import closing
from time import sleep

import anyio
import attrs
from kit_plugins import Agent, Layer, SocketPager, WebhookPager

from channel_sdk import Allow, FatalError, PermanentError, Stop, TemporaryError, hookimpl

FAULTS = []


def caught_by(check, found, *arguments, bases=()):
    """Register a faulty plugin, or with `bases` a mixin that spoils each of them."""

    def register(plugin):
        for each in [type(plugin.__name__ + b.__name__, (plugin, b), {}) for b in bases] or [plugin]:
            FAULTS.append((each, f"test_{check}", found, arguments))
        return plugin

    return register


def misreading(check, found, **fields):
    def parse(self, event):
        return attrs.evolve(SocketPager.parse(self, event), **fields)

    caught_by(check, found)(type(f"Misreads_{'_'.join(fields)}", (SocketPager,), {"parse": parse}))


def misposting(check, found, change):
    async def post(self, **body):
        return await SocketPager.post(self, **body | change(body))

    caught_by(check, found)(type("Misposts", (SocketPager,), {"post": post}))


def misjudging(check, found, status, error):
    def judge(self, response):
        return error(self) if response.status == status else SocketPager.error(self, response)

    caught_by(check, found)(type(f"Misjudges{status}", (SocketPager,), {"error": judge}))


misreading("dm_arrives", "sender_id is 'Mara', not 'mara'", sender_id="Mara")
misreading("dm_arrives", "chat_id must be text, not int", chat_id=7)
misreading("group_message_arrives", "is_group is False", is_group=False)
misreading("thread_message_arrives", "thread_id is None", thread_id=None)
misreading("mention_is_marked", "mentions_bot is False", mentions_bot=False)
misreading("mention_is_marked", "without mention_text None", mention_text=None)
misreading("own_message_is_marked", "is_from_me is False", is_from_me=False)
misreading("bot_message_is_marked", "is_bot is False", is_bot=False)
misreading("messages_arrive_in_order", "their ids are", id="same")

misposting("reply_lands_in_its_thread", r"landed in \[None\]", lambda body: {"thread": None})
misposting("line_breaks_stay_text", "arrived as", lambda body: {"text": body["text"].replace("QUIT", "")})
misposting("mass_mention_pings_nobody", r"pinged \['everyone'\]", lambda body: {"pings": True})
misposting("file_is_sent_whole", "bytes differ", lambda body: {"file": body["file"].replace("0d0a", "0a")})
misposting("edit_replaces_the_text", "the chat shows", lambda body: {"id": None})
misposting("edit_replaces_the_text", "everyone'", lambda body: {"pings": "id" in body})
misposting("missing_chat_is_permanent", "did not raise", lambda body: {"chat": "dm"})

misjudging("throttling_is_temporary", "PermanentError", 429, lambda _: PermanentError("too fast"))
misjudging("throttling_is_temporary", "retry_after is None", 429, lambda _: TemporaryError("too fast"))
misjudging("throttling_is_temporary", "retry_after is 120000", 429, lambda _: TemporaryError("ms", 120_000))
misjudging("missing_chat_is_permanent", "TemporaryError", 404, lambda _: TemporaryError("no such chat"))
misjudging("wrong_credentials_are_fatal", "TemporaryError", 401, lambda _: TemporaryError("refused"))
misjudging("no_secret_is_shown", "in an error", 401, lambda pager: FatalError(pager.config.token.reveal()))


@caught_by("is_found_by_its_entry_point", "no .* named 'absent'", bases=(SocketPager, Layer, Agent))
class NotInstalled:
    @classmethod
    def module(cls):
        return "absent"


@caught_by("create_opens_nothing", "`create` opened", bases=(SocketPager, Layer, Agent))
class BusyInCreate:
    def __init__(self, config, host):
        self.task = asyncio.create_task(asyncio.sleep(0))


@caught_by("create_opens_nothing", "add @hookimpl")
class Unmarked(SocketPager):
    async def send_typing(self):
        pass


@caught_by("annotations_fit_the_hooks", "verb annotated as int", bases=(SocketPager, Layer, Agent))
class WronglyAnnotated:
    @hookimpl
    async def run_verb(self, verb: int):
        return "Done."


@caught_by("no_secret_is_shown", "in a repr", bases=(SocketPager, Layer, Agent))
class TokenInRepr:
    def __repr__(self):
        return self.config.token.reveal()


@caught_by("no_secret_is_shown", r"in a log: library: token \[redacted\]", bases=(SocketPager, Layer, Agent))
class TokenInLibraryLog:
    def __init__(self, config, host):
        super().__init__(config, host)
        logging.getLogger("library").debug("token %s", config.token.reveal())


@caught_by("no_secret_is_shown", "in a message")
class TokenInMetadata(SocketPager):
    def parse(self, event):
        return attrs.evolve(super().parse(event), metadata={"token": self.config.token.reveal()})


@caught_by("messages_arrive_in_order", "in the order")
class Reorders(SocketPager):
    held = ()

    async def take(self, event, link, emit):
        self.held = (event, *self.held)
        for each in self.held if len(self.held) == 3 else ():
            await super().take(each, link, emit)


@caught_by("nothing_is_acknowledged_before_emit_returns", "waiting for it to come again")
@caught_by("interrupted_catch_up_loses_nothing", "waiting for the whole backlog")
class AcknowledgesFirst(SocketPager):
    async def take(self, event, link, emit):
        await link.send_str(event["id"])
        # The answer to this shows that the platform has had time to read the acknowledgement.
        await self.request("me")
        await emit(self.parse(event))


@caught_by("inbound_file_is_fetched_whole", "one byte more")
class IgnoresTheCap(SocketPager):
    @hookimpl
    async def fetch_attachment(self, attachment):
        return await super().fetch_attachment(attachment, 10**9)


@caught_by("text_at_the_limit_arrives_whole", "HTTP 400", "한")
@caught_by("text_at_the_limit_arrives_whole", "HTTP 400", "🚀")
class CountsInTheWrongUnit(SocketPager):
    declared = attrs.evolve(SocketPager.declared, length_unit="utf16")


@caught_by("text_at_the_limit_arrives_whole", "the chat 'dm' shows", "a")
class CutsTheEnd(SocketPager):
    async def post(self, text, **body):
        return await super().post(text=text[:-1], **body)


@caught_by("pieces_arrive_in_order", "arrived as")
class SendsInReverse(SocketPager):
    @hookimpl
    async def send_messages(self, chat_id, texts):
        return [await self.send_message(chat_id, text, None, ()) for text in reversed(texts)]


@caught_by("file_is_sent_whole", "promises files")
class PromisesFiles(SocketPager):
    declared = attrs.evolve(SocketPager.declared, max_attachment_bytes=10_000)
    send_attachment = None


@caught_by("typing_posts_nothing", "the chat shows")
class TypesAloud(SocketPager):
    @hookimpl
    async def send_typing(self, chat_id):
        await self.send_message(chat_id, "typing", None, ())


@caught_by("wrong_credentials_are_fatal", "`start` returned")
class NeverLogsIn(SocketPager):
    async def request(self, method, **body):
        return "me"


@caught_by("reply_is_sent_straight_after_a_restart", "KeyError")
class RemembersChatsInMemory(SocketPager):
    def __init__(self, config, host):
        super().__init__(config, host)
        self.addresses = {}

    def parse(self, event):
        self.addresses[event["chat"]] = event["chat"]
        return super().parse(event)

    async def post(self, chat, **body):
        return await super().post(chat=self.addresses[chat], **body)


@caught_by("dropped_link_is_noticed", "waiting for the channel to listen")
class ReturnsWhenDropped(SocketPager):
    @hookimpl
    async def run(self, emit):
        await self.listen(emit)


@caught_by("run_ends_when_cancelled", "`run` to end once cancelled")
class Lingers(SocketPager):
    async def listen(self, emit):
        with anyio.CancelScope(shield=True):
            await super().listen(emit)


@caught_by("stop_leaves_nothing_open", "still open.*socket", bases=(SocketPager, Layer, Agent))
class LeavesASocket:
    def __init__(self, config, host):
        super().__init__(config, host)
        leaked = socket.socket()
        # Closed when the test's event loop ends.
        asyncio.create_task(anyio.sleep_forever()).add_done_callback(lambda _: leaked.close())


@caught_by("unsigned_webhook_is_refused", "its message was emitted")
class TrustsTheUnsigned(WebhookPager):
    def is_genuine(self, signature, body):
        return not signature or super().is_genuine(signature, body)


@caught_by("unsigned_webhook_is_refused", "a genuine request was answered with 401")
class TrustsNobody(WebhookPager):
    def is_genuine(self, signature, body):
        return False


@caught_by("wrongly_signed_webhook_is_refused", "its message was emitted")
class TrustsAnySignature(WebhookPager):
    def is_genuine(self, signature, body):
        return len(signature) == 64


@caught_by("altered_webhook_is_refused", "its message was emitted")
class ChecksRewrittenJson(WebhookPager):
    def is_genuine(self, signature, body):
        return super().is_genuine(signature, json.dumps(json.loads(body)).encode())


@caught_by("redelivered_webhook_keeps_its_id", "it came as")
class InventsIds(WebhookPager):
    def parse(self, event):
        return attrs.evolve(super().parse(event), id=uuid.uuid4().hex)


@caught_by("batched_webhook_is_emitted_whole", "came as")
class TakesOnlyTheFirst(WebhookPager):
    async def take(self, events, emit):
        await super().take(events[:1], emit)


@caught_by("webhook_is_answered_after_emit_returns", "before `emit` had returned")
class AnswersFirst(WebhookPager):
    async def take(self, events, emit):
        self.task = asyncio.create_task(super().take(events, emit))


@caught_by("webhook_fails_when_emit_raises", "the answer was 200")
class SwallowsTheFailure(WebhookPager):
    async def take(self, events, emit):
        with contextlib.suppress(TemporaryError):
            await super().take(events, emit)


@caught_by("webhook_fails_when_emit_raises", "next try was not emitted")
class RemembersTooEarly(WebhookPager):
    last = None

    async def take(self, events, emit):
        is_new, self.last = events != self.last, events
        await super().take(events if is_new else [], emit)


@caught_by("concurrent_calls_stay_apart", "got", bases=(Layer, Agent))
class SharesState:
    async def think(self, text):
        self.text = text
        await super().think(text)
        return self.text


@caught_by("event_loop_is_never_blocked", "called sleep at .*kit_faults.py", bases=(Layer, Agent))
class Sleeps:
    async def think(self, text):
        sleep(0)
        return text


@caught_by("event_loop_is_never_blocked", "called socket.sendall .* socket.recv", bases=(Layer,))
class UsesABlockingSocket:
    async def think(self, text):
        near, far = socket.socketpair()
        with near, far:
            near.sendall(b"?")
            return far.recv(1).decode()


@caught_by("cancelled_call_ends", "to end once cancelled", bases=(Layer, Agent))
class Shields:
    async def think(self, text):
        with anyio.CancelScope(shield=True):
            await anyio.sleep_forever()


@caught_by("cancelled_call_ends", "waiting for an answer", bases=(Layer, Agent))
class KeepsItsLock:
    is_busy = False

    async def think(self, text):
        if self.is_busy:
            await anyio.sleep_forever()
        self.is_busy = True
        text = await super().think(text)
        self.is_busy = False
        return text


@caught_by("every_input_gets_a_verdict", "'' made it raise IndexError", bases=(Layer,))
@caught_by("every_input_gets_text_or_silence", "'' made it raise IndexError", bases=(Agent,))
class NeedsAFirstLetter:
    async def think(self, text):
        return text[0]


@caught_by("every_input_gets_a_verdict", "`review` gave None")
class ForgetsToAllow(Layer):
    @hookimpl
    async def review(self):
        pass


@caught_by("verdicts_keep_to_their_stage", "`review` set role")
class Oversteps(Layer):
    @hookimpl
    async def review(self):
        return Allow(role="admin")


@caught_by("records_do_not_quote_the_message", "`review` recorded")
class Quotes(Layer):
    @hookimpl
    async def review(self, message):
        return Stop(f"refused {message.content}") if "forbidden" in message.content else Allow()


@caught_by("records_do_not_quote_the_message", "`review` recorded")
class QuotesInALabel(Layer):
    @hookimpl
    async def review(self, message):
        return Allow(labels={"found": message.content[:100]})


@caught_by("unasked_question_is_not_approved", "answered True")
class ApprovesUnseen(Layer):
    @hookimpl
    async def ask_confirmation(self, question, post):
        await post(question)
        return True


@caught_by("every_input_gets_text_or_silence", r"got \['hello'\]")
class AnswersWithAList(Agent):
    async def think(self, text):
        return [text]


@caught_by("stream_shows_nothing_that_is_removed", "it showed 'a f', and the final text is 'a \\* word'")
class MasksTooLate(Layer):
    @hookimpl
    async def filter_response(self, text):
        return Allow(content=text.replace("forbidden", "*"))

    @hookimpl
    async def filter_partial(self, text):
        return await self.filter_response(text)


@caught_by("calls_of_the_turn_are_awaited", "`turn.confirm` was not awaited")
class NeverAsks(Agent):
    @hookimpl
    async def respond(self, turn):
        # Closed, or its warning would come in whichever test next collects garbage.
        with closing(turn.confirm("Delete?")) as is_allowed:
            return "Deleted." if is_allowed else "Kept."
