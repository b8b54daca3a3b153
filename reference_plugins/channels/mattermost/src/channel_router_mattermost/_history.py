"""Reading what happened in a channel while no socket was listening."""

import attrs

from channel_router_mattermost._api import Api, checked_id
from channel_router_mattermost._inbound import Bot, ends_history
from channel_sdk import Host, Json, skipping_unreadable

#: Posts in one page, the most that the server gives, and pages that a catch-up reads of one channel.
PAGE_POSTS = 200
MAX_PAGES = 5


@attrs.frozen
class History:
    """`since` is the server's time, in milliseconds."""

    _api: Api
    _bot: Bot
    _host: Host
    _channel_id: str
    _since: int

    async def new_posts(self) -> list[Json]:
        """Read pages from the newest back. The API's own `since` drops an arbitrary part of a long gap."""
        posts: list[Json] = []
        for number in range(MAX_PAGES):
            page = await self._get(page=number, per_page=PAGE_POSTS)
            for post_id in page["order"]:
                with skipping_unreadable(self._host, "post"):
                    post = page["posts"][post_id]
                    if post["create_at"] <= self._since or ends_history(post, self._bot):
                        return posts
                    posts.insert(0, post)
            # The server filters a page after reading it, so a short one need not be the last.
            if len(page["order"]) < PAGE_POSTS and not page.get("prev_post_id"):
                return posts
        self._host.logger.warning(
            "channel %s: caught up on the last %d posts only", self._channel_id, len(posts)
        )
        return posts

    async def changed_posts(self) -> tuple[list[Json], list[Json]]:
        """Return those that were edited, and those that were deleted."""
        edited, deleted, listening_from = [], [], self._since
        for post in (await self._get(since=max(self._since, 1)))["posts"].values():  # 0 means none
            with skipping_unreadable(self._host, "post"):
                if post.get("original_id"):  # the text before an edit, which is kept as a deleted post
                    continue
                if post["delete_at"] > self._since:
                    deleted.append(post)
                elif post["edit_at"] > self._since:
                    edited.append(post)
                elif ends_history(post, self._bot):
                    listening_from = max(listening_from, post["create_at"])
        return [post for post in edited if post["edit_at"] > listening_from], deleted

    async def _get(self, **query: int) -> Json:
        return await self._api.call("GET", f"/channels/{checked_id(self._channel_id)}/posts", params=query)
