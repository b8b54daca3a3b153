"""A channel from outside the project, with every kind of setting. It only takes webhooks."""

import dataclasses
import enum
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import attrs

from channel_sdk import ChannelManifest, Secret, WebhookResponse, hookimpl

AWKWARD = 'a"\n[security]\\ \x00\x1b]0;x\x07\x7f\x9b\u202e\U000e0001 é ${HOME} $${HOME}'


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclasses.dataclass
class Retry:
    #: Tries after the first.
    count: int = 3
    waits: list[float] = dataclasses.field(default_factory=lambda: [0.5, 1e30])


@attrs.frozen
class Proxy:
    #: The proxy's address.
    url: str
    password: Secret | None = None
    next: "Proxy | None" = None


@attrs.frozen
class Base:
    #: The server,
    #: in two lines.
    # A note for developers.
    host: str


@attrs.frozen(kw_only=True)
class Config(Base):
    token: Secret = attrs.field(metadata={"variable": "not a name"})
    port: int
    folder: Path
    proxy: Proxy
    limits: Retry
    rooms: tuple[str, ...] = attrs.field(default=(), metadata={"needed": True})
    key: Secret | None = attrs.field(default=None, metadata={"variable": "LIVES_KEY"})
    pin: Secret = attrs.field(default=Secret("hunter2"))
    keys: Mapping[str, Secret] = attrs.Factory(lambda: {"a": Secret("hunter2")})
    hidden: str = attrs.field(default="hunter2", repr=False)
    greeting: str = AWKWARD
    labels: Mapping[str, str] = attrs.Factory(lambda: {AWKWARD: AWKWARD})
    half: str = "\ud800"
    mode: Literal["a", "b"] = "b"
    speed: Speed = Speed.SLOW
    tags: frozenset[str] = frozenset({"x", "y"})
    log: Path = Path("/var/log/lives")
    since: datetime = datetime(2020, 1, 2, tzinfo=UTC)
    retry: Retry = attrs.Factory(lambda: Retry(count=5))
    fallbacks: tuple[Proxy, ...] = ()
    nick: str = attrs.Factory(lambda self: self.host, takes_self=True)
    computed: int = attrs.field(default=1, init=False)


class Channel:
    @hookimpl
    async def send_message(self, chat_id, text):
        raise NotImplementedError

    @hookimpl
    async def handle_webhook(self, request, emit):
        return WebhookResponse(404)


@hookimpl
def manifest():
    return ChannelManifest(api_version=1, config_type=Config)


@hookimpl
def create():
    return Channel()
