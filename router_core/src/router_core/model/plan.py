"""What an event calls for: changes to store, and then effects."""

import json
from typing import Any, Literal, TypeAlias
from urllib.parse import quote

from channel_sdk import Changes, Decision, Event, Job, Json, SendEnded, SendResult, StoredValue
from channel_sdk.hosting import MAX_KEY_CHARACTERS, MAX_VALUE_BYTES
from router_core.model.jobs import Send
from router_core.model.policy import Policy

#: Each is about one subject. `engine/channel.py` names the function for each that takes time.
Effect: TypeAlias = Literal[
    "accept",  # Hand a chat a new job or notice, which is itself the event.
    "screen",  # Pass a message through the inbound stages. Ends in `Screening`.
    "answer",  # Run a chat command, and compose its answer or a layer's notice. Ends in `Answered`.
    "notify",  # Compose a notice that belongs to no stored job. Ends in `NoticeComposed`.
    "run",  # Run a turn, or only end one that may not run. Ends in `TurnDone` or `TurnPutBack`.
    "cancel",  # Cancel a running turn or an open question, which then ends as usual.
    "send",  # Try a chat's next send once. Ends in `SendDone`.
    "wake",  # Wait for a retry, for a batch's next part or for quiet. Ends in its `Timer`.
    "wait",  # Queue for a slot. Ends in `SlotGranted`.
    "leave",  # Give up a slot.
    "forget",  # Carry out the operator's order to erase. Tells the chats `Erase` as it goes.
]
Entry: TypeAlias = tuple[Event, dict[str, Any]]
#: Starts the router's keys that list, for each sender, the sessions that have read them.
READERS_PREFIX = "heard/"


class Plan(Changes):
    """The changes are stored whole or not at all, and no effect begins before they are."""

    add: list[Job]
    update: list[Job]
    remove: list[str]
    values: list[StoredValue]
    #: The channel's messages, turns, sends and failed sends once it is stored.
    counts: tuple[int, int, int, int] | None = None
    # The rest is the writer's. It sets the channel, the epoch, the time and the records too.
    may_wait = True
    joins_next = is_duplicate = False
    done: Any = None
    error: str | None = None

    def __init__(self) -> None:
        self.add, self.update, self.remove, self.values, self.once = [], [], [], [], None
        #: Events to record and publish, each with what else the decision log keeps about it.
        self.entries: list[Entry] = []
        self.effects: list[tuple[Effect, Any]] = []

    def has_changes(self) -> bool:
        return bool(self.entries or self.add or self.update or self.remove or self.values)

    def record_decision(self, decision: Decision, policy: Policy, details: dict[str, Any]) -> None:
        if policy.channel.chat_id:
            details["has_own_rules"] = True
        self.entries.append((decision, details))

    def record_send(
        self, channel_id: str, send: Send, result: SendResult, reason: str, seconds: float = 0.0
    ) -> None:
        details = {"chat": send.address.chat_id, "send": send.id}
        self.entries.append((SendEnded(send.address.trace, channel_id, result, reason, seconds), details))


def router_space(channel_id: str) -> str:
    """Where the router keeps its own values about a channel."""
    return f"router/{channel_id}"


def session_key(first_id: str) -> str:
    """The key there of a conversation's current session."""
    return f"session/{first_id}"


def store_name(text: str) -> str:
    """Stores are promised ASCII names. This encoding keeps prefixes."""
    return quote(text, safe="/:", errors="surrogatepass")


def store_key(key: str) -> str:
    if len(key) > MAX_KEY_CHARACTERS:
        raise ValueError(f"a key may have {MAX_KEY_CHARACTERS:,} characters, not {len(key):,}")
    return store_name(key)


def stored_value(
    space: str, key: str, value: Json, now: float = 0.0, ttl: float | None = None
) -> StoredValue:
    if len(text := json.dumps(value)) > MAX_VALUE_BYTES:
        raise ValueError(f"a stored value may take {MAX_VALUE_BYTES:,} bytes as JSON, not {len(text):,}")
    return StoredValue(store_name(space), store_key(key), text, None if ttl is None else now + ttl)
