"""A tool, and what came of a call of it."""

from collections.abc import Mapping
from enum import Enum

import attrs

from channel_sdk import Json


@attrs.frozen
class Tool:
    server: str
    own_name: str
    kind: str
    schema: Mapping[str, Json]
    #: Some servers put the time into it, so a change of it is no change of the tool.
    description: str = attrs.field(eq=False)

    @property
    def name(self) -> str:
        return f"{self.server}.{self.own_name}"


class Ending(Enum):
    """Each value is what the model is told, in the turn and in its history."""

    DONE = "The call ran."
    FAILED = "The call failed, perhaps after doing part of its work."
    UNFINISHED = "The call was under way when the turn was cut off. It may have run."
    TIMED_OUT = "The call timed out and was cancelled. It may have run, so check before you repeat it."
    LOST = "The server died or gave no usable answer. The call may have run, so check before you repeat it."
    NEEDS_INPUT = "The tool asked for further input, which cannot be given here. It may have run in part."
    REFUSED = "Not run: the call was refused, by a rule or for want of approval. Say so, and do not retry it."
    DOWN = "Not run: the tool's server is down."
    CHANGED = "Not run: its server has changed or removed the tool."
    UNKNOWN_TOOL = "Not run: there is no such tool."
    BAD_ARGUMENTS = "Not run: the arguments are not valid."
    OVER_LIMIT = "Not run: this turn has reached its limit of tool calls."


@attrs.frozen
class Outcome:
    ending: Ending
    #: The server's words, neither cut nor screened yet.
    text: str = ""
