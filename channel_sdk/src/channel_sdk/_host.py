"""What the router lends a plugin instance."""

import logging
from collections.abc import Callable
from datetime import datetime
from typing import Protocol

from channel_sdk._messages import ChannelMessage, Json


class Storage(Protocol):
    """An instance's own key-value space. It lasts as long as the store, and all nodes share it.

    A key has at most 1,000 characters and a value at most 1 MB as JSON; more raises `ValueError`.
    Any call raises `TemporaryError` while the store is failing.
    """

    async def get(self, key: str) -> Json:
        """Return the value, or None."""

    async def set(self, key: str, value: Json, *, ttl: float | None = None) -> None:
        """Store the value, durably. With `ttl` it is gone after that many seconds."""

    async def update(self, key: str, fn: Callable[[Json], Json], ttl: float | None = None) -> Json:
        """Replace the value by `fn(value)` and return that, atomically across tasks and nodes.

        `fn` is given None for a missing value, and deletes the value by returning None. It is called again
        if another node came between, so it must have no other effect. If it raises, nothing is stored.
        """

    async def delete(self, key: str) -> None:
        """Remove the key, if it is there."""

    async def items(self, prefix: str = "") -> dict[str, Json]:
        """Return every entry whose key starts with `prefix`."""


class Host(Protocol):
    """Offered to `create`. Use `storage` from `start` onwards."""

    @property
    def id(self) -> str:
        """The name of the instance's table in the configuration."""

    @property
    def logger(self) -> "logging.LoggerAdapter[logging.Logger]":
        """A logger that redacts secrets, in tracebacks too."""

    @property
    def storage(self) -> Storage: ...

    def now(self) -> datetime:
        """The router's clock, which tests and `replay` control."""

    def redact(self, text: str) -> str:
        """Return `text` with every configured secret, of any plugin, replaced."""

    def redactable_tail(self, text: str) -> int:
        """Return how many characters at the end of `text` could still grow into a configured secret."""

    def add_secret(self, secret: str) -> None:
        """Have a token that was obtained while running redacted too."""

    def command_line(self, verb: str, *words: str) -> str | None:
        """Return the shell command that runs a verb of this instance, for advice to the operator.

        None where the command cannot reach the router: it has no configuration file, or no store on disk.
        """

    def forget_sender(self, channel_id: str, sender_id: str) -> bool:
        """A sender is blocked: erase their buffered talk, their waiting turns and the agent's history.

        Returns False, and does nothing, if this node is not serving that channel now.
        """

    async def post(self, reply_to: ChannelMessage, text: str) -> bool:
        """For an agent: queue Markdown for the conversation of an earlier `turn.message`, as a reply is.

        Returns False if the text is not sent: it is blank or withheld, the sender has lost access or is
        forgotten, the chat has another agent now, or it has had 20 posts in ten minutes. Raises
        `TemporaryError` if another try may go better, as when the outbox is full or the store is failing.
        """

    async def forget_message(self, chat_id: str, message_id: str) -> None:
        """For a channel: a message was deleted, so it is not to be read or answered. Returns once stored."""

    def allows(self, sender_id: str, chat_id: str | None = None) -> bool:
        """For a channel: whether `allow_from` lets this sender pass, in that chat if it has its own."""

    def has_admitted(self, sender_id: str) -> bool:
        """For a channel, just after `emit`: whether that sender got in. Store nothing about a stranger."""

    def allows_everyone(self, chat_id: str | None = None) -> bool:
        """For a channel: whether its `allow_from` is open, so that passing it says nothing of a sender."""

    def lists_chat(self, chat_id: str) -> bool:
        """For a channel: whether the chat's id is in its `allow_chats`, or has rules of its own."""

    async def report_failure(self, chat_id: str, message_id: str, reason: str) -> None:
        """For a channel: the platform took a send, which returned `message_id`, and now says it failed."""
