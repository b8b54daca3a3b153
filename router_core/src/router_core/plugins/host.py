"""The `host` that a plugin instance is lent."""

import shlex
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from channel_sdk.hosting import RedactingLogger
from router_core.config.setup import Setup
from router_core.plugins.instances import Recipe
from router_core.plugins.storage import Space
from router_core.services import Services

if TYPE_CHECKING:
    from router_core.running.channel import Channel


class RouterHost:
    def __init__(
        self,
        recipe: Recipe,
        services: Services,
        channels: Mapping[str, "Channel"],
        setup: Callable[[], Setup | None] = lambda: None,
        *,
        may_act: bool = True,
    ) -> None:
        self.id = recipe.id
        self.logger = RedactingLogger(f"router_core.{recipe.kind}s.{recipe.id}", services.redactor)
        self.storage = Space(services, f"{recipe.kind}/{recipe.id}")
        self._kind, self._services, self._channels = recipe.kind, services, channels
        self._type, self._setup = recipe.type, setup
        # A layer that is only on trial must erase nothing.
        self._may_act = may_act

    def now(self) -> datetime:
        return self._services.clock.now()

    def redact(self, text: str) -> str:
        return self._services.redactor.redact(text)

    def redactable_tail(self, text: str) -> int:
        return self._services.redactor.redactable_tail(text)

    def add_secret(self, secret: str) -> None:
        self._services.redactor.add(secret, configured=False)

    def command_line(self, verb: str, *words: str) -> str | None:
        setup = self._setup()
        if setup is None or not setup.source or setup.store.type == "memory":
            return None
        alike = sum((recipe.kind, recipe.type) == (self._kind, self._type) for recipe in setup.recipes())
        choice = ["--instance", self.id] if alike > 1 else []
        return shlex.join(["channel-router", verb, str(Path(setup.source).absolute()), *words, *choice])

    def forget_sender(self, channel_id: str, sender_id: str) -> bool:
        if (channel := self._channels.get(channel_id)) is None or channel.shift is None:
            return False
        if self._may_act:
            channel.shift.dispatcher.erase_sender(sender_id)
        return True

    async def forget_message(self, chat_id: str, message_id: str) -> None:
        await self._own_channel().withdraw(chat_id, message_id)

    def allows(self, sender_id: str) -> bool:
        return self._own_channel().policy.trigger.allows(sender_id)

    def has_admitted(self, sender_id: str) -> bool:
        return self.allows(sender_id) and sender_id not in self._own_channel().refused

    def allows_everyone(self) -> bool:
        return self._own_channel().policy.trigger.is_open

    async def report_failure(self, chat_id: str, message_id: str, reason: str) -> None:
        await self._own_channel().report_failure(chat_id, message_id, reason)

    def _own_channel(self) -> "Channel":
        if self._kind != "channel":
            raise TypeError(f"only a channel's host has this method, and {self.id!r} is a {self._kind}")
        return self._channels[self.id]
