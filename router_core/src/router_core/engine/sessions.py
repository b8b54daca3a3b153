"""What the store knows of a channel's sessions: each conversation's current one, and who was read in which.

A later session is stored under its conversation's first. A chat's sessions are found by their taint values.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set

import anyio
import attrs

from channel_sdk import BoundedDict, ChannelMessage, StoredValue
from router_core.engine.writer import Writer
from router_core.model.jobs import PendingTurn
from router_core.model.messages import new_id
from router_core.model.plan import READERS_PREFIX, Plan, router_space, session_key, store_name, stored_value
from router_core.plugins.instances import Instance
from router_core.plugins.storage import Space, Store
from router_core.rules.messages import first_session_id, key_in
from router_core.rules.taint import taint_key

#: For each channel: the pairs of a session and a sender that are known to be stored.
MAX_NOTED = 10_000


def erases_senders(agent: Instance) -> bool:
    """If it cannot take one sender out of a session, that sender's words go with the whole session."""
    return "forget_senders" in agent.hooks or "forget" in agent.hooks


async def has_had_turn(values: Space, message: ChannelMessage) -> bool:
    """Whether the current session of the message's conversation has had one."""
    first = first_session_id(message)
    session_id = await values.get(session_key(first)) or first
    return bool(await values.get(taint_key(message.channel_id, message.chat_id, session_id)))


@attrs.frozen
class Reader:
    """A session in which the agent has read a sender, and the key under which that is stored."""

    key: str
    chat_id: str
    session_id: str


@attrs.define
class EndedSessions:
    #: All that an agent may have a history of.
    ids: list[str] = attrs.Factory(list)
    #: For each that was current, the one that follows it.
    following: dict[str, str] = attrs.Factory(dict)


class Sessions:
    def __init__(
        self,
        store: Store,
        channel_id: str,
        writer: Writer,
        on_ended: Callable[[Mapping[str, str]], None] | None = None,
    ) -> None:
        """`on_ended` tells a driver's chats. Without a driver, nothing waits for a store that fails."""
        self._channel_id, self._writer, self._on_ended = channel_id, writer, on_ended
        self._space = router_space(channel_id)
        self._values = Space(store, self._space)
        self._noted: BoundedDict[tuple[str, str], None] = BoundedDict(MAX_NOTED)
        #: Two erasures at once, or one and `/new`, would each begin a conversation's next session.
        self.ending = anyio.Semaphore(1, fast_acquire=True)

    async def current(self, message: ChannelMessage) -> str:
        first = first_session_id(message)
        return await self._writer.read(lambda: self._values.get(session_key(first))) or first

    def note_reader(self, turn: PendingTurn) -> None:
        """List the turn's session under each sender whose words are in the turn."""
        messages, plan = turn.context + turn.messages, Plan()
        quoted = [quote.sender_id for message in messages if message.quoted for quote in message.quotes]
        for sender_id in {*quoted, *[message.sender_id for message in messages]}:
            if sender_id and (turn.session_id, sender_id) not in self._noted:
                self._noted[turn.session_id, sender_id] = None
                key = self._readers_prefix(sender_id) + turn.session_id
                plan.values.append(stored_value(self._space, key, turn.message.chat_id))
        if plan.values:
            self._writer.submit(plan)

    async def readers(self, sender_id: str | None, chat_id: str | None = None) -> list[Reader]:
        """Return those that are listed for a sender, or else in a chat."""
        await self._commit([])  # `note_reader` does not wait for the store
        listed = await self._values.items(self._readers_prefix(sender_id) if sender_id else READERS_PREFIX)
        return [
            Reader(key, chat, key.rpartition("/")[2])
            for key, chat in listed.items()
            if chat_id in (None, chat)
        ]

    async def unlist(self, readers: Iterable[Reader]) -> None:
        """Only once their histories are erased, or a second try would not find them."""
        await self._commit([StoredValue(store_name(self._space), reader.key, None) for reader in readers])

    async def end(
        self, chat_ids: Set[str], only: Sequence[Reader] | None, *, is_migrated: bool = False
    ) -> EndedSessions:
        """End these chats' sessions, or `only` those, and begin the next.

        With `is_migrated`, each chat's own ends too, since format 1 listed no sessions and no readers.
        """
        ended, new_values = EndedSessions(), list[StoredValue]()
        async with self.ending:
            await self._commit([])  # `/new` does not wait for the store
            stored = await self._values.items(start := session_key(""))
            later = {key.removeprefix(start): now for key, now in stored.items()}
            first_of = {now: first for first, now in later.items()}
            for chat_id in chat_ids:
                prefix = taint_key(self._channel_id, chat_id)
                main = key_in(self._channel_id, chat_id, None).hex()
                taints = {
                    key.removeprefix(prefix): t for key, t in (await self._values.items(prefix)).items()
                }
                current = later.get(main, main) if is_migrated else None
                if current and current not in taints:
                    taints[current] = True
                    new_values.append(stored_value(self._space, prefix + current, True))  # for a second try
                meant = [each for each in taints if taints[each]]
                if only is not None:  # a listed one counts even if its taint is no longer stored
                    meant = [each for each in meant if current and each in (current, main)]
                    meant += [reader.session_id for reader in only if reader.chat_id == chat_id]
                for session_id in dict.fromkeys(meant):
                    ended.ids.append(session_id)
                    is_first = len(session_id) == len(main)  # a later one's id is shorter
                    if session_id in first_of or (is_first and session_id not in later):
                        new = ended.following[session_id] = new_id()
                        new_values += [
                            stored_value(self._space, session_key(first_of.get(session_id, session_id)), new),
                            stored_value(self._space, prefix + new, False),
                        ]
            await self._commit(new_values)
            if self._on_ended and ended.following:
                self._on_ended(ended.following)
        return ended

    def _readers_prefix(self, sender_id: str) -> str:
        return f"{READERS_PREFIX}{key_in(self._channel_id, '', sender_id).hex()}/"

    async def _commit(self, values: list[StoredValue]) -> None:
        (plan := Plan()).values = values
        await self._writer.commit(plan, may_wait=self._on_ended is not None)
