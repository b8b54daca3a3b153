"""Email over IMAP and SMTP."""

__version__ = "0.2.0"

from channel_router_email._channel import EmailChannel
from channel_router_email._config import Config
from channel_sdk import ChannelManifest, Host, hookimpl
from channel_sdk.rendering import PlainText

#: Characters. Mail has no such limit: this is as much as anyone would read in a body.
MAX_MESSAGE_LENGTH = 100_000
#: Bytes. Base64 makes this just under 25 MB, a common limit for a whole mail.
MAX_ATTACHMENT_BYTES = 18_000_000


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        max_message_length=MAX_MESSAGE_LENGTH,
        markup=PlainText(),
        max_pieces=1,
        max_attachment_bytes=MAX_ATTACHMENT_BYTES,
        answers_strangers=False,
        paste_cut_length=0,
    )


@hookimpl
def create(config: Config, host: Host) -> EmailChannel:
    return EmailChannel(config, host)
