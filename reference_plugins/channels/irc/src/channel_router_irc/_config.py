"""The channel's settings."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
from attrs.validators import ge, le, min_len, optional

from channel_router_irc._lines import NICK, ROOM
from channel_sdk import Secret
from channel_sdk.validators import ids, is_loopback

#: Lines in one reply. At the default pace, this many take about half a minute.
DEFAULT_MAX_LINES = 20


@attrs.frozen
class Config:
    #: The server's name or address, without a port.
    host: str = attrs.field(validator=min_len(1))
    #: The bot's nick. While it is taken the bot uses a variant.
    nick: str = attrs.field()
    #: The server's port, if it is not 6697, or 6667 without TLS.
    port: int | None = attrs.field(default=None, validator=optional([ge(1), le(65535)]))
    #: Encrypt, and verify the server's certificate.
    tls: bool = True
    #: Lets a password go to another machine without tls, on a network that you trust.
    allow_unencrypted: bool = False
    #: A PEM file of the certificates to trust in place of the system's, for a private network.
    ca_file: Path | None = attrs.field(default=None)
    #: The rooms to join, such as ["#ops"]. With none, the bot has only DMs.
    rooms: tuple[str, ...] = attrs.field(default=(), validator=ids, metadata={"needed": True})
    #: Keys of rooms, as in { "#ops" = "${OPS_KEY}" }.
    room_keys: Mapping[str, Secret] = attrs.field(factory=dict)
    #: The account to log in to, if it is not the nick.
    account: str | None = attrs.field(default=None)
    #: The account's password, for SASL PLAIN. With it, the bot joins nothing unless it is logged in.
    password: Secret | None = attrs.field(default=None)
    #: The password of the server or bouncer itself.
    server_password: Secret | None = attrs.field(default=None)
    #: Lines that may be sent at once.
    burst: int = attrs.field(default=4, validator=ge(1))
    #: Average seconds between lines. 0 turns rate limiting off.
    line_interval: float = attrs.field(default=2.0, validator=ge(0))
    #: The most lines in one reply. A longer one ends with a note that it was cut.
    max_lines: int = attrs.field(default=DEFAULT_MAX_LINES, validator=ge(1))

    @host.validator
    def _check_host(self, _: object, host: str) -> None:
        if "/" in host or host.count(":") == 1:  # an IPv6 address has more
            raise ValueError("host is the server's name alone, such as irc.example.org: `port` is set apart")

    @nick.validator
    def _check_nick(self, _: object, nick: str) -> None:
        if not NICK.fullmatch(nick):
            raise ValueError(f"{nick!r} cannot be a nick: start with a letter, and use no space or symbol")

    @ca_file.validator
    def _check_ca_file(self, _: object, ca_file: Path | None) -> None:
        if ca_file and not self.tls:
            raise ValueError("ca_file needs tls = true")

    @rooms.validator
    def _check_rooms(self, _: object, rooms: tuple[str, ...]) -> None:
        for room in rooms:
            if not ROOM.fullmatch(room):
                raise ValueError(f'{room!r} cannot be a room: write it like "#ops", with no space or comma')

    @room_keys.validator
    def _check_room_keys(self, _: object, keys: Mapping[str, Secret]) -> None:
        for room, key in keys.items():
            if room not in self.rooms:
                raise ValueError(f"{room!r} has a key, but is not in rooms")
            if not re.fullmatch(r"[^\s,\0]+", key.reveal()):
                raise ValueError(f"the key of {room!r} is empty, or has a space or a comma")

    @account.validator
    def _check_account(self, _: object, account: str | None) -> None:
        if account and not self.password:
            raise ValueError("account needs a password")

    @password.validator
    @server_password.validator
    def _check_password(self, field: "attrs.Attribute[Any]", password: Secret | None) -> None:
        if password is None:
            return
        if not re.fullmatch(r"[^\r\n\0]+", password.reveal()):
            raise ValueError(f"{field.name} is empty, or has a line break")
        if not (self.tls or self.allow_unencrypted or is_loopback(self.host)):
            raise ValueError(
                f"{field.name} would cross the network unencrypted: set tls = true, "
                "or on a network that you trust allow_unencrypted = true"
            )
