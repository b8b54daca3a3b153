"""Faulty channels that get quotes, forwards, thread roots, edits or deletes wrong."""

import attrs
from kit_faults import caught_by, misreading
from kit_plugins import SocketPager

from channel_sdk import Quote, hookimpl

QUOTES, ROOTS = "reply_brings_its_quote", "thread_root_can_be_fetched"
FORWARDS, EDITS = "forward_is_not_the_senders_own", "edit_names_its_original"


def misreading_only(key, check, found, change):
    """Spoil the messages whose event has `key`, with the fields that `change` makes of the event."""

    def parse(self, event):
        message = SocketPager.parse(self, event)
        return attrs.evolve(message, **change(event)) if key in event else message

    caught_by(check, found)(type(f"Misreads_{key}", (SocketPager,), {"parse": parse}))


def misfetching(found, change):
    @hookimpl
    async def fetch_message(self, chat_id, message_id):
        return change(await SocketPager.fetch_message(self, chat_id, message_id))

    for check in (QUOTES, ROOTS):
        caught_by(check, found)(type("Misfetches", (SocketPager,), {"fetch_message": fetch_message}))


def misforgetting(found, change):
    async def forget(self, event):
        await SocketPager.forget(self, event | change(event))

    caught_by("delete_is_reported", found)(type("Misforgets", (SocketPager,), {"forget": forget}))


misreading("plain_message_has_no_quote", "quoted is Quote", quoted=Quote(""))
misreading("plain_message_has_no_quote", "replaces is '1'", replaces="1")
misreading("plain_message_has_no_quote", "batch_id is 'all'", batch_id="all")

misreading(QUOTES, "the quote is None", quoted=None)
misreading_only("quotes", QUOTES, "replaces is '1'", lambda event: {"replaces": event["quotes"]})
misreading_only("quotes", QUOTES, "without the text", lambda event: {"quoted": Quote("", id=event["id"])})
misreading(ROOTS, "thread_id is None", thread_id=None)

misfetching("the quote is None", lambda quote: None)
misfetching("bad answer: a quote must be a Quote, not str", lambda quote: quote.content)
misfetching("sender_id is 'mara'", lambda quote: attrs.evolve(quote, sender_id="mara"))
misfetching("sender_id is None", lambda quote: attrs.evolve(quote, sender_id=None))
misfetching("is_forward is True", lambda quote: attrs.evolve(quote, is_forward=True))


@caught_by(QUOTES, "the quote is None")
@caught_by(ROOTS, "the quote is None")
class CannotFetch(SocketPager):
    fetch_message = None


@caught_by(QUOTES, "the quoted text is in content")
class PastesTheQuote(SocketPager):
    async def read(self, event, emit):
        if "quotes" in event:
            quote = await self.fetch_message(event["chat"], event["quotes"])
            event = event | {"text": f"> {quote.content}\n{event['text']}"}
        await super().read(event, emit)


for found, change in {
    "the forwarded text is in content": lambda event: {"content": event["text"]},
    "waiting for the forward": lambda event: {"quoted": None},
    "is_forward is False": lambda event: {"quoted": Quote(event["text"])},
    "without the forwarded text": lambda event: {"quoted": Quote("a forward", is_forward=True)},
    "sender_id is 'jun', not 'mara'": lambda event: {"sender_id": event["forwarded_from"]},
}.items():
    misreading_only("forwarded_from", FORWARDS, found, change)

for found, change in {
    "replaces is None": lambda event: {"replaces": None},
    "replaces is '2'": lambda event: {"replaces": event["id"]},
    "two edits have the ids": lambda event: {"id": f"edit of {event['edits']}"},
    "its chat and sender are": lambda event: {"sender_id": "server"},
    r"content is '\* ": lambda event: {"content": f"* {event['text']}"},
}.items():
    misreading_only("edits", EDITS, found, change)


@caught_by(EDITS, "waiting for the message to be emitted")
@caught_by("delete_is_reported", "waiting for `forget_message`")
class ReadsOnlyNewMessages(SocketPager):
    async def read(self, event, emit):
        if not {"edits", "deletes"} & set(event):
            await super().read(event, emit)


misforgetting(r"was given \[\('room', '2'\)\]", lambda event: {"deletes": event["id"]})
misforgetting(r"was given \[\('dm', '1'\)\]", lambda event: {"chat": "dm"})
