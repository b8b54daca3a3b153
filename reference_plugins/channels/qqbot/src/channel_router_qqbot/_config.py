"""The channel's settings."""

import re
from typing import Literal, TypeAlias

import attrs

from channel_sdk import Secret

Intent: TypeAlias = Literal["dms_and_groups", "guild_mentions", "guild_dms", "guild_messages"]


def _is_address(_: object, field: "attrs.Attribute[str]", url: str) -> None:
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
        raise ValueError(f"{field.name} must be an http(s) address, such as {field.default}")


@attrs.frozen
class Config:
    app_id: str = attrs.field()
    app_secret: Secret = attrs.field()
    transport: Literal["websocket", "webhook"] = "websocket"
    intents: tuple[Intent, ...] = attrs.field(default=("dms_and_groups", "guild_mentions", "guild_dms"))
    active_messages: bool = True
    typing: bool = False
    api_url: str = attrs.field(default="https://api.sgroup.qq.com", validator=_is_address)
    token_url: str = attrs.field(default="https://bots.qq.com/app/getAppAccessToken", validator=_is_address)
    file_domains: tuple[str, ...] = attrs.field(
        default=(
            "qq.com",
            "qq.com.cn",
            "qpic.cn",
            "ugcimg.cn",
            "myqcloud.com",
            "tencentcos.cn",
            "tencentcos.com",
        )
    )

    @app_id.validator
    def _check_app_id(self, _: object, app_id: str) -> None:
        if not re.fullmatch(r"[0-9]+", app_id):
            raise ValueError('app_id must be the digits of the bot\'s AppID, such as "102000001"')

    @app_secret.validator
    def _check_app_secret(self, _: object, secret: Secret) -> None:
        if not re.fullmatch(r"[!-~]+", secret.reveal()):
            raise ValueError("app_secret must be the AppSecret as the open platform shows it, with no spaces")

    @intents.validator
    def _check_intents(self, _: object, intents: tuple[Intent, ...]) -> None:
        if not intents:
            raise ValueError('intents must name at least one kind of event, such as "dms_and_groups"')

    @file_domains.validator
    def _check_file_domains(self, _: object, domains: tuple[str, ...]) -> None:
        if not all(re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)*", domain) for domain in domains):
            raise ValueError('file_domains must be bare domains in lower case, such as "qq.com"')
