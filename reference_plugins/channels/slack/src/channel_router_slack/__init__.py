"""Slack, through Socket Mode and the Web API."""

__version__ = "0.2.0"

from channel_router_slack._config import Config
from channel_sdk import ChannelManifest, Host, hookimpl
from channel_sdk.rendering import SlackMrkdwn

__all__ = ["Config", "create", "manifest"]


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        # A post may have 4,000 characters, but an edit is reported to fail past 4,000 bytes.
        max_message_length=4_000,
        length_unit="utf8",
        markup=SlackMrkdwn(),
        # Slack takes 1 GB, but an upload must end within a send's time-out.
        max_attachment_bytes=100 * 2**20,
        # All chats share 50 edits a minute.
        edit_interval=3,
        # Slack is reported to split a long post at about 4,000 characters.
        paste_cut_length=3_500,
        # With buttons, the text is a section block.
        max_length_with_choices=3_000,
        reserves_slash=True,
    )


@hookimpl
def create(config: Config, host: Host) -> object:
    from channel_router_slack._channel import Slack  # slack-sdk and aiohttp are slow to import.

    return Slack(config, host)
