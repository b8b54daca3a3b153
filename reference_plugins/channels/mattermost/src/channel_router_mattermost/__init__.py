"""Mattermost, through its WebSocket and version 4 of its REST API."""

__version__ = "0.2.0"

from channel_router_mattermost._channel import Mattermost
from channel_router_mattermost._config import Config
from channel_sdk import ChannelManifest, Host, hookimpl
from channel_sdk.rendering import MattermostMarkdown

__all__ = ["Config", "create", "manifest"]


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        # Code points: the server's column has 65,535 bytes, and it reserves four for each.
        max_message_length=16_383,
        paste_cut_length=0,  # Clients refuse longer text.
        markup=MattermostMarkdown(),
        # The server's default. It answers 413 where an admin has set less.
        max_attachment_bytes=100 * 2**20,
        reserves_slash=True,
    )


@hookimpl
def create(config: Config, host: Host) -> Mattermost:
    return Mattermost(config, host)
