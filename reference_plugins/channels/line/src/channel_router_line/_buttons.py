"""Quick replies. Each is a `message` action, since in a group only a message says who tapped."""

import hashlib
from collections.abc import Sequence

from channel_sdk import Choice, InboundMessage, Json, Storage

#: Seconds for which a message with a choice's text is taken for a tap. LINE does not mark one.
OFFERED_SECONDS = 3600
#: No choice's text has more characters, so a longer message needs no look into the store.
MAX_CHOICE_LENGTH = 64


def quick_reply(choices: Sequence[Choice]) -> Json:
    actions = [{"type": "message", "label": choice.label, "text": choice.text} for choice in choices]
    return {"items": [{"type": "action", "action": action} for action in actions]}


async def note_offered(storage: Storage, chat_id: str, choices: Sequence[Choice]) -> None:
    """In the store, since the tap may come to another node."""
    for choice in choices:
        await storage.set(_key(chat_id, choice.text), True, ttl=OFFERED_SECONDS)


async def is_tap(storage: Storage, message: InboundMessage) -> bool:
    if message.replaces or not 0 < len(message.content) <= MAX_CHOICE_LENGTH:
        return False
    return bool(await storage.get(_key(message.chat_id, message.content)))


async def forget_offered(storage: Storage, chat_id: str) -> None:
    for key in await storage.items("offered:"):
        if key.startswith(f"offered:{chat_id}:"):
            await storage.delete(key)


def _key(chat_id: str, text: str) -> str:
    # A hash, since a sender's text may hold what no key can.
    return f"offered:{chat_id}:{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()}"
