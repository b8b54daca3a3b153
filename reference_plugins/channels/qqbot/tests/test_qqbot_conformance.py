"""The kit, over each transport, and over the API of guilds."""

from qqbot_driver import GuildDriver, QqWebhookDriver, open_driver

from channel_sdk.testing import ChannelConformance


class TestOverWebSocket(ChannelConformance):
    plugin = "qqbot"
    open_driver = staticmethod(open_driver)


class TestInGuilds(ChannelConformance):
    plugin = "qqbot"

    def open_driver(self):
        return open_driver(GuildDriver)


class TestByWebhook(ChannelConformance):
    plugin = "qqbot"

    def open_driver(self):
        return open_driver(QqWebhookDriver)
