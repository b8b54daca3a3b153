"""A plugin's subcommands and chat commands."""

from collections.abc import Sequence

import attrs

from channel_sdk._verdicts import Role


@attrs.frozen
class ChatCommand:
    """`/name`, which `/help` lists with its `summary` to senders of at least `role`."""

    name: str
    summary: str
    #: Shows its arguments.
    usage: str = ""
    role: Role = Role.USER


@attrs.frozen
class Action:
    """One action of a subcommand: `channel-router VERB CONFIG ACTION PARAMETER...`.

    Help shows its `name` and `summary`. All its `parameters` are required. The command checks that one named
    `channel` is the id of a configured channel.
    """

    name: str
    summary: str
    parameters: Sequence[str] = ()


@attrs.frozen
class Verb:
    """A subcommand, with a `name` and a `summary`. The first of its `actions` is the default."""

    name: str
    summary: str
    actions: Sequence[Action]
