"""Session ids: derived from where a message was said, and from the last `/new` there."""

import hashlib

from channel_sdk import BoundedDict, ChannelMessage
from router_core.delivery.journal import Journal
from router_core.plugins.storage import Space
from router_core.routing.erasure import Erasure

#: For each channel. Any other is read from the store again.
MAX_CACHED = 10_000


class Sessions:
    def __init__(self, space: Space, journal: Journal, erasure: Erasure) -> None:
        self._space, self._journal, self._erasure = space, journal, erasure
        self._known: BoundedDict[tuple[str, str | None], str] = BoundedDict(MAX_CACHED)

    async def current(self, message: ChannelMessage) -> str:
        if (session_id := self._known.get(key := (message.chat_id, message.thread_id))) is None:
            first = _first_id(message)
            session_id = await self._journal.use(lambda: self._space.get(f"session/{first}")) or first
            self._known[key] = session_id
        return session_id

    async def renew(self, message: ChannelMessage, session_id: str) -> bool:
        """The old session is erased before the new one is stored, so that nothing can leave it behind.

        Returns False, with the old one still current, if the agent cannot erase it now.
        """
        ended, key = await self.current(message), (message.chat_id, message.thread_id)
        await self._journal.commit()  # waits out a failing store
        self._known[key] = session_id
        if not await self._erasure.try_session(ended):
            self._known[key] = ended
            return False
        await self._journal.use(lambda: self._space.set(f"session/{_first_id(message)}", session_id))
        return True

    async def erase_if_ended(self, message: ChannelMessage, session_id: str) -> None:
        """A turn that `/new` overtook has just added to its old session."""
        if session_id != await self.current(message):
            await self._erasure.erase_session(session_id)


def _first_id(message: ChannelMessage) -> str:
    where = ascii((message.channel_id, message.chat_id, message.thread_id))
    return hashlib.blake2b(where.encode(), digest_size=16).hexdigest()
