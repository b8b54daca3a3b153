"""QQ bots, through the open platform's WebSocket or its webhook."""

__version__ = "0.2.0"

from channel_router_qqbot._channel import GatewayBot, QqBot, WebhookBot
from channel_router_qqbot._config import Config
from channel_router_qqbot._media import MAX_FILE_BYTES
from channel_router_qqbot._text import defuse
from channel_sdk import ChannelManifest, Host, hookimpl
from channel_sdk.rendering import PlainText

__all__ = ["Config", "create", "manifest"]


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        # QQ publishes neither a figure nor a unit. Its own Python SDK allows 4,000 characters.
        max_message_length=1500,
        length_unit="utf16",
        markup=PlainText(defuse=defuse),
        # The smallest budget, a DM's. The running channel knows what is left of each.
        max_pieces=4,
        max_attachment_bytes=MAX_FILE_BYTES,
        # Inside the 60 seconds for which the indicator is shown.
        typing_interval=50.0,
        # No length is known at which QQ's clients cut a paste.
        paste_cut_length=0,
    )


@hookimpl
def create(config: Config, host: Host) -> QqBot:
    # Two classes, since the router opens its listener for any channel that has `handle_webhook`.
    return WebhookBot(config, host) if config.transport == "webhook" else GatewayBot(config, host)
