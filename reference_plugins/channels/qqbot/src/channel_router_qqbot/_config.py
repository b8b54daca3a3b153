"""The channel's settings."""

from typing import Literal, TypeAlias

import attrs
from attrs.validators import deep_iterable

from channel_sdk import Secret
from channel_sdk.validators import matches, one_word, secure_url

Intent: TypeAlias = Literal["dms_and_groups", "guild_mentions", "guild_dms", "guild_messages"]


_FILE_DOMAINS = (
    "qq.com",
    "qq.com.cn",
    "qpic.cn",
    "ugcimg.cn",
    "myqcloud.com",
    "tencentcos.cn",
    "tencentcos.com",
)


@attrs.frozen
class Config:
    #: The AppID, in quotes.
    app_id: str = attrs.field(validator=matches("[0-9]+", 'the digits of the AppID, such as "102000001"'))
    #: The AppSecret, which gets the access tokens and checks the signature of every webhook.
    app_secret: Secret = attrs.field(validator=one_word, metadata={"variable": "QQ_APP_SECRET"})
    #: How messages arrive.
    transport: Literal["websocket", "webhook"] = "websocket"
    #: What the WebSocket asks for. A private bot may add "guild_messages", to get every message of a guild.
    intents: tuple[Intent, ...] = attrs.field(default=("dms_and_groups", "guild_mentions", "guild_dms"))
    #: Try as an active message what cannot go as a reply. With false such a send fails.
    active_messages: bool = True
    #: Show "typing" in DMs. QQ may count each indicator as a reply.
    typing: bool = False
    #: The API's server. It and the gateway that it names get the token.
    api_url: str = attrs.field(default="https://api.sgroup.qq.com", validator=secure_url())
    #: Where access tokens come from. It gets the secret.
    token_url: str = attrs.field(default="https://bots.qq.com/app/getAppAccessToken", validator=secure_url())
    #: Besides the API's server, the only origins that files are fetched from and uploaded to.
    file_hosts: tuple[str, ...] = attrs.field(
        default=tuple(f"https://*.{domain}" for domain in _FILE_DOMAINS),
        validator=deep_iterable(secure_url()),
    )

    @intents.validator
    def _check_intents(self, _: object, intents: tuple[Intent, ...]) -> None:
        if not intents:
            raise ValueError('intents must name at least one kind of event, such as "dms_and_groups"')
