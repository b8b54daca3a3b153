"""Chat commands: the router's four, and those of a channel's layers and agent."""

import attrs

from channel_sdk import ChannelMessage, ChatCommand, Role, UsageError
from channel_sdk.hosting import RedactingLogger
from router_core import notices
from router_core.delivery.turns import Turns
from router_core.routing.buffer import Buffers
from router_core.routing.policy import BUILT_IN_COMMANDS, Policy
from router_core.routing.sessions import Sessions

COMMAND_TIMEOUT = 10.0


@attrs.frozen
class Commands:
    _sessions: Sessions
    _buffers: Buffers
    _turns: Turns
    _log: RedactingLogger

    async def run(
        self,
        command: ChatCommand,
        arguments: str,
        policy: Policy,
        trace: str,
        message: ChannelMessage,
        role: Role,
    ) -> str | None:
        """Carry the command out, and return the text for the chat."""
        if role.rank < Role(command.role).rank:
            return notices.ADMINS_ONLY
        match command.name:
            case "new":
                if not await self._sessions.renew(message, trace):
                    return notices.COMMAND_FAILED
                self._buffers.clear_one(message)
                return notices.NEW_SESSION
            case "stop":
                return await self._stop(message, role)
            case "whoami":
                return f"You are {message.sender_id}, with the role {role}, in the chat {message.chat_id}."
            case "help":
                return _help(policy, role)
        offered = {"name": command.name, "arguments": arguments, "message": message}
        try:
            answer = await policy.commands[command.name][1].call("run_chat_command", offered, COMMAND_TIMEOUT)
        except UsageError as error:
            return str(error)
        except Exception:
            self._log.exception("the chat command %r failed", command.name, extra={"trace": trace})
            return notices.COMMAND_FAILED
        return answer if isinstance(answer, str | None) else notices.COMMAND_FAILED

    async def _stop(self, message: ChannelMessage, role: Role) -> str:
        if (turn := self._turns.current(message.chat_id)) is None:
            return notices.NOTHING_TO_STOP
        is_own = turn.message.sender_id == message.sender_id
        if is_own or role is Role.ADMIN:
            self._turns.stop(turn)
            if not is_own:  # an admin may be making way for a request of their own
                return notices.STOPPED
        had_waiting = await self._turns.stop_waiting(message.chat_id, message.sender_id)
        return notices.STOPPED if is_own or had_waiting else notices.NOT_YOURS_TO_STOP


def _help(policy: Policy, role: Role) -> str:
    commands = [*BUILT_IN_COMMANDS.values(), *(command for command, _ in policy.commands.values())]
    lines = [
        f"{policy.options.command_prefix}{command.name} {command.usage}".strip() + f": {command.summary}"
        for command in commands
        if role.rank >= Role(command.role).rank
    ]
    return "\n".join(["Commands:", *lines])
