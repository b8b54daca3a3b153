"""A layer whose plain hook blocks whoever a message names after `ban`."""

from channel_sdk import Allow, LayerManifest, hookimpl


@hookimpl
def manifest():
    return LayerManifest(api_version=1)


@hookimpl
def create(host):
    class Bouncer:
        @hookimpl
        def review(self, message):
            if message.content.startswith("ban "):
                assert host.forget_sender(message.channel_id, message.content.removeprefix("ban "))
            return Allow()

    return Bouncer()
