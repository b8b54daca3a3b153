"""LINE, through the Messaging API's webhook."""

__version__ = "0.2.0"

from channel_router_line._channel import Line
from channel_router_line._config import Config
from channel_sdk import ChannelManifest, Host, hookimpl
from channel_sdk.rendering import PlainText

__all__ = ["Config", "create", "manifest"]


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        max_message_length=5000,
        length_unit="utf16",
        markup=PlainText(),
        # A reply token works once, and one request holds five messages.
        max_pieces=5,
        # Inside the 20 seconds for which the animation is shown.
        typing_interval=15.0,
        # The apps do not cut a long text into several messages.
        paste_cut_length=0,
    )


@hookimpl
def create(config: Config, host: Host) -> Line:
    return Line(config, host)
