"""Looking up an edit's original in the decision log, once no conversation has it."""

from channel_sdk import ChannelMessage, Outcome
from router_core.chat.events import Halt, Screening
from router_core.chat.revisions import ALREADY_READ
from router_core.engine.driver import Driver
from router_core.plugins.storage import Store

#: The latest entries of the decision log in which an original is looked for.
MAX_SEARCHED, PAGE_SIZE = 5_000, 500
_KEPT = (Outcome.BUFFERED, Outcome.TRIGGERED, Outcome.MERGED)


async def find_original_in_log(driver: Driver, store: Store, screening: Screening) -> None:
    """Such an edit counts only if it turns a background message into a request."""
    edit = screening.message
    if screening.halt or screening.edits:
        return
    if screening.will_trigger and edit.is_group and await _was_buffered(driver, store, edit):
        screening.edits = "talk"
    else:
        screening.halt = Halt(Outcome.IGNORED, ALREADY_READ)


async def _was_buffered(driver: Driver, store: Store, edit: ChannelMessage) -> bool:
    await driver.writer.commit()  # the log is behind the chats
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
