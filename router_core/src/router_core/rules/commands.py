"""Reading chat commands, and the texts of those that only show something."""

import re
import unicodedata

import attrs

from channel_sdk import ChannelMessage, ChatCommand, Role
from router_core.model.policy import Policy
from router_core.rules.triggers import is_mentioned, without_mention

DEFAULT_PREFIX = "/"
#: Other bots in a room take this one too, so there it needs a mention.
SECOND_PREFIX = "!"
#: In the names of the marks and letters that show nothing.
_BLANK = re.compile("VARIATION SELECTOR|GRAPHEME JOINER|HANGUL.* FILLER|INHERENT")
#: ECMA-48's control sequences, control strings and short escapes, whose printable parts are unseen too.
_TERMINAL_ESCAPE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*+[ -/]*+[@-~]|\x1b[]PX^_][^\x07\x1b]*+(?:\x07|\x1b\\)|\x1b[ -/]*+[0-~]"
)


def recognise(policy: Policy, message: ChannelMessage) -> tuple[ChatCommand, str] | None:
    """Return the command and its arguments. An unknown word is an ordinary message, and so is a bot's."""
    prefix = policy.options.command_prefix or DEFAULT_PREFIX
    may_have_second = policy.has_second_prefix and SECOND_PREFIX in message.content
    if not (may_have_second or prefix in message.content) or message.is_bot or message.is_from_me:
        return None
    text = without_mention(policy.trigger, message).strip()
    if may_have_second and text.startswith(SECOND_PREFIX):
        if message.is_group and not is_mentioned(policy.trigger, message):
            return None
        prefix = SECOND_PREFIX
    if not text.startswith(prefix):
        return None
    word, *rest = text.split(maxsplit=1)
    name = word.removeprefix(prefix).lower()
    command = policy.commands.get(name) or policy.commands.get(name.removesuffix(":"))
    return (command, "".join(rest)) if command else None


def as_typed(sanitized: ChannelMessage, typed: str | None) -> ChannelMessage:
    """Undo masking, which would break a code or an id, but not the removal of what cannot be seen.

    An id that is copied from a chat client often brings a mark of direction along.
    """
    if typed is None:
        return sanitized
    unseen = set(filter(_is_unseen, set(typed).difference(sanitized.content)))
    typed = _TERMINAL_ESCAPE.sub(lambda found: "" if found[0][0] in unseen else found[0], typed)
    return attrs.evolve(sanitized, content=typed.translate(dict.fromkeys(map(ord, unseen))))


def _is_unseen(character: str) -> bool:
    if character.isprintable():
        return bool(_BLANK.search(unicodedata.name(character, "")))
    return not character.isspace()


def as_gates_read(policy: Policy, message: ChannelMessage) -> ChannelMessage:
    bare = without_mention(policy.trigger, message)
    return message if bare == message.content else attrs.evolve(message, content=bare)


def may_use(command: ChatCommand, role: Role) -> bool:
    return role.rank >= Role(command.role).rank


def help_text(policy: Policy, role: Role, is_group: bool) -> str:
    prefix, heading = policy.options.command_prefix or DEFAULT_PREFIX, "Commands:"
    if policy.has_second_prefix:
        prefix, heading = SECOND_PREFIX, "Mention me, and then write a command:" if is_group else heading
    # No punctuation touches a command or its last argument, since people copy it along.
    lines = [
        f"{prefix}{command.name} {command.usage}".strip() + f" - {command.summary}"
        for command in policy.commands.values()
        if may_use(command, role)
    ]
    return "\n".join([heading, *lines])
