"""Hooks of the module that an entry point names.

These hooks are plain `def`, and do no I/O.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from channel_sdk._audit import Audit, ChannelPolicy
from channel_sdk._commands import ChatCommand, Verb
from channel_sdk._host import Host
from channel_sdk._manifests import Manifest
from channel_sdk.hookspecs import hookspec


class ModuleHooks(Protocol):
    """The module's hooks.

    :param config: An instance of the manifest's `config_type`, or None.
    """

    @hookspec
    def manifest(self) -> Manifest:
        """Required. Return a `ChannelManifest`, `LayerManifest`, `AgentManifest` or `ObserverManifest`.

        Called at load. On failure start-up stops.

        A store returns a `StoreManifest`.
        """

    @hookspec
    def create(self, config: Any, host: Host) -> object:
        """Required. Return the instance, which has the other hooks. It may be dropped without being started.

        Called for each table that uses the plugin, and when a channel restarts. On failure a channel is
        retried, and other plugins stop start-up.

        `check` creates an instance and calls neither `start` nor `stop`. A channel is retried with backoff.

        :param host: The router's services for this instance.
        """

    @hookspec
    def audit_setup(self, config: Any, channel: ChannelPolicy) -> Audit | None:
        """Check a channel's set-up. The errors of an `Audit` stop start-up.

        Called for each channel that uses the instance, whenever the configuration is loaded. On failure the
        configuration is refused.

        That is at start-up, in `check`, and after a change. Warnings are shown to the operator. A layer with
        `enforce = false` is not asked.

        :param channel: Who may reach that channel.
        """

    @hookspec
    def describe_verbs(self) -> Sequence[Verb]:
        """Return the subcommands that `run_verb` adds to `channel-router`.

        Called for an unknown subcommand, and by `plugins`. On failure the subcommand is not found.
        """

    @hookspec
    def describe_chat_commands(self) -> Sequence[ChatCommand]:
        """Return a layer's or agent's chat commands, for `run_chat_command`.

        Called when the configuration is loaded. On failure the configuration is refused.

        It is also refused if a name is taken or is not one word. A layer with `enforce = false` is not asked.
        """
