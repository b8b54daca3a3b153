"""Token buckets for each sender, with ceilings for each group chat and channel, for each kind of message."""

__version__ = "0.2.0"

from collections import OrderedDict

import attrs
from attrs.validators import ge, gt

from channel_sdk import Allow, ChannelMessage, LayerManifest, Purpose, Stop, Verdict, hookimpl

#: Buckets that are remembered, at about 400 bytes each. The one unused for longest goes first.
MAX_BUCKETS = 50_000
#: A message at most this many seconds behind the latest is out of order. Further back, the clock has moved.
REORDER_SECONDS = 120.0
_FOR = {
    "talk": ", for background messages",
    "command": ", for commands",
    "stop": ", for stop",
    "answer": ", for answers",
}


@attrs.frozen
class Config:
    burst: int = attrs.field(default=15, validator=ge(1))
    per_minute: float = attrs.field(default=20, validator=gt(0))
    chat_burst: int = attrs.field(default=120, validator=ge(1))
    chat_per_minute: float = attrs.field(default=300, validator=gt(0))
    channel_burst: int = attrs.field(default=1000, validator=ge(1))
    channel_per_minute: float = attrs.field(default=3000, validator=gt(0))
    #: Multiplies each limit for background messages, which start no turn and may be a long paste.
    idle_factor: int = attrs.field(default=5, validator=ge(1))


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config) -> "RateLimiter":
    return RateLimiter(config)


@attrs.define
class Bucket:
    tokens: float
    latest: float
    previous: float

    def refill(self, now: float, burst: int, per_minute: float) -> None:
        # Counting from the latest time means that messages out of order earn nothing twice. Far behind it,
        # count from the previous message, or one timestamp from the future would end all refills.
        since = self.latest if now >= self.latest - REORDER_SECONDS else self.previous
        if now > since:
            self.tokens = min(burst, self.tokens + (now - since) * per_minute / 60)
        self.latest, self.previous = max(self.latest, now), now


@attrs.define
class RateLimiter:
    _config: Config
    _buckets: OrderedDict[tuple[str, ...], Bucket] = attrs.field(factory=OrderedDict, init=False, repr=False)

    @hookimpl
    async def check_rate(self, message: ChannelMessage, purpose: Purpose = "request") -> Verdict:
        config, now = self._config, message.time.timestamp()
        limits = [("sender", message.sender_id, config.burst, config.per_minute)]
        if purpose != "answer":  # or others could keep an approver from answering
            if message.is_group:
                limits.append(("chat", message.chat_id, config.chat_burst, config.chat_per_minute))
            limits.append(("channel", "", config.channel_burst, config.channel_per_minute))
        if purpose == "talk":
            factor = config.idle_factor
            limits = [(scope, name, burst * factor, rate * factor) for scope, name, burst, rate in limits]

        # A refused message spends nothing and adds no bucket, so it can neither drain nor evict another's.
        paying: dict[tuple[str, ...], Bucket] = {}
        for scope, name, burst, per_minute in limits:
            key: tuple[str, ...] = (message.channel_id, purpose, scope, name)
            if bucket := self._buckets.get(key):
                self._buckets.move_to_end(key)
                bucket.refill(now, burst, per_minute)
                if bucket.tokens < 1:
                    limit = f"{burst} at once and {per_minute:g} a minute"
                    return Stop(f"over the {scope}'s limit of {limit}{_FOR.get(purpose, '')}")
            paying[key] = bucket or Bucket(burst, now, now)

        for key, bucket in paying.items():
            bucket.tokens -= 1
            self._buckets[key] = bucket
        while len(self._buckets) > MAX_BUCKETS:
            self._buckets.popitem(last=False)
        return Allow()
