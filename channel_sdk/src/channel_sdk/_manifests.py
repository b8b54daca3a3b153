"""What a plugin declares about itself."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

import attrs
from attrs.validators import ge, gt, in_, instance_of, optional

from channel_sdk._markup import LengthUnit, Markup

#: What becomes of a sender's requests while the agent is busy: one next turn, or a turn each.
WhenBusy: TypeAlias = Literal["collect", "queue"]


@attrs.frozen
class Manifest:
    #: The version of the contract that the plugin was written for.
    api_version: int
    #: An attrs class for its settings. With none, `config` is None and any setting is an error.
    config_type: type | None = None


@attrs.frozen
class ChannelManifest(Manifest):
    """Describes a channel type."""

    #: The most text that one send takes, in `length_unit`, after rendering.
    max_message_length: int | None = attrs.field(default=None, validator=optional(gt(0)))
    length_unit: LengthUnit = attrs.field(default="codepoints", validator=in_(get_args(LengthUnit)))
    #: The platform's dialect. With none, text reaches `send_message` as the agent wrote it.
    markup: Markup | None = None
    #: The most sends for one reply. A longer reply goes as a file, or ends with a note that it was cut.
    max_pieces: int | None = attrs.field(default=None, validator=optional(gt(0)))
    #: The largest file that `send_attachment` takes.
    max_attachment_bytes: int | None = attrs.field(default=None, validator=optional(gt(0)))
    #: Seconds between two calls of `send_typing` in one turn, and between two of `edit_message` in one chat.
    typing_interval: float = 4.0
    edit_interval: float = 1.5
    #: Only whoever runs the router can write to it, as at a terminal. It has no strangers to keep out.
    is_local: bool = False
    #: False where even a notice to a stranger does harm, as a mail to a forged address does.
    answers_strangers: bool = True
    #: A message of at least this length, in `length_unit`, may be a piece of a paste that the client cut, and
    #: waits for the next. 0: clients do not cut. None: the last tenth up to `max_message_length`.
    paste_cut_length: int | None = attrs.field(default=None, validator=optional(ge(0)))
    #: The most text that goes with buttons, where that is less than `max_message_length`.
    max_length_with_choices: int | None = attrs.field(default=None, validator=optional(gt(0)))
    #: Clients take a message that starts with `/` for a command of their own. `!new` then works too.
    reserves_slash: bool = False


@attrs.frozen
class LayerManifest(Manifest):
    """Describes a security layer. Its hooks say which stages it can serve."""

    #: Seconds for one verdict, unless the operator sets `timeout`.
    timeout: float = attrs.field(default=10.0, validator=gt(0))


@attrs.frozen
class AgentManifest(Manifest):
    """Describes an agent."""

    #: The operator's setting of the same name wins over this.
    when_busy: WhenBusy = attrs.field(default="queue", validator=in_(get_args(WhenBusy)))


@attrs.frozen
class ObserverManifest(Manifest):
    """Describes an observer."""


@attrs.frozen
class StoreManifest(Manifest):
    """Describes a store. Its `api_version` is 2."""


@attrs.frozen
class ReplyLimits:
    """A running channel's own figures for one reply. Each wins over the manifest's, unless it is None."""

    max_message_length: int | None = attrs.field(default=None, validator=optional(gt(0)))
    max_pieces: int | None = attrs.field(default=None, validator=optional(gt(0)))
    max_attachment_bytes: int | None = attrs.field(default=None, validator=optional(gt(0)))
    #: The only kinds of file that this chat takes, such as `image/png` or `image/*`. Empty: it takes none.
    media_types: Sequence[str] | None = attrs.field(
        default=None, validator=optional(instance_of((tuple, list)))
    )
