"""Somebody else's posts: a thread's first one, and one that is forwarded."""

import re

import anyio
import attrs

from channel_router_mattermost._api import Api, checked_id
from channel_router_mattermost._inbound import is_webhook, read_quote
from channel_sdk import (
    BoundedDict,
    Host,
    InboundMessage,
    Json,
    PermanentError,
    Quote,
    TemporaryError,
    skipping_unreadable,
)

#: Users whose name is remembered. Others are asked for again.
MAX_KNOWN_NAMES = 10_000
#: Seconds for which the look-ups for a forward can hold up the posts behind it.
FORWARD_SECONDS = 5


class Quotes:
    def __init__(self, api: Api, host: Host, names: BoundedDict[str, str]) -> None:
        self._api = api
        self._host = host
        #: By user id. The receiver adds those that it is told.
        self.names = names

    async def learn_names(self, *user_ids: str) -> None:
        if unknown := [user_id for user_id in set(user_ids) if user_id not in self.names]:
            users = await self._api.call("POST", "/users/ids", json=unknown)
            self.names.update((user["id"], user["username"]) for user in users)

    async def fetch(self, channel_id: str, post_id: str) -> Quote | None:
        try:
            post = await self._api.call("GET", f"/posts/{checked_id(post_id)}")
        except PermanentError:
            return None
        if post["channel_id"] != channel_id:
            return None
        quote = await self._quote(post)
        forward = await self._forward_in(post)
        # A thread under a bare forward is about what was forwarded.
        if quote and forward and not (_without_link(quote.content, forward) or quote.attachments):
            return attrs.evolve(forward, id=post_id)
        return quote

    async def with_forward(self, message: InboundMessage, post: Json) -> InboundMessage:
        if forward := await self._forward_in(post):  # it takes the place of any cards
            return attrs.evolve(message, content=_without_link(message.content, forward), quoted=forward)
        return message

    async def _forward_in(self, post: Json) -> Quote | None:
        """A forward is a link to a post, of which the server adds a preview."""
        try:
            with anyio.fail_after(FORWARD_SECONDS), skipping_unreadable(self._host, "forward"):
                for embed in (post.get("metadata") or {}).get("embeds") or ():
                    preview = embed.get("data")
                    if embed["type"] == "permalink" and preview and await self._may_show(preview, post):
                        quote = await self._quote(preview["post"])
                        return quote and attrs.evolve(quote, is_forward=True)
        except (PermanentError, TemporaryError, TimeoutError) as error:
            self._host.logger.info("a forward is read as a plain link: %r", error)
        return None

    async def _may_show(self, preview: Json, post: Json) -> bool:
        """The server previews all that the bot may read, which can be more than the sender may."""
        source = preview["post"]["channel_id"]
        if source == post["channel_id"]:
            return True
        if preview["channel_type"] != "O" or is_webhook(post):
            return False
        # Guests cannot read every public channel. For one who is no member, this raises.
        await self._api.call("GET", f"/channels/{checked_id(source)}/members/{checked_id(post['user_id'])}")
        return True

    async def _quote(self, post: Json) -> Quote | None:
        await self.learn_names(post["user_id"])
        return read_quote(post, self.names)


def _without_link(text: str, forward: Quote) -> str:
    """Clients put the link on a last line of its own."""
    comment, _, last_line = text.rpartition("\n")
    return comment if re.fullmatch(rf"https?://\S+/pl/{re.escape(str(forward.id))}", last_line) else text
