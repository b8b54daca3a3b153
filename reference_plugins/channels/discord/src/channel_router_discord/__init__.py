"""Discord, through discord.py."""

__version__ = "0.2.0"

from channel_router_discord._config import Config
from channel_sdk import ChannelManifest, Host, hookimpl
from channel_sdk.rendering import DiscordMarkdown

__all__ = ["Config", "create", "manifest"]


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        max_message_length=2_000,
        markup=DiscordMarkdown(),
        # What a server without boosts takes.
        max_attachment_bytes=10 * 2**20,
        # The indicator shows for ten seconds.
        typing_interval=8,
        # Clients refuse a long text, or make a file of it.
        paste_cut_length=0,
    )


@hookimpl
def create(config: Config, host: Host) -> object:
    from channel_router_discord._channel import Discord  # discord.py is slow to import.

    return Discord(config, host)
