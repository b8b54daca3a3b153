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
    app_id: str = attrs.field(validator=matches("[0-9]+", 'the digits of the AppID, such as "102000001"'))
    app_secret: Secret = attrs.field(validator=one_word)
    transport: Literal["websocket", "webhook"] = "websocket"
    intents: tuple[Intent, ...] = attrs.field(default=("dms_and_groups", "guild_mentions", "guild_dms"))
    active_messages: bool = True
    typing: bool = False
    api_url: str = attrs.field(default="https://api.sgroup.qq.com", validator=secure_url())
    token_url: str = attrs.field(default="https://bots.qq.com/app/getAppAccessToken", validator=secure_url())
    file_hosts: tuple[str, ...] = attrs.field(
        default=tuple(f"https://*.{domain}" for domain in _FILE_DOMAINS),
        validator=deep_iterable(secure_url()),
    )

    @intents.validator
    def _check_intents(self, _: object, intents: tuple[Intent, ...]) -> None:
        if not intents:
            raise ValueError('intents must name at least one kind of event, such as "dms_and_groups"')
