"""IRC, with TLS, SASL and IRCv3 tags."""

__version__ = "0.2.0"

from channel_router_irc._channel import IrcChannel
from channel_router_irc._config import DEFAULT_MAX_LINES, Config
from channel_sdk import Audit, ChannelManifest, ChannelPolicy, Host, hookimpl
from channel_sdk.rendering import PlainText


@hookimpl
def manifest() -> ChannelManifest:
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        # What is left of a line's 512 bytes beside a long mask and room name. `reply_limits` knows better.
        max_message_length=350,
        length_unit="utf8",
        markup=PlainText(lines="separate"),
        max_pieces=DEFAULT_MAX_LINES,
        # The most careful clients cut at about 350 bytes, and go back from there to a space.
        paste_cut_length=320,
        reserves_slash=True,
    )


@hookimpl
def create(config: Config, host: Host) -> IrcChannel:
    return IrcChannel(config, host)


@hookimpl
def audit_setup(channel: ChannelPolicy) -> Audit:
    warnings = []
    for entry in channel.allow_from:
        kind, _, name = entry.partition(":")
        if entry == "*":
            continue
        if kind not in ("account", "nick") or not name:
            warnings.append(f'allow_from has "{entry}", which matches nobody: write "account:NAME"')
        elif entry.encode() != entry.encode().lower():
            warnings.append(f'allow_from has "{entry}", which matches nobody: ids are in lower case')
        elif kind == "nick":
            warnings.append(f'allow_from has "{entry}", but anyone can take a free nick: use "account:NAME"')
    return Audit(warnings=warnings)
