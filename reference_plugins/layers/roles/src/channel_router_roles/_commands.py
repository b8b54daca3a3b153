"""Changing roles: the subcommand `users`, and the admins' chat commands."""

import math
from collections.abc import Collection, Mapping, Sequence

import attrs

from channel_router_roles._config import Sender
from channel_router_roles._directory import Directory
from channel_router_roles._pairing import Pairing
from channel_sdk import Action, BoundedDict, ChannelMessage, ChatCommand, Host, Json, Role, UsageError, Verb

#: Characters in a sender's id. The longest real ones, mail addresses and Matrix ids, have 255.
MAX_ID_LENGTH = 500
MAX_RECENT_SENDERS = 10_000
#: People type the name that they see, which is seldom the id. The role is stored, as the id may be right.
UNKNOWN_ID = "But no recent sender has that id. A name is not an id: `channel-router why` shows the ids."
#: Lines of a list in a chat. The subcommand shows all of it.
MAX_CHAT_LINES = 50

USERS = Verb(
    "users",
    "Roles and pairing",
    (
        Action("list", "Show everyone who has a role"),
        Action("set", "Give a sender the role admin, user or blocked", ("channel", "sender", "role")),
        Action("remove", "Remove a sender's stored role", ("channel", "sender")),
        Action("pending", "Show the pairing requests that wait"),
        Action("approve", "Let in the sender of a pairing request", ("code",)),
        Action("deny", "Block the sender of a pairing request", ("code",)),
    ),
)
CHAT_COMMANDS = (
    ChatCommand("roles", "show who has a role on this channel", role=Role.ADMIN),
    ChatCommand("role", "give a sender a role", "SENDER admin|user|blocked", Role.ADMIN),
    ChatCommand("block", "block a sender", "SENDER", Role.ADMIN),
    ChatCommand("unblock", "lift a block", "SENDER", Role.ADMIN),
    ChatCommand("pending", "show the pairing requests that wait", role=Role.ADMIN),
    ChatCommand("approve", "let in the sender of a pairing request", "CODE", Role.ADMIN),
    ChatCommand("deny", "block the sender of a pairing request", "CODE", Role.ADMIN),
)
_ANY_ROLE = tuple(Role)


@attrs.define
class RoleCommands:
    _host: Host
    _directory: Directory
    _pairing: Pairing
    #: Hashes, so that there is nothing to erase about a sender.
    _recent: BoundedDict[int, None] = attrs.field(init=False, factory=lambda: BoundedDict(MAX_RECENT_SENDERS))

    def note_sender(self, sender: Sender) -> None:
        self._recent[hash(sender)] = None

    async def run_action(self, action: str, arguments: Mapping[str, str]) -> str | list[dict[str, Json]]:
        match action:
            case "list":
                return await self._roles(None)
            case "pending":
                return await self._requests(None)
            case "set":
                return await self._set((arguments["channel"], arguments["sender"]), arguments["role"])
            case "remove":
                return await self._remove((arguments["channel"], arguments["sender"]))
            case _:
                return await self._decide(action, arguments["code"], None)

    async def run_command(self, name: str, arguments: str, message: ChannelMessage) -> str:
        """An admin manages only the channel on which they are one."""
        channel = message.channel_id
        match name, arguments.split():
            case "roles", []:
                return _lines("{sender}: {role} ({source})", await self._roles(channel))
            case "pending", []:
                return _lines("{code}: {sender} {name}", await self._requests(channel))
            case "role" | "block", words if len(words) == (2 if name == "role" else 1):
                if words[0] == message.sender_id:
                    raise UsageError("You cannot change your own role.")
                sender = channel, words[0]
                is_known = hash(sender) in self._recent or sender in await self._directory.everyone()
                done = await self._set(sender, words[1] if name == "role" else Role.BLOCKED)
                return done if is_known else f"{done} {UNKNOWN_ID}"
            case "unblock", [sender_id]:
                if (await self._directory.everyone()).get((channel, sender_id)) != Role.BLOCKED:
                    raise UsageError(f"{sender_id} is not blocked on {channel}.")
                return await self._remove((channel, sender_id), replaces=[Role.BLOCKED])
            case "approve" | "deny", [code]:
                return await self._decide(name, code, channel)
        usage = next(command.usage for command in CHAT_COMMANDS if command.name == name)
        raise UsageError(f"The command {name} takes {usage or 'no arguments'}.")

    async def _decide(self, decision: str, code: str, channel: str | None) -> str:
        sender = await self._pairing.find(code, channel)
        if decision == "deny":
            return await self._set(sender, Role.BLOCKED)
        # Someone else may have blocked them since the request was read.
        return await self._set(sender, Role.USER, replaces=[Role.USER])

    async def _set(self, sender: Sender, role_name: str, replaces: Collection[Role] = _ANY_ROLE) -> str:
        channel, sender_id = sender
        if sender_id.strip() in ("", "*") or len(sender_id) > MAX_ID_LENGTH:
            raise UsageError("Give one sender's id, as `why` or the command whoami shows it.")
        try:
            role = Role(role_name.lower())
        except ValueError:
            raise UsageError(f"{role_name!r} is not a role. Choose admin, user or blocked.") from None
        await self._directory.store(sender, role, replaces)
        await self._pairing.close(sender)
        self._host.logger.info("%r is now %s on %r", sender_id, role, channel)
        return f"{sender_id} now has the role {role} on {channel}."

    async def _remove(self, sender: Sender, replaces: Collection[Role] = _ANY_ROLE) -> str:
        channel, sender_id = sender
        had_role = sender in await self._directory.everyone()
        # Even with nothing to remove, so that repeating a removal that failed half-way finishes it.
        await self._directory.store(sender, None, replaces)
        if not had_role:
            raise UsageError(f"{sender_id} has no stored role on {channel}.")
        self._host.logger.info("%r no longer has a role on %r", sender_id, channel)
        return f"{sender_id} no longer has a role on {channel}."

    async def _roles(self, only_channel: str | None) -> list[dict[str, Json]]:
        return [
            {
                "channel": channel,
                "sender": sender_id,
                "role": role.value,
                "source": "config" if (channel, sender_id) in self._directory.configured else "stored",
            }
            for (channel, sender_id), role in sorted((await self._directory.everyone()).items())
            if only_channel in (None, channel)
        ]

    async def _requests(self, only_channel: str | None) -> list[dict[str, Json]]:
        now = self._host.now().timestamp()
        return [
            {
                "code": request.code,
                "channel": request.channel,
                "sender": request.sender_id,
                "name": request.name,
                "minutes_left": math.ceil((request.expires_at - now) / 60),
            }
            for request in await self._pairing.waiting(only_channel)
        ]


def _lines(template: str, rows: Sequence[Mapping[str, Json]]) -> str:
    lines = [template.format_map(row).rstrip() for row in rows[:MAX_CHAT_LINES]]
    if len(rows) > MAX_CHAT_LINES:
        lines.append(f"and {len(rows) - MAX_CHAT_LINES} more, which `channel-router users` shows")
    return "\n".join(lines) or "Nobody."
