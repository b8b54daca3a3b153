"""A rate limiter with a daily quota for all channels and nodes together, which share `host.storage`.

Each sender has a share, so that nobody can spend it all. A `Stop` in this stage is silent.

A request counts even if a later stage refuses it, and again if it is decided again after a crash. So the
quota can run out early, but is never exceeded.
"""

import attrs

from channel_sdk import Allow, ChannelMessage, Host, LayerManifest, Purpose, Stop, Verdict, hookimpl


@attrs.frozen
class Config:
    per_day: int = 1000
    per_sender: int = 50


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config, host: Host) -> object:
    return Quota(config, host)


@attrs.frozen
class Quota:
    config: Config
    host: Host

    @hookimpl
    async def check_rate(self, message: ChannelMessage, purpose: Purpose) -> Verdict:
        if purpose != "request":  # background messages, commands and answers cost nothing
            return Allow()
        day = self.host.now().date().isoformat()
        own = repr((day, message.channel_id, message.sender_id))
        for key, limit in ((own, self.config.per_sender), (day, self.config.per_day)):
            # With `get` and then `set`, two requests could read the same count. `update` is atomic.
            if await self.host.storage.update(key, lambda count: (count or 0) + 1, ttl=2 * 86_400) > limit:
                return Stop(f"the day's quota of {limit} is spent")
        return Allow()
