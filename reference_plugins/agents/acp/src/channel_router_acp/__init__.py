"""Runs an Agent Client Protocol agent as a subprocess. Its permission requests are asked in the chat."""

__version__ = "0.2.0"

from channel_router_acp._config import Config
from channel_sdk import AgentManifest, Audit, ChannelPolicy, Host, hookimpl


@hookimpl
def manifest() -> AgentManifest:
    return AgentManifest(api_version=1, config_type=Config, when_busy="collect")


@hookimpl
def create(config: Config, host: Host) -> object:
    # The library builds hundreds of models on import, which listing or checking plugins can do without.
    from channel_router_acp._agent import AcpAgent

    return AcpAgent(config, host)


@hookimpl
def audit_setup(channel: ChannelPolicy) -> Audit | None:
    risk = "can make this agent act on this machine, and approve what it asks: set trigger.allow_from"
    if channel.is_open:
        return Audit(warnings=[f"anyone on channel {channel.id!r} {risk}"])
    # With "*", a channel is closed only if a layer closes its groups too. Otherwise we cannot tell.
    if channel.allow_chats and not channel.allow_from and "*" not in channel.allow_chats:
        groups = ", ".join(map(repr, channel.allow_chats))
        unless = "unless only senders with a role are admitted (pairing = true)"
        return Audit(warnings=[f"{unless}, whoever joins {groups} {risk}"])
    return None
