"""Twitch chat and whispers, through EventSub's WebSocket and the Helix API."""

__version__ = "0.2.0"

from channel_router_twitch._channel import Twitch
from channel_router_twitch._config import Config
from channel_router_twitch._sender import CHAT_MESSAGES, MAX_LENGTH, defuse
from channel_sdk import ChannelManifest, Host, hookimpl
from channel_sdk.rendering import PlainText

__all__ = ["Config", "create", "manifest"]


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        max_message_length=MAX_LENGTH,
        length_unit="codepoints",
        # All that an account may send in 30 s. More would flood the chat, and hold up every other one.
        max_pieces=CHAT_MESSAGES,
        paste_cut_length=0,  # Clients refuse longer text.
        reserves_slash=True,
        markup=PlainText(lines="join", defuse=defuse),
    )


@hookimpl
def create(config: Config, host: Host) -> Twitch:
    return Twitch(config, host)
