"""The layer's settings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import attrs

from channel_sdk import Role
from channel_sdk.validators import ids

#: A channel's id and a sender's id.
Sender: TypeAlias = tuple[str, str]


@attrs.frozen
class Config:
    #: Sender ids, by channel id.
    admins: Mapping[str, Sequence[str]] = attrs.field(factory=dict, validator=ids)
    users: Mapping[str, Sequence[str]] = attrs.field(factory=dict, validator=ids)
    blocked: Mapping[str, Sequence[str]] = attrs.field(factory=dict, validator=ids)
    #: Unset: a stranger's DM gets a code. False: it gets none. True: everyone without a role is a stranger.
    pairing: bool | None = None

    def __attrs_post_init__(self) -> None:
        seen: dict[Sender, Role] = {}
        for (channel, sender_id), role in self.roles():
            if sender_id == "*":
                raise ValueError(f"'*' on {channel!r} would match nobody: list each sender's id")
            if (other := seen.setdefault((channel, sender_id), role)) != role:
                raise ValueError(f"{sender_id!r} on {channel!r} is both {other} and {role}: keep one")

    def roles(self) -> Iterator[tuple[Sender, Role]]:
        for role, table in ((Role.ADMIN, self.admins), (Role.USER, self.users), (Role.BLOCKED, self.blocked)):
            for channel, sender_ids in table.items():
                for sender_id in sender_ids:
                    yield (channel, sender_id), role
