"""Reading what was said in a chat while no socket was open."""

from collections.abc import Awaitable, Callable
from decimal import Decimal
from functools import partial

import attrs

from channel_router_slack._api import Api
from channel_sdk import Host, Json, PermanentError, Reconnector

#: Messages that a catch-up reads of one chat, and of one thread, and the pages that it asks for.
MAX_MISSED_MESSAGES = 100
MAX_PAGES = 10


@attrs.frozen
class History:
    _api: Api
    _host: Host
    _chat_id: str
    _since: str
    #: Whether a failed call is repeated. Starting over, a chat with many threads could be throttled for ever.
    _may_wait: bool

    async def missed(self) -> list[Json]:
        """Return the oldest first."""
        web, after = self._api.web, Decimal(self._since)
        # Not only what is new, since an older message may have new replies.
        messages, is_cut = await self._read(web.conversations_history)
        is_cut = is_cut and all(Decimal(ts) > after for ts in messages)
        for ts in [ts for ts, root in messages.items() if Decimal(root.get("latest_reply", 0)) > after]:
            replies, has_more = await self._read(
                partial(web.conversations_replies, ts=ts, oldest=self._since)
            )
            messages, is_cut = messages | replies, is_cut or has_more
        if is_cut:
            self._host.logger.warning("%s: caught up on only a part of what was missed", self._chat_id)
        return [messages[ts] for ts in sorted(messages, key=Decimal) if Decimal(ts) > after]

    async def _read(self, method: Callable[..., Awaitable[Json]]) -> tuple[dict[str, Json], bool]:
        """Return messages by `ts`, and whether there are more. Any page can be short or empty."""
        retries = Reconnector(self._host, "reading history", tries=5 if self._may_wait else 1)
        messages: dict[str, Json] = {}
        cursor = None
        for _ in range(MAX_PAGES):
            room = MAX_MISSED_MESSAGES - len(messages)
            try:
                page = await retries.run(partial(method, channel=self._chat_id, limit=room, cursor=cursor))
            except PermanentError as error:
                self._host.logger.warning("cannot catch up on %s: %s", self._chat_id, error)
                return messages, False
            messages |= {message["ts"]: message for message in page["messages"]}
            cursor = page.get("response_metadata", {}).get("next_cursor")
            if not cursor or len(messages) >= MAX_MISSED_MESSAGES:
                break
        return messages, bool(cursor)
