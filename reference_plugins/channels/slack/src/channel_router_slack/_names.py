"""The names of people and channels, which events leave out."""

from collections.abc import Iterable

import anyio
import attrs

from channel_router_slack._api import Api
from channel_sdk import BoundedDict, Host, PermanentError, TemporaryError

#: Seconds that one message's look-ups may take. Slack wants its acknowledgement within three.
LOOK_UP_SECONDS = 1.5
#: Names that are kept, and the seconds after which one is asked for again.
MAX_NAMES = 10_000
NAME_SECONDS = 3_600


@attrs.define
class Names:
    _api: Api
    _host: Host
    #: Each id's name, and the time at which it goes stale.
    _known: BoundedDict[str, tuple[str | None, float]]

    async def of(self, identifiers: Iterable[str]) -> dict[str, str]:
        """Return the names that can be had in time. A message is never held up or lost for lack of one."""
        wanted, now = list(identifiers), self._host.now().timestamp()
        with anyio.move_on_after(LOOK_UP_SECONDS):
            for identifier in wanted:
                if identifier not in self._known or self._known[identifier][1] <= now:
                    await self._learn(identifier, now)
        return {each: name for each in wanted if each in self._known and (name := self._known[each][0])}

    async def _learn(self, identifier: str, now: float) -> None:
        name, lasts = None, float(NAME_SECONDS)
        try:
            name = await self._look_up(identifier)
        except PermanentError as error:
            self._host.logger.info("no name for %s: %s", identifier, error)
        except (AttributeError, LookupError, TypeError):
            self._host.logger.info("no name for %s: Slack's answer has none", identifier)
        except TemporaryError as error:
            lasts = error.retry_after or 0
        self._known[identifier] = (name, now + lasts)

    async def _look_up(self, identifier: str) -> str | None:
        if identifier.startswith(("U", "W")):
            user = (await self._api.web.users_info(user=identifier))["user"]
            return str(user.get("profile", {}).get("display_name") or user.get("real_name") or user["name"])
        return str((await self._api.web.conversations_info(channel=identifier))["channel"]["name"])
