"""WhatsApp, through Meta's Cloud API."""

__version__ = "0.2.0"

from channel_router_whatsapp._channel import WhatsApp
from channel_router_whatsapp._config import Config
from channel_sdk import ChannelManifest, Host, hookimpl
from channel_sdk.rendering import WhatsAppMarkup

__all__ = ["Config", "create", "manifest"]


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        max_message_length=4096,
        # Meta names no unit. This one is safe under either reading.
        length_unit="utf16",
        markup=WhatsAppMarkup(),
        # A minute's allowance for one recipient.
        max_pieces=10,
        max_attachment_bytes=100_000_000,
        # Inside the 25 seconds for which the indicator is shown.
        typing_interval=20.0,
        # The apps do not cut a long text into several messages.
        paste_cut_length=0,
        max_length_with_choices=1024,
    )


@hookimpl
def create(config: Config, host: Host) -> WhatsApp:
    return WhatsApp(config, host)
