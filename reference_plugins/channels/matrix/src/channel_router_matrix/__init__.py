"""Matrix, encrypted rooms included."""

__version__ = "0.2.0"

from channel_router_matrix._config import Config
from channel_sdk import ChannelManifest, Host, hookimpl
from channel_sdk.rendering import MatrixHtml

#: UTF-8 bytes. An event holds 65,536 bytes in all. The text is in it twice (plain and HTML), JSON escapes
#: make each copy up to three times as long, and encryption adds a third.
MAX_MESSAGE_BYTES = 7_000
#: Synapse's default `max_upload_size`. A homeserver that takes less refuses the file itself.
MAX_ATTACHMENT_BYTES = 50 * 1024 * 1024


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        max_message_length=MAX_MESSAGE_BYTES,
        length_unit="utf8",
        markup=MatrixHtml(),
        max_attachment_bytes=MAX_ATTACHMENT_BYTES,
        paste_cut_length=0,  # Text that is too long is refused, not cut.
        edit_interval=5.0,  # An edit is an event, and by default Synapse takes one in five seconds.
        reserves_slash=True,
    )


@hookimpl
def create(config: Config, host: Host) -> object:
    from channel_router_matrix._channel import MatrixChannel  # nio is slow to import.

    return MatrixChannel(config, host)
