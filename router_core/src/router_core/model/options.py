"""The router's own settings. docs/configuration.md describes each."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias, get_args

import attrs
from attrs.validators import deep_iterable, ge, gt, in_, instance_of, le, matches_re, optional

from channel_sdk import WhenBusy
from channel_sdk.hosting import nearest_name
from channel_sdk.tags import DEFAULT_TAGS
from channel_sdk.validators import ids

Mode: TypeAlias = Literal["all", "dm_only", "mention", "keyword"]
#: A longer wait is more likely to be meant in milliseconds.
MAX_QUIET_SECONDS = 300
#: The keys of `Options` that one chat cannot override.
CHANNEL_WIDE = ("max_waiting_per_channel", "drain_seconds")


def _positive(default: float | None) -> Any:
    return attrs.field(default=default, validator=optional(gt(0)))


def _texts(values: Iterable[str]) -> tuple[str, ...]:
    # `"u1" in '["u12"]'` is true: text must never stand in for a list.
    if isinstance(values, str):
        raise TypeError("allow_from, allow_chats and keywords take a list of texts, not one text")
    return tuple(values)


def _filled(_: object, field: "attrs.Attribute[Any]", values: Sequence[str]) -> None:
    for text in values:
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"{field.name} takes only text that is not empty")


@attrs.frozen(kw_only=True)
class TriggerConfig:
    """When a channel's messages reach the agent."""

    mode: Mode = attrs.field(default="all")
    allow_from: tuple[str, ...] = attrs.field(default=(), converter=_texts, validator=ids)
    allow_chats: tuple[str, ...] = attrs.field(default=(), converter=_texts, validator=ids)
    ignore_bot: bool = attrs.field(default=True, validator=attrs.validators.instance_of(bool))
    mention_name: str = attrs.field(default="Clawia")
    keywords: tuple[str, ...] = attrs.field(default=(), converter=_texts, validator=_filled)

    @mode.validator
    def _check_mode(self, _: object, mode: str) -> None:
        if mode not in get_args(Mode):
            raise ValueError(f"{mode!r} is not a mode{nearest_name(mode, get_args(Mode))}")
        if mode == "keyword" and not self.keywords:
            raise ValueError("mode 'keyword' needs at least one entry in keywords")

    @mention_name.validator
    def _check_name(self, field: "attrs.Attribute[Any]", name: str) -> None:
        _filled(self, field, [name.removeprefix("@") if isinstance(name, str) else name])

    @property
    def is_open(self) -> bool:
        return not self.allow_from or "*" in self.allow_from

    def allows(self, sender_id: str) -> bool:
        return self.is_open or sender_id in self.allow_from


@attrs.frozen(kw_only=True)
class ReplyConfig:
    """A channel's `reply` table."""

    max_message_length: int | None = _positive(None)
    max_pieces: int | None = _positive(None)
    stream: bool = True


@attrs.frozen(kw_only=True)
class Options:
    """The `[router]` table. A channel's or a chat's own `router` table overrides it by key."""

    #: None: `/`, and `!` too where the platform's clients keep `/` for themselves.
    command_prefix: str | None = attrs.field(default=None, validator=optional(matches_re(r"\S+")))
    internal_tags: tuple[str, ...] = attrs.field(
        default=DEFAULT_TAGS,
        # One text would pass for a list of one-letter tags, and then nothing would be hidden.
        validator=deep_iterable(matches_re(r"[A-Za-z][\w.:-]*"), instance_of((tuple, list))),
    )
    #: None: as the agent's manifest says.
    when_busy: WhenBusy | None = attrs.field(default=None, validator=optional(in_(get_args(WhenBusy))))
    quiet_seconds: float = attrs.field(default=0.0, validator=[ge(0), le(MAX_QUIET_SECONDS)])
    max_waiting_per_chat: int = _positive(1_000)
    max_waiting_per_channel: int = _positive(100_000)
    max_bot_turns: int = attrs.field(default=10, validator=ge(0))
    max_turns_per_day: int | None = _positive(None)
    max_tokens_per_day: int | None = _positive(None)
    max_download_bytes: int = _positive(20_000_000)
    layer_retry_seconds: float = _positive(300.0)
    send_retry_seconds: float = _positive(3_600.0)
    drain_seconds: float = attrs.field(default=10.0, validator=ge(0))
    record_text: bool = False


@attrs.frozen(kw_only=True)
class LayerOptions:
    """The router's keys of a `[layers.NAME]` table."""

    enforce: bool = True
    timeout: float = _positive(10.0)


@attrs.frozen(kw_only=True)
class AgentOptions:
    """The router's keys of an `[agents.NAME]` table."""

    timeout: float = _positive(300.0)
    max_concurrent: int = _positive(16)


@attrs.frozen(kw_only=True)
class ObserverOptions:
    """The router's keys of an `[observers.NAME]` table."""

    timeout: float = _positive(10.0)


@attrs.frozen(kw_only=True)
class WebhookListener:
    """The `[webhooks]` table."""

    host: str = "127.0.0.1"
    port: int = attrs.field(default=8080, validator=[gt(0), le(65_535)])


@attrs.frozen(kw_only=True)
class MonitoringListener:
    """The `[monitoring]` table."""

    host: str = "127.0.0.1"
    port: int = attrs.field(default=9464, validator=[gt(0), le(65_535)])
