"""Names of groups and their members, which events lack and a webhook has no time to wait for."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from urllib.parse import quote

from channel_sdk import BoundedDict, ChannelRouterError, Host, Json

#: Names that are remembered. The one looked up longest ago goes first.
MAX_NAMES = 10_000
#: Look-ups under way at once. Past this, a name waits for a later message.
MAX_LOOKUPS = 8
#: How long an answer is used, a refusal included.
NAME_LIFE = timedelta(hours=1)


class Names:
    """Gives what is known at once, and looks the rest up in the background, for the next message."""

    def __init__(self, get: Callable[[str], Awaitable[Json]], host: Host) -> None:
        self._get = get
        self._host = host
        self._known = BoundedDict[str, tuple[str | None, datetime]](MAX_NAMES)
        # Tasks of their own, because `run` is called on one node only and webhooks come to any.
        self._lookups: dict[str, asyncio.Task[None]] = {}

    def of_sender(self, source: Json) -> str | None:
        if source["type"] == "user" or "userId" not in source:
            return None
        return self._name(
            "displayName", source["type"], source[f"{source['type']}Id"], "member", source["userId"]
        )

    def of_chat(self, source: Json) -> str | None:
        return self._name("groupName", "group", source["groupId"], "summary") if "groupId" in source else None

    def forget(self, identifier: str) -> int:
        """Remove a member's name in every group, or a group's and its members'. Return the count."""
        segment = quote(identifier, safe="", errors="replace")
        for path in [path for path in self._lookups if segment in path.split("/")]:
            self._lookups.pop(path).cancel()
        meant = [path for path in self._known if segment in path.split("/")]
        return sum(bool(self._known.pop(path)[0]) for path in meant)

    async def close(self) -> None:
        for lookup in self._lookups.values():
            lookup.cancel()
        await asyncio.gather(*self._lookups.values(), return_exceptions=True)

    def _name(self, field: str, *segments: str) -> str | None:
        path = "/v2/bot/" + "/".join(quote(segment, safe="") for segment in segments)
        name, expiry = self._known.get(path, (None, None))
        is_due = expiry is None or expiry <= self._host.now()
        if is_due and path not in self._lookups and len(self._lookups) < MAX_LOOKUPS:
            self._lookups[path] = asyncio.create_task(self._look_up(path, field, name))
        return name

    async def _look_up(self, path: str, field: str, name: str | None) -> None:
        try:
            name = (await self._get(path)).get(field)
        except ChannelRouterError as error:
            self._host.logger.debug("no name from %s: %s", path, error)
        finally:
            self._lookups.pop(path, None)
        self._known[path] = name, self._host.now() + NAME_LIFE
