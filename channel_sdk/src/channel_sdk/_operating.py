"""Plain data with which a plugin adds verbs, chat commands and checks of the configuration."""

from collections.abc import Sequence, Set

import attrs

from channel_sdk._verdicts import Role


@attrs.frozen
class ChatCommand:
    """`/name`, listed by `/help` to senders of at least `role`. `usage` shows its arguments."""

    name: str
    summary: str
    usage: str = ""
    role: Role = Role.USER


@attrs.frozen
class Action:
    """`channel-router VERB CONFIG name PARAMETER...`, with every parameter required.

    The command checks that a parameter named `channel` is the id of a configured channel.
    """

    name: str
    summary: str
    parameters: Sequence[str] = ()


@attrs.frozen
class Verb:
    """A verb of the command. Its first action is the default."""

    name: str
    summary: str
    actions: Sequence[Action]


@attrs.frozen
class ChannelPolicy:
    """Who may reach one configured channel."""

    id: str
    type: str
    allow_from: Sequence[str] = ()
    allow_chats: Sequence[str] = ()
    #: Neither an allow-list nor a layer keeps strangers out. Layers, which are audited first, see only the
    #: allow-list's part in this.
    is_open: bool = True
    #: The ids of all the router's channels, so that a setting which names no channel can be noticed.
    channel_ids: Set[str] = frozenset()
    #: Both as in the channel's manifest.
    is_local: bool = False
    answers_strangers: bool = True
    #: The one chat that this is about, where a `[chats…]` table gives it rules of its own.
    chat_id: str | None = None


@attrs.frozen
class Audit:
    """A plugin's view of one channel's set-up. An error stops start-up; a warning is shown."""

    errors: Sequence[str] = ()
    warnings: Sequence[str] = ()
    #: A layer sets this if it keeps strangers out by itself, as pairing does.
    keeps_strangers_out: bool = False
