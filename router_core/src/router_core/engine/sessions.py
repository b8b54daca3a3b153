"""Reading which sessions a chat has. One that `/new` began is stored under its conversation's first."""

import attrs

from channel_sdk import ChannelMessage
from router_core.engine.driver import Driver
from router_core.model.messages import new_id
from router_core.model.plan import Plan, stored_value
from router_core.plugins.storage import Space
from router_core.rules.messages import first_session_id, key_in
from router_core.rules.taint import taint_key


async def read_session(driver: Driver, message: ChannelMessage) -> str:
    first = first_session_id(message)
    return await driver.writer.read(lambda: driver.values.get(f"session/{first}")) or first


async def has_had_turn(values: Space, message: ChannelMessage) -> bool:
    """Whether the current session of the message's conversation has had one."""
    first = first_session_id(message)
    session_id = await values.get(f"session/{first}") or first
    return bool(await values.get(taint_key(message.channel_id, message.chat_id, session_id)))


@attrs.define
class EndedSessions:
    """The sessions of some chats, for `forget`."""

    #: All that an agent may have a history of.
    ids: list[str] = attrs.Factory(list)
    #: For each that is current, the one that follows it, and the plan that stores those.
    following: dict[str, str] = attrs.Factory(dict)
    beginning: Plan = attrs.Factory(Plan)


async def end_sessions(
    values: Space, channel_id: str, chat_ids: set[str], is_migrated: bool
) -> EndedSessions:
    ended, space = EndedSessions(), f"router/{channel_id}"
    later = {key.removeprefix("session/"): now for key, now in (await values.items("session/")).items()}
    first_of = {now: first for first, now in later.items()}
    for chat_id in chat_ids:
        prefix, main = taint_key(channel_id, chat_id), key_in(channel_id, chat_id, None).hex()
        taints = {key.removeprefix(prefix): taint for key, taint in (await values.items(prefix)).items()}
        if is_migrated and (current := later.get(main, main)) not in taints:  # format 1 listed no sessions
            taints[current] = True
            ended.beginning.values.append(stored_value(space, prefix + current, True))  # for a second try
        for session_id in filter(taints.get, taints):
            ended.ids.append(session_id)
            is_first = len(session_id) == len(main)  # a later one has a message's id, which is shorter
            if session_id in first_of or (is_first and session_id not in later):
                new = ended.following[session_id] = new_id()
                ended.beginning.values += [
                    stored_value(space, f"session/{first_of.get(session_id, session_id)}", new),
                    stored_value(space, prefix + new, False),
                ]
    return ended
