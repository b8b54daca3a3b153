"""What a message is for: a command, an answer to an open question, a request, or just talk."""

import attrs

from channel_sdk import ChannelMessage, ChatCommand, Purpose
from channel_sdk.hosting import RedactingLogger
from router_core.plugins.instances import describe
from router_core.routing.policy import BUILT_IN_COMMANDS, Policy
from router_core.routing.triggers import without_mention
from router_core.time_limits import TimeLimit


def purpose_of(policy: Policy, message: ChannelMessage, will_trigger: bool) -> Purpose:
    if found := recognise(policy, message):
        return "stop" if found[0].name == "stop" else "command"
    return "request" if will_trigger else "talk"


async def is_answer(policy: Policy, message: ChannelMessage, limit: TimeLimit, log: RedactingLogger) -> bool:
    for gate in policy.stages["permission_gate"]:
        if gate.options.enforce and "is_answer" in gate.instance.hooks:
            call = gate.instance.call("is_answer", {"message": as_gates_read(policy, message)})
            try:
                if await limit.run(call, gate.options.timeout) is True:
                    return True
            except Exception as error:
                log.error("%s failed: %s", gate.instance, describe(error))
    return False


def as_gates_read(policy: Policy, message: ChannelMessage) -> ChannelMessage:
    bare = without_mention(policy.trigger, message)
    return message if bare == message.content else attrs.evolve(message, content=bare)


def recognise(policy: Policy, message: ChannelMessage) -> tuple[ChatCommand, str] | None:
    """Return the command and its arguments. An unknown word is an ordinary message, and so is a bot's."""
    prefix = policy.options.command_prefix
    if prefix not in message.content or message.is_bot or message.is_from_me:
        return None
    text = without_mention(policy.trigger, message).strip()
    if not text.startswith(prefix):
        return None
    word, *rest = text.split(maxsplit=1)
    name = word.removeprefix(prefix).lower()
    command = policy.commands[name][0] if name in policy.commands else BUILT_IN_COMMANDS.get(name)
    return (command, "".join(rest)) if command else None
