"""The channel's settings."""

import re
from collections.abc import Callable

import attrs
from attrs.validators import deep_iterable, optional

from channel_sdk import Secret

#: A socket takes 300 subscriptions: three for each chat, and one for whispers.
MAX_CHANNELS = 99


def _is(pattern: str, wanted: str) -> Callable[[object, "attrs.Attribute[str]", str], None]:
    def validate(_: object, field: "attrs.Attribute[str]", value: str) -> None:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"{field.name} must be {wanted}")

    return validate


def _is_one_word(_: object, field: "attrs.Attribute[Secret]", secret: Secret) -> None:
    if not re.fullmatch(r"[!-~]+", secret.reveal()):
        raise ValueError(f"{field.name} must be as Twitch gives it, with no spaces")


_are_logins = deep_iterable(_is(r"\w{1,25}", "a list of login names, each as it stands after twitch.tv/"))
_is_address = _is(r"https?://[^\s/?#@]+(/[^\s?#]*)?", "an http(s) address")


@attrs.frozen
class Config:
    client_id: str = attrs.field(validator=_is(r"\w+", "the application's Client ID"))
    refresh_token: Secret = attrs.field(validator=_is_one_word)
    client_secret: Secret | None = attrs.field(default=None, validator=optional(_is_one_word))
    channels: tuple[str, ...] = attrs.field(default=(), validator=_are_logins)
    whispers: bool = True
    bots: tuple[str, ...] = attrs.field(
        default=("fossabot", "moobot", "nightbot", "streamelements", "streamlabs"), validator=_are_logins
    )
    api_url: str = attrs.field(default="https://api.twitch.tv/helix", validator=_is_address)
    auth_url: str = attrs.field(default="https://id.twitch.tv/oauth2", validator=_is_address)
    eventsub_url: str = attrs.field(
        default="wss://eventsub.wss.twitch.tv/ws", validator=_is(r"wss?://[^\s#@]+", "a ws(s) address")
    )

    def __attrs_post_init__(self) -> None:
        if len(self.channels) > MAX_CHANNELS:
            raise ValueError(f"channels must be at most {MAX_CHANNELS}: use another account for the rest")
        if not self.channels and not self.whispers:
            raise ValueError("channels must be given, since whispers are off")
