"""A layer's arguments and verdicts."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Literal, TypeAlias

import attrs

from channel_sdk._messages import Attachment, ChannelMessage

#: What a message is for. `stop` is that chat command, and `command` any other. It is an `answer` if a gate's
#: `is_answer` says so. Otherwise it is a `request` if it would start a turn, and `talk` if not.
Purpose: TypeAlias = Literal["request", "talk", "command", "stop", "answer"]
#: Whose text a layer is asked about: the sender's own, what they quote, a file's, or a tool's result.
Source: TypeAlias = Literal["message", "quote", "file", "tool"]
#: What a text on its way to a chat is. A `notice` is the router's, a layer's or from `turn.notify`.
TextKind: TypeAlias = Literal["reply", "notice", "question", "caption", "filename"]
#: `in`: an agent reads the file. `out`: it is sent to a chat.
Direction: TypeAlias = Literal["in", "out"]


class Role(StrEnum):
    """What a sender may do on one channel, lowest first. Each member equals its text."""

    BLOCKED = "blocked"
    USER = "user"
    ADMIN = "admin"

    @property
    def rank(self) -> int:
        return ("blocked", "user", "admin").index(self)


@attrs.frozen(slots=False)
class Allow:
    """Let it pass. Setting a field from a stage that may not counts as the layer's failure."""

    #: `sanitizer` and `output_filter`: the text to use instead.
    content: str | None = None
    #: Any stage: recorded with the outcome. They must not quote the message.
    warnings: Sequence[str] = ()
    #: `user_permissions`: the sender's role.
    role: Role | str | None = None
    #: `sanitizer`: the name to use instead.
    sender_name: str | None = None
    #: `sanitizer` and `prompt_guardian`: the name to use instead.
    chat_name: str | None = None
    #: `prompt_guardian`: messages of `context` to take out of the buffer.
    drop_context: Sequence[ChannelMessage] = ()
    #: Any stage but `output_filter` and `tool_policy`: recorded facts for later layers and the agent.
    labels: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    #: `file_filter`: the file to use instead.
    attachment: Attachment | None = None
    #: `sanitizer`: the names to use instead, one for each of the message's attachments.
    filenames: Sequence[str] | None = None


@attrs.frozen
class Stop:
    """Go no further."""

    #: It is recorded, so it must not quote the message.
    reason: str
    #: Plain text for the chat.
    reply: str | None = None
    #: Only from `user_permissions`: the sender has the role `blocked`, so what they said is erased too.
    is_block: bool = False


#: What a stage's hook returns.
Verdict: TypeAlias = Allow | Stop
