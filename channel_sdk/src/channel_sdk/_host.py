"""What the router provides to a plugin instance."""

import logging
from collections.abc import Callable
from datetime import datetime
from typing import Protocol

from channel_sdk._messages import ChannelMessage, Json


class Storage(Protocol):
    """A key-value space that all nodes share. Keys have up to 1,000 characters, and values 1 MB as JSON.

    More raises `ValueError`. It lasts as long as the store. Any call raises `TemporaryError` while the store
    is failing.
    """

    async def get(self, key: str) -> Json:
        """Return the value, or None."""

    async def set(self, key: str, value: Json, *, ttl: float | None = None) -> None:
        """Store a value durably, for `ttl` seconds if given."""

    async def update(self, key: str, fn: Callable[[Json], Json], ttl: float | None = None) -> Json:
        """Atomically store and return `fn(value)`. A `get` and a `set` are not atomic across tasks or nodes.

        `fn` is a plain function. It is given None for a missing value, and deletes the value by returning
        None. It is called again if another node came between, so it must have no other effect. If it raises,
        nothing is stored. As in `set`, `ttl` replaces any earlier one.
        """

    async def delete(self, key: str) -> None:
        """Remove the key, if present."""

    async def items(self, prefix: str = "") -> dict[str, Json]:
        """Return the entries whose keys start with `prefix`."""


class Host(Protocol):
    """What `create` is given."""

    @property
    def id(self) -> str:
        """The name of the instance's table."""

    @property
    def logger(self) -> "logging.LoggerAdapter[logging.Logger]":
        """A logger that redacts secrets. It does so in tracebacks too."""

    @property
    def storage(self) -> Storage:
        """The instance's own `Storage`, usable from `start` onwards."""

    def now(self) -> datetime:
        """The router's clock, which tests control. So does `replay`."""

    def redact(self, text: str) -> str:
        """Replace every plugin's secrets in a text."""

    def redactable_tail(self, text: str) -> int:
        """How many final characters could still grow into a secret. This is for `filter_partial`."""

    def add_secret(self, secret: str) -> None:
        """Redact a token obtained at run time too."""

    def command_line(self, verb: str, *words: str) -> str | None:
        """The shell command for one of this instance's subcommands. Use it in advice to the operator.

        None where the command cannot reach the router: it has no configuration file, or the store `memory`.
        """

    def forget_sender(self, channel_id: str, sender_id: str) -> bool:
        """Erase what a blocked sender said.

        That is their buffered messages, their waiting turns and the agent's history
        (docs/routing.md#erasing). Returns False, and does nothing, if this node does not run that channel
        now.
        """

    async def post(self, reply_to: ChannelMessage, text: str) -> bool:
        """For agents: reply later to an earlier `turn.message`. The Markdown is queued under that turn's id.

        Returns False if the text is not sent: it is blank or withheld, the sender has lost access or is
        forgotten, the chat has another agent now, or it has had 20 posts in ten minutes. Raises
        `TemporaryError` if a retry may succeed, as when the outbox is full or the store is failing.

        A copy of the message, as after a restart, works if its conversation's session has had a turn. The
        filters then get the role `user`, and no labels but those of `user_permissions`.
        """

    async def forget_message(self, chat_id: str, message_id: str) -> None:
        """For channels: report a deleted message. It is then not read or answered.

        Returns once that is stored, so acknowledge the event afterwards.
        """

    def allows(self, sender_id: str, chat_id: str | None = None) -> bool:
        """For channels: whether `allow_from` admits this sender. Give the chat, which may have its own."""

    def has_admitted(self, sender_id: str) -> bool:
        """For channels, after `emit`: whether that sender got in. Store nothing about one who did not."""

    def allows_everyone(self, chat_id: str | None = None) -> bool:
        """For channels: whether `allow_from` is open. Then passing it says nothing about a sender."""

    def lists_chat(self, chat_id: str) -> bool:
        """For channels: whether the configuration names this chat, in `allow_chats` or `[chats]`."""

    async def report_failure(self, chat_id: str, message_id: str, reason: str) -> None:
        """For channels: report that an accepted send failed later. `message_id` is what it returned."""
