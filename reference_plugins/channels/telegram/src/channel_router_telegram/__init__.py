"""Telegram, through the Bot API's long polling."""

__version__ = "0.2.0"

from channel_router_telegram._channel import Telegram
from channel_router_telegram._config import Config
from channel_sdk import ChannelManifest, Host, hookimpl
from channel_sdk.rendering import TelegramHtml

__all__ = ["Config", "create", "manifest"]


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        # Telegram counts code points once the tags are gone, although its entity offsets are UTF-16.
        max_message_length=4096,
        markup=TelegramHtml(),
        max_attachment_bytes=50_000_000,
        # Edits count towards a group's 20 messages a minute.
        edit_interval=3.0,
        # Telegram Desktop cuts at the best break past 2,048 UTF-16 units, and trims the piece.
        paste_cut_length=2_000,
    )


@hookimpl
def create(config: Config, host: Host) -> Telegram:
    return Telegram(config, host)
