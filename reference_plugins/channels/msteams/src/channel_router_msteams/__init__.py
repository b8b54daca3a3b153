"""Microsoft Teams, through the Bot Connector's webhook and REST API."""

__version__ = "0.2.0"

from channel_router_msteams._channel import Teams
from channel_router_msteams._config import Config
from channel_router_msteams._offers import MAX_FILE_BYTES
from channel_sdk import ChannelManifest, Host, hookimpl
from channel_sdk.rendering import TeamsMarkdown

__all__ = ["Config", "create", "manifest"]


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        # 56 KB, of the 80 KB that Microsoft advises for a whole message as UTF-16.
        max_message_length=28_000,
        length_unit="utf16",
        markup=TeamsMarkdown(),
        max_attachment_bytes=MAX_FILE_BYTES,
        # A conversation takes 1,800 sends an hour.
        edit_interval=2.0,
        # The apps refuse a text that is too long.
        paste_cut_length=0,
    )


@hookimpl
def create(config: Config, host: Host) -> Teams:
    return Teams(config, host)
