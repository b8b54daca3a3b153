"""The finished layer of docs/replace-a-layer.md: a company directory decides each sender's role.

`GET /people?channel=...&id=...` lists the people who have that chat account, each with `active` and `groups`.

Nobody gets in because the directory is failing:
- If it is unreachable, takes over 2 s, or answers 429 or 5xx, the hook raises `TemporaryError`. The message
  and the chat's later ones wait while the router retries, until it is `router.layer_retry_seconds` old.
- If it refuses the token, sends something other than JSON, or trickles its answer past the layer's
  `timeout`, the message is `layer_failed` at once.

One object serves all chats at once, so keep a call's state in local variables, and never block.
"""

from typing import Any

import attrs
import httpx2

from channel_sdk import (
    Allow,
    Audit,
    ChannelMessage,
    Host,
    LayerManifest,
    Role,
    Secret,
    Stop,
    Verdict,
    hookimpl,
)
from channel_sdk.http import network_errors, status_error
from channel_sdk.validators import secure_url


@attrs.frozen
class Config:
    #: Plain `http://` would expose the token and let the network choose roles, so it is only for loopback.
    url: str = attrs.field(validator=secure_url())
    token: Secret
    admin_group: str = "bot-admins"
    #: Someone who leaves keeps their role for this long at most.
    cache_seconds: float = 60


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config, host: Host) -> object:
    return Directory(config, host)


@hookimpl
def audit_setup() -> Audit:
    """Without this, `check` warns that a channel with no `allow_from` is open to everyone."""
    return Audit(keeps_strangers_out=True)


class Directory:
    def __init__(self, config: Config, host: Host) -> None:
        self.config, self.host = config, host

    @hookimpl
    async def start(self) -> None:
        """Open the connection. A wrong address or token stops start-up here."""
        headers = {"Authorization": f"Bearer {self.config.token.reveal()}"}
        # Keep this below the layer's `timeout`: the router retries after this one, and not after that.
        self.http = httpx2.AsyncClient(base_url=self.config.url, headers=headers, timeout=2)
        await self.get("/health")

    @hookimpl
    async def stop(self) -> None:
        await self.http.aclose()

    @hookimpl
    async def check_permission(self, message: ChannelMessage) -> Verdict:
        # Background messages are checked too, or a stranger's would reach the agent as context.
        # An id means something only on its own channel.
        key = repr((message.channel_id, message.sender_id))
        role = await self.host.storage.get(key)
        if role is None:
            role = await self.look_up(message)
            await self.host.storage.set(key, role, ttl=self.config.cache_seconds)
        if role == Role.BLOCKED:
            return Stop("not active in the directory", reply="This bot is for staff.")
        return Allow(role=role)

    async def look_up(self, message: ChannelMessage) -> Role:
        match await self.get("/people", channel=message.channel_id, id=message.sender_id):
            case [{"active": True, "groups": [*groups]}]:
                return Role.ADMIN if self.config.admin_group in groups else Role.USER
            case _:
                return Role.BLOCKED

    async def get(self, path: str, **query: str) -> Any:
        with network_errors("the directory"):
            response = await self.http.get(path, params=query)
        if not response.is_success:
            raise status_error(response, f"the directory refused {path}")
        return response.json()
