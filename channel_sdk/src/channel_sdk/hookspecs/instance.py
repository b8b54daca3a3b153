"""Hooks that an instance of any kind may have."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from channel_sdk._messages import ChannelMessage, Json
from channel_sdk.hookspecs import hookspec


class InstanceHooks(Protocol):
    @hookspec
    async def start(self) -> None:
        """Connect, log in or load, before any other hook and in `check --connect`.

        If this raises, a channel is restarted with backoff (not after `FatalError`), and any other plugin
        stops start-up. Leave no anyio task group or cancel scope open when it returns.
        """

    @hookspec
    async def stop(self) -> None:
        """Close what `start` opened. Runs once, also after a `start` that failed. Errors are logged."""

    @hookspec
    async def run_verb(
        self, verb: str, action: str, arguments: Mapping[str, str]
    ) -> str | Sequence[Mapping[str, Json]]:
        """Carry out a verb, in a process of its own, perhaps beside a running router.

        Return a sentence, or rows for a table. Raise `UsageError` for a mistake of the user's.

        :param verb: The name of a `Verb` from `describe_verbs`.
        :param action: The name of one of its actions.
        :param arguments: The value of each of that action's parameters.
        """

    @hookspec
    async def run_chat_command(self, name: str, arguments: str, message: ChannelMessage) -> str | None:
        """Carry out a chat command whose sender has the role for it, and return plain text for the chat.

        The text of a `UsageError` goes to the chat too. Any other error gives a notice without details.

        :param name: The name of a `ChatCommand` from `describe_chat_commands`.
        :param arguments: The rest of the message. A layer gets it as it was typed, and an agent sanitized.
        :param message: The message, which has passed the stages.
        """

    @hookspec
    async def forget(self, channel_id: str, sender_id: str | None, chat_id: str | None) -> str | None:
        """Erase what is kept about one sender or one chat, for `channel-router forget`. A block must stay.

        Return a few words for the operator, such as "erased 2 routes", or None if there was nothing. If it
        raises, the operator is told to try again. A store is asked last. Where no router runs, a channel
        or an observer is asked without `start`, and so is a layer or an agent whose `start` fails.

        :param channel_id: Their channel. A channel is asked only about itself.
        :param sender_id: The sender, or None if it is a chat.
        :param chat_id: The chat, with its threads, or None if it is a sender.
        """
