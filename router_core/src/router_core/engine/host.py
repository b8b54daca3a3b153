"""The `host` that a plugin instance is given."""

import shlex
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path

import anyio

from channel_sdk import ChannelMessage
from channel_sdk.hosting import RedactingLogger, check_post
from router_core.engine.channel import Channel
from router_core.engine.services import Services
from router_core.model.options import TriggerConfig
from router_core.plugins.instances import Instance
from router_core.plugins.setup import Setup
from router_core.plugins.specs import PluginSpec
from router_core.plugins.storage import Space


class Host:
    def __init__(
        self,
        spec: PluginSpec,
        services: Services,
        channels: Mapping[str, Channel],
        setup: Callable[[], Setup],
        may_act: bool,
    ) -> None:
        self.id, self._spec, self._channels, self._setup = spec.id, spec, channels, setup
        self._clock, self._redactor, self._workers = services.clock, services.log.redactor, services.workers
        self.logger = RedactingLogger(f"router_core.{spec.kind}s.{spec.id}", self._redactor)
        self.storage = Space(services.store, f"{spec.kind}/{spec.id}")
        self._posters = services.posters
        # A layer in shadow mode must erase nothing.
        self._may_act = may_act

    def now(self) -> datetime:
        return self._clock.now()

    def redact(self, text: str) -> str:
        return self._redactor.redact(text)

    def redactable_tail(self, text: str) -> int:
        return self._redactor.redactable_tail(text)

    def add_secret(self, secret: str) -> None:
        self._redactor.add(secret, configured=False)

    def command_line(self, verb: str, *words: str) -> str | None:
        setup = self._setup()
        if not setup.source or setup.store.type == "memory":
            return None
        alike = sum((spec.kind, spec.type) == (self._spec.kind, self._spec.type) for spec in setup.specs())
        choice = ["--instance", self.id] if alike > 1 else []
        return shlex.join(["channel-router", verb, str(Path(setup.source).absolute()), *words, *choice])

    def forget_sender(self, channel_id: str, sender_id: str) -> bool:
        if (channel := self._channels.get(channel_id)) is None or channel.driver is None:
            return False
        if self._may_act:
            layer = self.id if self._spec.kind == "layer" else None
            self._workers.on_loop(channel.driver.forget_sender, sender_id, layer)
        return True

    async def post(self, reply_to: ChannelMessage, text: str) -> bool:
        if self._spec.kind != "agent":
            raise TypeError(f"only an agent's host has this method, and {self.id!r} is a {self._spec.kind}")
        check_post(reply_to, text)
        if (post := self._posters.get(reply_to.channel_id)) is None:
            self.logger.warning("a post is not sent: channel %r is not running", reply_to.channel_id)
            await anyio.lowlevel.checkpoint()
            return False
        return await self._workers.run(post(self.id, reply_to, text), to_the_end=True)

    async def forget_message(self, chat_id: str, message_id: str) -> None:
        await self._channels[self._own_id()].intake.withdraw(chat_id, message_id)

    def allows(self, sender_id: str, chat_id: str | None = None) -> bool:
        return self._trigger(chat_id).allows(sender_id)

    def has_admitted(self, sender_id: str) -> bool:
        channel = self._channels[self._own_id()]
        is_listed = any(
            self.allows(sender_id, chat_id) for chat_id in (None, *channel.current.pipeline.chats)
        )
        return is_listed and sender_id not in channel.intake.refused

    def allows_everyone(self, chat_id: str | None = None) -> bool:
        return self._trigger(chat_id).is_open

    def lists_chat(self, chat_id: str) -> bool:
        policy = self._channels[self._own_id()].current.pipeline.policy
        return chat_id in policy.trigger.allow_chats or chat_id in policy.chats

    async def report_failure(self, chat_id: str, message_id: str, reason: str) -> None:
        await self._channels[self._own_id()].intake.report_failure(chat_id, message_id, reason)

    def _trigger(self, chat_id: str | None) -> TriggerConfig:
        """A channel that a reload has removed keeps its rules while it drains."""
        if channel := self._channels.get(self._own_id()):
            return channel.current.of(chat_id or "").policy.trigger
        return self._setup().rules_of(self.id, chat_id).trigger

    def _own_id(self) -> str:
        if self._spec.kind != "channel":
            raise TypeError(f"only a channel's host has this method, and {self.id!r} is a {self._spec.kind}")
        return self.id


def make_instance(
    services: Services,
    channels: Mapping[str, Channel],
    setup: Callable[[], Setup],
    spec: PluginSpec,
    may_act: bool = True,
) -> Instance:
    return Instance(spec, Host(spec, services, channels, setup, may_act), services.workers, services.log)
