"""Hooks of the module that an entry point names. None of them does I/O."""

from collections.abc import Sequence
from typing import Any, Protocol

from channel_sdk._host import Host
from channel_sdk._manifests import Manifest
from channel_sdk._operating import Audit, ChannelPolicy, ChatCommand, Verb
from channel_sdk.hookspecs import hookspec


class ModuleHooks(Protocol):
    @hookspec
    def manifest(self) -> Manifest:
        """Required. Return the manifest of the plugin's kind. If this raises, start-up stops."""

    @hookspec
    def create(self, config: Any, host: Host) -> object:
        """Required. Return the object that has the async hooks. A restarted channel is created afresh.

        :param config: An instance of the manifest's `config_type`, or None.
        :param host: What the router lends this instance.
        """

    @hookspec
    def audit_setup(self, config: Any, channel: ChannelPolicy) -> Audit | None:
        """Judge the set-up of a channel that uses this instance, at start-up and in `check`.

        :param config: The instance's settings.
        :param channel: Who may reach that channel.
        """

    @hookspec
    def describe_verbs(self) -> Sequence[Verb]:
        """Return the verbs that the plugin adds to the command. `run_verb` carries them out."""

    @hookspec
    def describe_chat_commands(self) -> Sequence[ChatCommand]:
        """Return the chat commands that a layer or agent adds. `run_chat_command` carries them out."""
