"""Hooks that an instance of any kind may have."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from channel_sdk._messages import ChannelMessage, Json
from channel_sdk.hookspecs import hookspec


class InstanceHooks(Protocol):
    @hookspec
    async def start(self) -> None:
        """Connect, log in or load. Leave no anyio task group or cancel scope open.

        Called before the instance's other hooks, with 60 s for a channel and 10 s for an observer. On failure
        a channel is created afresh, except after `FatalError`, and other plugins stop start-up.

        A channel is retried with backoff. This also runs in `check --connect`, before `run_verb`, and for
        layers in `replay`. A channel with `handle_webhook` starts on every node, and is not started again
        when its node gets the lease.
        """

    @hookspec
    async def stop(self) -> None:
        """Close what `start` opened, within 10 s.

        Called once, even after a failed `start`. On failure the error is logged.

        Plugins stop in the reverse order of starting, and a failure does not keep the others from stopping.
        An observer has what is left of `drain_seconds`.
        """

    @hookspec
    async def run_verb(
        self, verb: str, action: str, arguments: Mapping[str, str]
    ) -> str | Sequence[Mapping[str, Json]]:
        """Run a subcommand, and return a sentence or a table's rows. Raise `UsageError` for bad input.

        It shares only `host.storage` with a running router.

        Called by `channel-router VERB CONFIG ACTION`, in its own process. On failure the command exits 2.

        The command prints the error.

        :param verb: The `Verb`'s name.
        :param action: The `Action`'s name.
        :param arguments: Its parameters' values.
        """

    @hookspec
    async def run_chat_command(self, name: str, arguments: str, message: ChannelMessage) -> str | None:
        """Return plain text for the chat, within 10 s.

        Called after the stages, if the sender has the command's role. On failure the chat gets a
        `UsageError`'s text, or a generic notice.

        A layer gets `arguments` as they were typed, and an agent gets them sanitized
        (docs/routing.md#masking).

        :param name: The command, in lower case.
        :param arguments: The rest of the text.
        :param message: The sanitized message.
        """

    @hookspec
    async def forget(self, channel_id: str, sender_id: str | None, chat_id: str | None) -> str | None:
        """Erase your data about one sender or chat, within 300 s, but keep any block.

        Return a report that quotes nothing, such as "erased 2 routes", or None if there was nothing.

        Called by `channel-router forget`, perhaps without `start`, and after a block if an agent has no
        `forget_senders`. On failure the command exits 1.

        After a failure the other plugins are still asked.

        It runs on the node that runs the channel. A channel is asked only about itself, and the store is
        asked last. No turn begins on the channel during an agent's call, which is repeated after each turn
        that was running then.

        Where no router runs, it runs in the command's process. Then a channel or an observer is asked without
        `start`, and so is a layer or an agent whose `start` fails. So is a channel that is down.

        :param channel_id: The channel.
        :param sender_id: The sender to erase.
        :param chat_id: Or the chat, with its threads.
        """
