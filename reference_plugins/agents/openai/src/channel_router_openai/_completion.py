"""A reply, put together from the events of its stream."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

import attrs

from channel_router_openai._requests import Requests
from channel_sdk import Json
from channel_sdk.completions import GIVEN_UP

#: Characters of a reply, past which a model that never stops is cut off.
MAX_REPLY_CHARACTERS = 100_000

Show: TypeAlias = Callable[[str], Awaitable[None]]


@attrs.define
class Completion:
    _parts: list[str] = attrs.Factory(list)
    _length: int = 0
    _finish_reason: str | None = None
    _has_choice: bool = False
    #: Whether the model has written anything, be it reasoning in a field of its own.
    has_begun: bool = False
    requests: Requests = attrs.Factory(Requests)

    @property
    def text(self) -> str:
        return "".join(self._parts)

    @property
    def is_endless(self) -> bool:
        return self._length > MAX_REPLY_CHARACTERS or self.requests.is_endless

    @property
    def has_ended(self) -> bool:
        """False for a stream that just stopped, whose text may be half a sentence."""
        return self.is_endless or self._finish_reason not in (None, *GIVEN_UP)

    @property
    def reached_limit(self) -> bool:
        return self.is_endless or self._finish_reason in ("length", "model_length")

    @property
    def was_filtered(self) -> bool:
        return self._finish_reason == "content_filter"

    def add(self, event: dict[str, Json] | None) -> str:
        """Take an event, or None for `[DONE]`, and return the text that it adds."""
        if event is None:
            if self._has_choice and not self._finish_reason:
                self._finish_reason = "stop"
            return ""
        match event.get("choices"):
            case [dict(choice), *_]:
                self._has_choice = True
                self._finish_reason = choice.get("finish_reason") or self._finish_reason
                self.has_begun = self.has_begun or _has_output(choice.get("delta"))
                if isinstance(choice.get("delta"), dict):
                    self.requests.add(choice["delta"])
                text = _text_of(choice.get("delta"))
                self._parts.append(text)
                self._length += len(text)
                return text
        return ""


def _has_output(delta: Json) -> bool:
    return isinstance(delta, dict) and any(value for key, value in delta.items() if key != "role")


def _text_of(delta: Json) -> str:
    match delta:
        case {"content": str(text)} if text:
            return text
        case {"content": [_, *_] as parts}:
            return "".join(map(_text_of_part, parts))
        case {"refusal": str(text)}:
            return text
    return ""


def _text_of_part(part: Json) -> str:
    """Mistral sends reasoning as parts of the type `thinking`."""
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return text
    return ""
