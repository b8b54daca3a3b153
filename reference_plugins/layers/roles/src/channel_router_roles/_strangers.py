"""Refusing a stranger, and telling the operator how to let them in."""

from datetime import datetime, timedelta

import anyio
import attrs

from channel_router_roles._pairing import MAX_REQUESTS, Pairing
from channel_sdk import BoundedDict, ChannelMessage, ChannelPolicy, Host, Stop

GREETING = "I do not know you yet. Ask my operator to approve your pairing code: "
#: How long one piece of advice stays out of the log, and how many pieces are remembered.
LOG_INTERVAL = timedelta(hours=1)
MAX_LOGGED = 10_000


def is_listed(message: ChannelMessage, channel: ChannelPolicy) -> bool:
    """Whether an allow-list lets this message in. It has passed both, but an empty one lets in nobody."""
    return bool(channel.allow_from) or (message.is_group and bool(channel.allow_chats))


@attrs.define
class Strangers:
    _host: Host
    _pairing: Pairing
    #: Whether only a role lets a sender in, and no allow-list.
    _needs_role: bool
    _logged: BoundedDict[int, datetime] = attrs.field(factory=lambda: BoundedDict(MAX_LOGGED), init=False)
    # A channel's requests are counted before one is added, and an update covers only one key.
    _requesting: anyio.Lock = attrs.field(factory=anyio.Lock, init=False)

    async def refuse(self, message: ChannelMessage, may_reply: bool, gives_codes: bool) -> Stop:
        if message.is_from_me:
            return Stop("the bot's own message")
        code, is_told, state = None, False, "is a stranger"
        if gives_codes and may_reply and not message.is_group:
            async with self._requesting:
                code, is_told = await self._pairing.request(message)
            state += " with a pairing code" if code else f", and {MAX_REQUESTS} pairing requests wait"
        reason = f"sender {_quoted(message.sender_id)} {state}. {self._advice(message, code)}"
        if may_reply:
            self._log(message, reason)
        return Stop(reason, reply=f"{GREETING}{code}" if is_told else None)

    def _advice(self, message: ChannelMessage, code: str | None) -> str:
        """A command comes last, so that it can be copied to the end of the line."""
        channel_id, sender_id, command = message.channel_id, message.sender_id, None
        if code:
            command = self._host.command_line("users", "approve", code)
        elif sender_id.isprintable():
            command = self._host.command_line("users", "set", channel_id, sender_id, "user")
        line = f"users = {{ {_quoted(channel_id)} = [{_quoted(sender_id)}] }}"
        way = f"run: {command}" if command else f"put this in [layers.{self._host.id}]: {line}"
        if message.is_group and not self._needs_role:
            group = f"allow_chats = [{_quoted(message.chat_id)}]"
            return (
                f"To allow the whole group, put {group} in the channel's trigger. To let only them in, {way}"
            )
        return f"To let them in, {way}"

    def _log(self, message: ChannelMessage, reason: str) -> None:
        key, now = hash((message.channel_id, reason)), self._host.now()
        if key not in self._logged or now - self._logged[key] >= LOG_INTERVAL:
            self._logged[key] = now
            self._host.logger.info("%s: %s", message.channel_id, reason)


def _quoted(text: str) -> str:
    """As a TOML string, which also keeps an id from breaking a line of the log."""
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08X}" for c in text)
    return f'"{"".join(escaped)}"'
