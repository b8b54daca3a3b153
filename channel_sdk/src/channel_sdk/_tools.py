"""Tool calls and their verdicts."""

import json
from collections.abc import Mapping
from typing import Literal, TypeAlias, get_args

import attrs
from attrs.validators import and_, in_, instance_of, min_len, optional

from channel_sdk._messages import Json
from channel_sdk._verdicts import Allow, Stop

#: Who may say yes, from the laxest to the strictest: anyone who is allowed in, whoever asked, or an admin.
Approver: TypeAlias = Literal["user", "sender", "admin"]
#: Levels of nesting. Far deeper ones would break any layer or observer that recurses.
MAX_DEPTH = 100


def _own_copy(arguments: Mapping[str, Json]) -> Mapping[str, Json]:
    if not isinstance(arguments, Mapping):
        raise TypeError(f"a tool's arguments are a mapping, not {type(arguments).__name__}")
    try:
        copy = dict(json.loads(json.dumps(dict(arguments), allow_nan=False)))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"a tool's arguments must be JSON values: {error}") from None
    level: list[Json] = [copy]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [value for values in inner for value in values if isinstance(value, dict | list)]):
            return copy
    raise ValueError(f"a tool's arguments may be nested {MAX_DEPTH} levels deep")


@attrs.frozen
class ToolCall:
    """What an agent wants to run. It keeps a copy of `arguments`, and that copy is what to run."""

    #: The tool, as rules and questions name it.
    name: str = attrs.field(validator=and_(instance_of(str), min_len(1)))
    #: Anything but JSON values, nested up to 100 levels, raises `ValueError`.
    arguments: Mapping[str, Json] = attrs.field(converter=_own_copy, repr=False, hash=False)
    #: `read`, `edit`, `delete`, `move`, `search`, `execute`, `think`, `fetch`, `switch_mode` or `other`.
    #: Every kind but `read` counts as a side effect.
    kind: str = attrs.field(default="other", validator=instance_of(str))
    #: Only shown. The model may have written it, so a policy must not go by it.
    title: str | None = attrs.field(default=None, validator=optional(instance_of(str)), repr=False)
    #: Shown whole after the arguments. An argument that is exactly this text, or exactly the old or the new
    #: side of a unified diff in it, is not shown a second time.
    preview: str | None = attrs.field(default=None, validator=optional(instance_of(str)), repr=False)


@attrs.frozen
class Ask:
    """From `tool_policy`: the call runs only if a person approves it."""

    #: None: whoever the gate is set to ask.
    approver: Approver | None = attrs.field(default=None, validator=optional(in_(get_args(Approver))))
    #: A few words that follow "Asked because" in the question. They are recorded, so quote no argument.
    reason: str = attrs.field(default="", validator=instance_of(str))


#: What `review_tool` returns.
ToolVerdict: TypeAlias = Allow | Ask | Stop


def strictest(*approvers: Approver | None) -> Approver | None:
    """Return the strictest, in the order `user`, None (the gate's own setting), `sender`, `admin`."""
    return max(approvers, key=("user", None, "sender", "admin").index, default=None)
