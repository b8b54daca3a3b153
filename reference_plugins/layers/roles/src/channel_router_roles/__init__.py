"""Gives each sender a role, from the configuration or the store, and keeps strangers out."""

__version__ = "0.2.0"

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from channel_router_roles._commands import CHAT_COMMANDS, USERS, RoleCommands
from channel_router_roles._config import Config
from channel_router_roles._directory import Directory, storage_key
from channel_router_roles._pairing import Pairing
from channel_router_roles._strangers import Strangers, is_listed
from channel_sdk import (
    Allow,
    Audit,
    ChannelMessage,
    ChannelPolicy,
    ChatCommand,
    Host,
    Json,
    LayerManifest,
    Role,
    Source,
    Stop,
    Verb,
    Verdict,
    hookimpl,
)

BLOCKED_NOTICE = "You have been blocked"
#: Seconds before a blocked sender is told again, so that they cannot make the bot flood a chat.
NOTICE_SECONDS = 3600
_ADMITTED = Allow()


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config, host: Host) -> "Roles":
    return Roles(config, host)


@hookimpl
def describe_verbs() -> Sequence[Verb]:
    return (USERS,)


@hookimpl
def describe_chat_commands() -> Sequence[ChatCommand]:
    return CHAT_COMMANDS


@hookimpl
def audit_setup(config: Config, channel: ChannelPolicy) -> Audit:
    named = {channel_id for (channel_id, _), _ in config.roles()}
    if channel.channel_ids and (unknown := sorted(named.difference(channel.channel_ids))):
        # Under a misspelt id, a blocked sender would be admitted.
        return Audit(errors=[f"roles are set for {name!r}, but no channel has that id" for name in unknown])
    if not channel.allow_from or "*" in channel.allow_from:
        admits_all = "*" in (*channel.allow_from, *channel.allow_chats)
        return Audit(keeps_strangers_out=config.pairing or not admits_all)
    if config.pairing:
        error = "pairing stands in place of allow_from: remove allow_from, and list its senders in `users`"
        return Audit(errors=[error])
    return Audit(
        warnings=[
            f"{sender_id!r} has the role {role} but is not in allow_from, and so is never admitted"
            for (channel_id, sender_id), role in config.roles()
            if channel_id == channel.id and role != Role.BLOCKED and sender_id not in channel.allow_from
        ]
    )


class Roles:
    def __init__(self, config: Config, host: Host) -> None:
        self._host, self._mode, self._needs_role = host, config.pairing, config.pairing is True
        self._directory, self._pairing = Directory(host, dict(config.roles())), Pairing(host)
        self._strangers = Strangers(host, self._pairing, self._needs_role)
        self._manager = RoleCommands(host, self._directory, self._pairing)

    @hookimpl
    async def admit(self, message: ChannelMessage, channel: ChannelPolicy, will_trigger: bool) -> Verdict:
        sender = message.channel_id, message.sender_id
        self._manager.note_sender(sender)
        role = await self._directory.role_of(sender)
        if channel.is_local and not self._needs_role:
            return _ADMITTED
        if role is None and (self._needs_role or not is_listed(message, channel)):
            gives_codes = channel.answers_strangers if self._mode is None else self._mode
            return await self._strangers.refuse(message, _may_reply(message, will_trigger), gives_codes)
        if role == Role.BLOCKED:  # or they would spend shared limits, and draw the other layers' notices
            return await self._refuse_blocked(message, will_trigger)
        return _ADMITTED

    @hookimpl
    async def check_permission(
        self, message: ChannelMessage, will_trigger: bool, source: Source = "message"
    ) -> Verdict:
        role = await self._directory.role_of((message.channel_id, message.sender_id))
        if source == "quote":  # its author has asked for nothing, so gets no code and no notice
            return Stop("the author is blocked", is_block=True) if role == Role.BLOCKED else _ADMITTED
        if role is None and self._needs_role:  # it was removed while the message passed the stages
            return await self._strangers.refuse(message, _may_reply(message, will_trigger), gives_codes=True)
        if role == Role.BLOCKED:
            return await self._refuse_blocked(message, will_trigger)
        return Allow(role=role or Role.USER)

    @hookimpl
    async def run_verb(self, action: str, arguments: Mapping[str, str]) -> str | Sequence[Mapping[str, Json]]:
        return await self._manager.run_action(action, arguments)

    @hookimpl
    async def run_chat_command(self, name: str, arguments: str, message: ChannelMessage) -> str:
        return await self._manager.run_command(name, arguments, message)

    @hookimpl
    async def describe_stored_channels(self) -> Mapping[str, str]:
        counts: defaultdict[str, Counter[Role]] = defaultdict(Counter)
        for (channel_id, _), role in (await self._directory.read_stored()).items():
            counts[channel_id][role] += 1
        return {channel_id: _describe(roles) for channel_id, roles in counts.items()}

    @hookimpl
    async def forget_channel(self, channel_id: str) -> None:
        for kind in ("request", "told", "role"):
            for key in await self._host.storage.items(storage_key(kind, channel_id)):
                await self._host.storage.delete(key)
        await self._directory.expire_caches()

    @hookimpl
    async def forget(self, channel_id: str, sender_id: str | None, chat_id: str | None) -> str | None:
        had_request = await self._pairing.forget(channel_id, sender_id, chat_id)
        words = ["erased the pairing request"] if had_request else []
        if sender_id and (role := (await self._directory.everyone()).get((channel_id, sender_id))):
            words.append("the block stays" if role == Role.BLOCKED else f"the role {role} stays")
        return "; ".join(words) or None

    async def _refuse_blocked(self, message: ChannelMessage, will_trigger: bool) -> Stop:
        tell = _may_reply(message, will_trigger) and await self._spend_notice(message)
        return Stop("the sender is blocked", reply=BLOCKED_NOTICE if tell else None, is_block=True)

    async def _spend_notice(self, message: ChannelMessage) -> bool:
        key = storage_key("told", message.channel_id, message.sender_id)
        # Read first: an update would start the hour again, and cost a write for each of their messages.
        if await self._host.storage.get(key):
            return False
        is_first = False

        def spend(told: Json) -> Json:
            nonlocal is_first
            is_first = not told
            return True

        await self._host.storage.update(key, spend, ttl=NOTICE_SECONDS)
        return is_first


def _describe(roles: Counter[Role]) -> str:
    each = ", ".join(f"{number:,} {role}" for role, number in sorted(roles.items()))
    return f"{roles.total():,} {'role' if roles.total() == 1 else 'roles'} ({each})"


def _may_reply(message: ChannelMessage, will_trigger: bool) -> bool:
    return will_trigger and not message.is_bot and not message.is_from_me
