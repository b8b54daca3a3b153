"""An installed channel with a secret. The fixture `pagers` shows each object that was started."""

import attrs

from channel_sdk import ChannelManifest, Secret, hookimpl
from router_core.testing import FakeChannel

started = []


@attrs.frozen
class Config:
    token: Secret | None = None


@hookimpl
def manifest():
    return ChannelManifest(api_version=1, config_type=Config)


@hookimpl
def create(config, host):
    return Pager(config, host)


class Pager(FakeChannel):
    def __init__(self, config, host):
        super().__init__()
        self.config, self.host = config, host

    @hookimpl
    async def start(self):
        started.append(self)
