"""The channel's settings."""

import attrs
from attrs.validators import and_, deep_iterable

from channel_sdk import Secret
from channel_sdk.validators import ids, matches, one_word, secure_url

#: A socket takes 300 subscriptions: three for each chat, and one for whispers.
MAX_ROOMS = 99


_are_logins = and_(
    ids, deep_iterable(matches(r"\w{1,25}", "a list of login names, each as it stands after twitch.tv/"))
)


@attrs.frozen
class Config:
    #: The application's Client ID.
    client_id: str = attrs.field(validator=matches(r"\w+", "the application's Client ID"))
    #: A refresh token of the bot's account, from that application.
    refresh_token: Secret = attrs.field(validator=one_word)
    #: The application's secret. Leave it out only for a public application.
    client_secret: Secret | None = attrs.field(default=None, validator=one_word, metadata={"needed": True})
    #: Logins of the chats to join, such as ["your_channel"]. With none, the bot has only whispers.
    rooms: tuple[str, ...] = attrs.field(default=(), validator=_are_logins, metadata={"needed": True})
    #: Receive and send whispers, which needs the scope user:manage:whispers.
    whispers: bool = True
    #: Logins that count as bots, besides whoever has the Chat Bot badge.
    bots: tuple[str, ...] = attrs.field(
        default=("fossabot", "moobot", "nightbot", "streamelements", "streamlabs"), validator=_are_logins
    )
    #: The API's server. It gets the access token.
    api_url: str = attrs.field(default="https://api.twitch.tv/helix", validator=secure_url())
    #: The login server. It gets the secret and both tokens.
    login_url: str = attrs.field(default="https://id.twitch.tv/oauth2", validator=secure_url())
    #: The WebSocket that events come from. It gets no token.
    eventsub_url: str = attrs.field(default="wss://eventsub.wss.twitch.tv/ws", validator=secure_url("wss"))

    def __attrs_post_init__(self) -> None:
        if len(self.rooms) > MAX_ROOMS:
            raise ValueError(f"rooms must be at most {MAX_ROOMS}: use another account for the rest")
        if not self.rooms and not self.whispers:
            raise ValueError("rooms must be given, since whispers are off")
