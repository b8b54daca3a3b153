"""The four kinds of chat. QQ's ids do not reveal theirs, so a chat id starts with it."""

import re

import attrs

from channel_sdk import PermanentError

_PATHS = {"dm": "/v2/users", "group": "/v2/groups", "guild": "/channels", "guild-dm": "/dms"}


@attrs.frozen
class Chat:
    kind: str = attrs.field(validator=attrs.validators.in_(_PATHS))
    #: It becomes part of a path.
    target: str = attrs.field(validator=attrs.validators.matches_re(r"[\w-]{1,128}", re.ASCII))

    @classmethod
    def parse(cls, chat_id: str) -> "Chat":
        kind, _, target = chat_id.partition(":")
        try:
            return cls(kind, target)
        except ValueError:
            raise PermanentError(
                "a QQ chat id is dm:, group:, guild: or guild-dm:, and then QQ's id"
            ) from None

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.target}"

    @property
    def path(self) -> str:
        return f"{_PATHS[self.kind]}/{self.target}"

    @property
    def is_group(self) -> bool:
        return self.kind in ("group", "guild")

    @property
    def is_in_guild(self) -> bool:
        """Guilds have an older API, with entities in its text, no `msg_seq` and no uploads."""
        return self.kind in ("guild", "guild-dm")
