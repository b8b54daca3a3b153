"""The router's own settings. docs/configuration.md describes each."""

from typing import Any

import attrs
from attrs.validators import deep_iterable, ge, gt, instance_of, le, matches_re, optional

from channel_sdk.tags import DEFAULT_TAGS


def _positive(default: float | None) -> Any:
    return attrs.field(default=default, validator=optional(gt(0)))


@attrs.frozen(kw_only=True)
class ReplyConfig:
    """A channel's `reply` table."""

    max_message_length: int | None = _positive(None)
    max_pieces: int | None = _positive(None)
    stream: bool = True


@attrs.frozen(kw_only=True)
class Options:
    """The `[router]` table. A channel's own `router` table overrides it by key."""

    command_prefix: str = attrs.field(default="/", validator=matches_re(r"\S+"))
    internal_tags: tuple[str, ...] = attrs.field(
        default=DEFAULT_TAGS,
        # One text would pass for a list of one-letter tags, and then nothing would be hidden.
        validator=deep_iterable(matches_re(r"[A-Za-z][\w.:-]*"), instance_of((tuple, list))),
    )
    max_waiting_per_chat: int = _positive(1_000)
    max_waiting_per_channel: int = _positive(100_000)
    max_bot_turns: int = attrs.field(default=10, validator=ge(0))
    max_turns_per_day: int | None = _positive(None)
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
class WebhookListener:
    """The `[webhooks]` table."""

    host: str = "127.0.0.1"
    port: int = attrs.field(default=8080, validator=[gt(0), le(65_535)])


@attrs.frozen(kw_only=True)
class MonitoringListener:
    """The `[monitoring]` table."""

    host: str = "127.0.0.1"
    port: int = attrs.field(default=9464, validator=[gt(0), le(65_535)])
