"""Which sessions a chat has, and which have heard a sender.

A session that `/new` began is stored under its conversation's first.
"""

from collections.abc import Set

import attrs

from channel_sdk import BoundedDict, ChannelMessage
from router_core.engine.driver import Driver
from router_core.model.jobs import Forget, PendingTurn
from router_core.model.messages import new_id
from router_core.model.plan import Plan, router_space, session_key, stored_value
from router_core.plugins.instances import Instance
from router_core.plugins.storage import Space
from router_core.rules.messages import first_session_id, key_in
from router_core.rules.taint import taint_key

#: For each channel: the pairs of a session and a sender that are known to be stored.
MAX_NOTED = 10_000


async def read_session(driver: Driver, message: ChannelMessage) -> str:
    first = first_session_id(message)
    return await driver.writer.read(lambda: driver.values.get(session_key(first))) or first


async def has_had_turn(values: Space, message: ChannelMessage) -> bool:
    """Whether the current session of the message's conversation has had one."""
    first = first_session_id(message)
    session_id = await values.get(session_key(first)) or first
    return bool(await values.get(taint_key(message.channel_id, message.chat_id, session_id)))


def erases_senders(agent: Instance) -> bool:
    return "forget_senders" in agent.hooks or "forget" in agent.hooks


class Hearers:
    """Lists the sessions that have heard each sender, for an agent that can erase only whole sessions."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._noted: BoundedDict[tuple[str, str], None] = BoundedDict(MAX_NOTED)

    def note(self, turn: PendingTurn) -> None:
        messages, channel_id, plan = turn.context + turn.messages, self._driver.channel_id, Plan()
        quoted = [quote.sender_id for message in messages if message.quoted for quote in message.quotes]
        for sender_id in {*quoted, *[message.sender_id for message in messages]}:
            if sender_id and (turn.session_id, sender_id) not in self._noted:
                self._noted[turn.session_id, sender_id] = None
                key = _heard_prefix(channel_id, sender_id) + turn.session_id
                plan.values.append(stored_value(router_space(channel_id), key, turn.message.chat_id))
        if plan.values:
            self._driver.writer.submit(plan)


async def read_hearers(values: Space, channel_id: str, order: Forget) -> dict[str, str]:
    """Return the chat of each session that is listed for the order's subject, by its stored key."""
    listed = await values.items(_heard_prefix(channel_id, order.sender_id) if order.sender_id else "heard/")
    return {key: chat_id for key, chat_id in listed.items() if order.chat_id in (None, chat_id)}


def _heard_prefix(channel_id: str, sender_id: str) -> str:
    return f"heard/{key_in(channel_id, '', sender_id).hex()}/"


@attrs.define
class EndedSessions:
    """The sessions of some chats, for `forget`."""

    #: All that an agent may have a history of.
    ids: list[str] = attrs.Factory(list)
    #: For each that is current, the one that follows it, and the plan that stores those.
    following: dict[str, str] = attrs.Factory(dict)
    beginning: Plan = attrs.Factory(Plan)


async def end_sessions(
    values: Space, channel_id: str, chat_ids: Set[str], only: Set[str] | None, is_migrated: bool
) -> EndedSessions:
    """With `only`, end those, and in a migrated store also each chat's own, which may have heard anyone."""
    ended, space = EndedSessions(), router_space(channel_id)
    stored = await values.items(start := session_key(""))
    later = {key.removeprefix(start): now for key, now in stored.items()}
    first_of = {now: first for first, now in later.items()}
    for chat_id in chat_ids:
        prefix, main = taint_key(channel_id, chat_id), key_in(channel_id, chat_id, None).hex()
        taints = {key.removeprefix(prefix): taint for key, taint in (await values.items(prefix)).items()}
        current = later.get(main, main) if is_migrated else None
        if current and current not in taints:  # format 1 listed no sessions
            taints[current] = True
            ended.beginning.values.append(stored_value(space, prefix + current, True))  # for a second try
        for session_id in filter(taints.get, taints):
            if only is not None and session_id not in only and session_id not in (current, current and main):
                continue
            ended.ids.append(session_id)
            is_first = len(session_id) == len(main)  # a later one has a message's id, which is shorter
            if session_id in first_of or (is_first and session_id not in later):
                new = ended.following[session_id] = new_id()
                ended.beginning.values += [
                    stored_value(space, session_key(first_of.get(session_id, session_id)), new),
                    stored_value(space, prefix + new, False),
                ]
    return ended
