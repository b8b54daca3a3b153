"""What an edit is an edit of."""

import attrs

from channel_sdk import ChannelMessage, Outcome
from router_core.chat.chats import Chats
from router_core.chat.events import Halt, Screening
from router_core.chat.revisions import ALREADY_READ
from router_core.engine.driver import Driver
from router_core.model.messages import with_quotes
from router_core.plugins.storage import Store

#: The latest entries of the record in which an original is looked for, once it has left the buffers.
MAX_SEARCHED, PAGE_SIZE = 5_000, 500
_KEPT = (Outcome.BUFFERED, Outcome.TRIGGERED, Outcome.MERGED)


def find_original(chats: Chats, screening: Screening) -> None:
    """Give an edit its original's thread and quotes, or halt it if it cannot count."""
    edit = screening.message
    if (found := chats.find(edit.chat_id, edit.replaces or "")) is None:
        return
    kind, original = found
    if original.sender_id != edit.sender_id:
        screening.halt = Halt(Outcome.IGNORED, "an edit of someone else's message")
    elif kind == "read":
        screening.halt = Halt(Outcome.IGNORED, ALREADY_READ)
    else:
        screening.edits = kind
        screening.message = with_quotes(
            attrs.evolve(edit, thread_id=original.thread_id), original.quotes or edit.quotes
        )
        if kind == "request":  # the agent is to read it, whether or not it still names the bot
            screening.will_trigger, screening.trigger_reason = True, ""


async def find_original_in_record(driver: Driver, store: Store, screening: Screening) -> None:
    """An edit of a message that is no longer held counts only if it turns talk into a request."""
    edit = screening.message
    if screening.halt or screening.edits:
        return
    if screening.will_trigger and edit.is_group and await _was_talk(driver, store, edit):
        screening.edits = "talk"
    else:
        screening.halt = Halt(Outcome.IGNORED, ALREADY_READ)


async def _was_talk(driver: Driver, store: Store, edit: ChannelMessage) -> bool:
    await driver.writer.commit()  # the record is behind the chats
    wanted = {"event": "decision", "channel": edit.channel_id, "chat": edit.chat_id, "sender": edit.sender_id}
    offered: dict[str, int | None] = {"before": None, "limit": PAGE_SIZE}
    for _ in range(MAX_SEARCHED // PAGE_SIZE):
        page = await driver.writer.read(lambda: store.call("read_records", offered))
        for _, entry in page:
            is_about_it = entry.get("replaces", entry.get("message")) == edit.replaces
            if is_about_it and wanted.items() <= entry.items() and entry["outcome"] in _KEPT:
                return bool(entry["outcome"] == Outcome.BUFFERED)
        if len(page) < PAGE_SIZE:
            break
        offered["before"] = page[-1][0]
    return False
