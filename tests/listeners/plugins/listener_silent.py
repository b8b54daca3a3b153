"""A fake channel that takes no webhooks, and on which nobody speaks."""

import anyio

from channel_sdk import ChannelManifest, hookimpl


@hookimpl
def manifest():
    return ChannelManifest(api_version=1)


@hookimpl
def create():
    return Silent()


class Silent:
    @hookimpl
    async def run(self):
        await anyio.sleep_forever()

    @hookimpl
    async def send_message(self):
        raise AssertionError("there is nothing to answer")
