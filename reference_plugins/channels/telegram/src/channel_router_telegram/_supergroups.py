"""Groups that have become supergroups. Telegram gives such a chat a new id, and the router keeps the old."""

import attrs

from channel_router_telegram._inbound import CLICK
from channel_sdk import Host, InboundMessage, Json, PermanentError

#: Upgrades past which only those of groups that the configuration names are stored, since anybody can add
#: the bot to a group. None is dropped for another: that would change the id of a chat that is in use.
MAX_UPGRADES = 1_000

_KEY = "supergroups"


class Supergroups:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._keep({})

    async def load(self) -> None:
        self._keep(await self._host.storage.get(_KEY) or {})

    async def learn(self, page: list[Json]) -> None:
        """Store the upgrades that a poll's updates tell of, so that they count for all of its messages."""
        for update in page:
            # Only Telegram writes these notices, and either may come first.
            match update.get("message"):
                case {"chat": {"type": "group", "id": int(old)}, "migrate_to_chat_id": int(new)}:
                    await self.add(str(old), str(new))
                case {"chat": {"type": "supergroup", "id": int(new)}, "migrate_from_chat_id": int(old)}:
                    await self.add(str(old), str(new))

    async def add(self, old: str, new: str) -> None:
        def with_upgrade(stored: Json) -> Json:
            known = stored or {}
            has_room = len(known) < MAX_UPGRADES or self._host.lists_chat(old)
            is_first = old not in known and new not in known.values()
            return known | {old: new} if has_room and is_first else known

        # A DM, whose id is positive, never takes part.
        if old not in self._new_ids and int(old) < 0 and int(new) < 0:
            self._keep(await self._host.storage.update(_KEY, with_upgrade))
            self._host.logger.info("group %s has become the supergroup %s", old, new)

    def current_id(self, chat_id: str) -> str:
        """Return the id by which Telegram now knows a chat."""
        return self._new_ids.get(chat_id, chat_id)

    async def other_id(self, chat_id: str | None) -> str | None:
        """This reads the store, so it needs no `load`."""
        known: dict[str, str] = await self._host.storage.get(_KEY) or {}
        return (known | {new: old for old, new in known.items()}).get(chat_id or "")

    async def expect_answer(self, chat_id: str) -> None:
        """An answer counts only under its question's id, and `lists_chat` does not know of `ask_in`."""
        if (known_as := self._router_id(self.current_id(chat_id))) == chat_id:
            return
        if self._host.lists_chat(known_as):
            raise PermanentError(
                f"the configuration has two ids for one chat: write {known_as} in place of {chat_id}"
            )

        def without_upgrade(stored: Json) -> Json:
            return {old: new for old, new in stored.items() if new != chat_id}

        self._keep(await self._host.storage.update(_KEY, without_upgrade))

    def for_router(self, message: InboundMessage) -> InboundMessage:
        new = message.chat_id
        if (chat_id := self._router_id(new)) == new:
            return message

        def qualified(message_id: str | None) -> str | None:
            return f"{new}/{message_id}" if message_id and not message_id.startswith(CLICK) else message_id

        return attrs.evolve(
            message,
            chat_id=chat_id,
            id=qualified(message.id),
            replaces=qualified(message.replaces),
            quoted=message.quoted and attrs.evolve(message.quoted, id=qualified(message.quoted.id)),
        )

    def _router_id(self, current_id: str) -> str:
        """A supergroup goes by the group's id, unless the configuration names the new one."""
        old = self._old_ids.get(current_id)
        return old if old and not self._host.lists_chat(current_id) else current_id

    def _keep(self, new_ids: dict[str, str]) -> None:
        self._new_ids, self._old_ids = new_ids, {new: old for old, new in new_ids.items()}


def locate(chat_id: str, message_id: str) -> tuple[str, str]:
    """Return the chat that a message is really in, and its number there.

    A supergroup numbers its messages afresh, so under the group's id theirs are `supergroup/number`.
    """
    supergroup, _, number = message_id.rpartition("/")
    return supergroup or chat_id, number
