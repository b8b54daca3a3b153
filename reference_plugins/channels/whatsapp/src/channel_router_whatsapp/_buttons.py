"""Reply buttons, whose ids carry their choices' texts, so that any node can read a click."""

from collections.abc import Sequence
from urllib.parse import quote, unquote

from channel_router_whatsapp._addresses import OWN_PREFIX
from channel_sdk import Choice, Json


def with_buttons(text: str, choices: Sequence[Choice]) -> Json:
    """Return the content of an interactive message."""
    # An id may not end in a space. Escaped, the longest text still fits its 256 characters.
    replies = [{"id": OWN_PREFIX + quote(choice.text), "title": choice.label} for choice in choices]
    buttons = [{"type": "reply", "reply": reply} for reply in replies]
    return {"type": "button", "body": {"text": text}, "action": {"buttons": buttons}}


def clicked_text(message: Json) -> str | None:
    """Return the choice's text, if the message is a click on a button of ours."""
    match message:
        case {"type": "interactive", "interactive": {"button_reply": {"id": str(id)}}}:
            return unquote(id.removeprefix(OWN_PREFIX)) if id.startswith(OWN_PREFIX) else None
    return None
