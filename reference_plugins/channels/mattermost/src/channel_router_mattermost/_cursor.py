"""How far the bot has read."""

from collections.abc import Sequence
from datetime import datetime

import attrs

from channel_sdk import InboundMessage

#: Milliseconds that a catch-up reaches back: posts are not published in strict order of time.
OVERLAP_MS = 5_000
#: Ids that are kept, more than an overlap usually holds. After a long quiet the router has forgotten them.
MAX_RECENT_IDS = 100


@attrs.frozen
class Cursor:
    """One position for all channels. Times are the server's, in milliseconds."""

    #: The time of the newest post at the first start. Nothing up to it is ever answered.
    history_end: int
    #: The time of the newest post or edit that was emitted.
    position: int = 0
    recent_ids: Sequence[str | None] = ()

    @property
    def catch_up_from(self) -> int:
        return max(self.history_end, self.position - OVERLAP_MS)

    def after(self, message: InboundMessage, now: datetime) -> "Cursor":
        # An admin or an import can date a post ahead, and a cursor there would hide every gap until then.
        time = round(min(message.timestamp or now, now).timestamp() * 1000)
        recent_ids = [*self.recent_ids, message.id][-MAX_RECENT_IDS:]
        return Cursor(self.history_end, max(self.position, time), recent_ids)
