"""Manifests and limits."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

import attrs
from attrs.validators import ge, gt, in_, instance_of, optional

from channel_sdk._markup import LengthUnit, Markup

#: What becomes of a sender's requests while the agent is busy: one next turn, or a turn each.
WhenBusy: TypeAlias = Literal["collect", "queue"]


@attrs.frozen
class Manifest:
    #: The contract's version: 1, or 2 for stores.
    api_version: int
    #: The settings class. With none, `config` is None and any setting is an error.
    config_type: type | None = None


@attrs.frozen
class ChannelManifest(Manifest):
    """What a channel's `manifest` returns."""

    #: The most that one send takes, after rendering.
    max_message_length: int | None = attrs.field(default=None, validator=optional(gt(0)))
    #: `codepoints` (the default), `utf16` or `utf8`.
    length_unit: LengthUnit = attrs.field(default="codepoints", validator=in_(get_args(LengthUnit)))
    #: The platform's dialect (docs/rendering.md). With none, the agent's text is only split.
    markup: Markup | None = None
    #: The most sends for one reply. A longer reply goes as a file, or ends with a note that it was cut.
    max_pieces: int | None = attrs.field(default=None, validator=optional(gt(0)))
    #: The largest file that `send_attachment` takes.
    max_attachment_bytes: int | None = attrs.field(default=None, validator=optional(gt(0)))
    #: Seconds between calls of `send_typing` (4). Each turn counts separately.
    typing_interval: float = 4.0
    #: Seconds between a chat's edits (1.5).
    edit_interval: float = 1.5
    #: Only the operator can write to it, as at a terminal. Then no sender is a stranger.
    is_local: bool = False
    #: False if strangers must get no notice. A pairing code by mail may go to a forged address.
    answers_strangers: bool = True
    #: The length from which a message may be part of a split paste. It waits 2 s for the next part. 0 means
    #: that clients do not split. None means the last tenth up to `max_message_length`.
    paste_cut_length: int | None = attrs.field(default=None, validator=optional(ge(0)))
    #: A lower limit for text with buttons.
    max_length_with_choices: int | None = attrs.field(default=None, validator=optional(gt(0)))
    #: Clients intercept `/`, so `!new` works too.
    reserves_slash: bool = False


@attrs.frozen
class LayerManifest(Manifest):
    """Describes a security layer. Its hooks say which stages it can serve."""

    #: Seconds for one verdict, unless the operator sets `timeout`.
    timeout: float = attrs.field(default=10.0, validator=gt(0))


@attrs.frozen
class AgentManifest(Manifest):
    """Describes an agent."""

    #: The default for the operator's setting of this name (docs/conversations.md#bursts).
    when_busy: WhenBusy = attrs.field(default="queue", validator=in_(get_args(WhenBusy)))


@attrs.frozen
class ObserverManifest(Manifest):
    """Describes an observer."""


@attrs.frozen
class StoreManifest(Manifest):
    """Describes a store. Its `api_version` is 2."""


@attrs.frozen
class ReplyLimits:
    """A running channel's own limits for one reply. Each wins over the manifest's, unless it is None.

    `max_message_length`, `max_pieces` and `max_attachment_bytes` are as in `ChannelManifest`.
    """

    max_message_length: int | None = attrs.field(default=None, validator=optional(gt(0)))
    max_pieces: int | None = attrs.field(default=None, validator=optional(gt(0)))
    max_attachment_bytes: int | None = attrs.field(default=None, validator=optional(gt(0)))
    #: The only kinds of file that this chat takes, such as `image/png` or `image/*`. Empty: it takes none.
    media_types: Sequence[str] | None = attrs.field(
        default=None, validator=optional(instance_of((tuple, list)))
    )
