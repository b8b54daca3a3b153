"""Checks of a channel's set-up."""

from collections.abc import Sequence, Set

import attrs


@attrs.frozen
class ChannelPolicy:
    """Who may reach one configured channel, by its `allow_from` and `allow_chats`."""

    #: The name of the channel's table.
    id: str
    #: The name of its plugin.
    type: str
    allow_from: Sequence[str] = ()
    allow_chats: Sequence[str] = ()
    #: Neither an allow-list nor a layer keeps strangers out. Layers, which are audited first, see only the
    #: allow-list's part in this.
    is_open: bool = True
    #: The ids of all the router's channels, so that a setting which names no channel can be noticed.
    channel_ids: Set[str] = frozenset()
    #: As in the channel's manifest.
    is_local: bool = False
    #: As in the channel's manifest.
    answers_strangers: bool = True
    #: The one chat that this is about, where a `[chats…]` table gives it rules of its own.
    chat_id: str | None = None


@attrs.frozen
class Audit:
    """A plugin's view of one channel's set-up. Its `errors` stop start-up, and its `warnings` are shown."""

    errors: Sequence[str] = ()
    warnings: Sequence[str] = ()
    #: A layer sets this if it keeps strangers out by itself, as `roles` does.
    keeps_strangers_out: bool = False
