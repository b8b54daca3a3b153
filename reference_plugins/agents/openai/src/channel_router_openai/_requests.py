"""The tool calls that a model asks for, put together from a stream, and what must go back with them."""

import json
from collections.abc import Iterator

import attrs

from channel_sdk import Json

#: Of one response, past which a model that never stops is cut off. The size counts whole events.
MAX_REQUESTS, MAX_SIZE = 1_000, 20_000_000
MAX_ARGUMENT_CHARACTERS = 200_000
#: Levels of nesting in arguments. The libraries on the way to a server give up at a few hundred.
MAX_DEPTH = 50

#: Reasoning as DeepSeek and llama.cpp send it, and as vLLM and Ollama do.
_REASONING = ("reasoning_content", "reasoning")


@attrs.define
class Request:
    index: Json = None
    id: str = ""
    name: str = ""
    text: str = ""
    #: Fields of the vendor's, such as Gemini's signature of its thoughts.
    extra: dict[str, Json] = attrs.Factory(dict)

    def arguments(self) -> dict[str, Json]:
        """Raise `ValueError` with words for the model, unless they are an object that can be sent."""
        if len(self.text) > MAX_ARGUMENT_CHARACTERS:
            raise ValueError(f"They have more than {MAX_ARGUMENT_CHARACTERS:,} characters.")
        try:
            value = json.loads(self.text.strip() or "{}")
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            raise ValueError("They are not well-formed JSON.") from None
        if not isinstance(value, dict):
            raise ValueError("They must be a JSON object.")
        if _is_deeper(value, MAX_DEPTH):
            raise ValueError(f"They are nested more than {MAX_DEPTH} deep.")
        return value

    @property
    def is_whole(self) -> bool:
        try:
            return self.text.rstrip().endswith("}") and self.arguments() is not None
        except ValueError:
            return False


@attrs.define
class Requests:
    _all: list[Request] = attrs.Factory(list)
    #: Fields of the message that the vendor wants back while the model works with tools.
    extra: dict[str, Json] = attrs.Factory(dict)
    _size: int = 0

    def __iter__(self) -> Iterator[Request]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    @property
    def is_endless(self) -> bool:
        return len(self._all) > MAX_REQUESTS or self._size > MAX_SIZE

    def add(self, delta: dict[str, Json]) -> None:
        self._size += len(str(delta))
        for key in _REASONING:
            if isinstance(text := delta.get(key), str):
                self.extra[key] = self.extra.get(key, "") + text
        if delta.get("extra_content"):
            self.extra["extra_content"] = delta["extra_content"]
        for detail in _objects(delta.get("reasoning_details")):
            _add_detail(self.extra.setdefault("reasoning_details", []), detail)
        for entry in _objects(delta.get("tool_calls")):
            self._add_entry(entry)

    def _add_entry(self, entry: dict[str, Json]) -> None:
        function = entry["function"] if isinstance(entry.get("function"), dict) else {}
        name, text = _as_text(function.get("name")), _as_text(function.get("arguments"))
        piece = Request(entry.get("index"), _as_text(entry.get("id")), name, text)
        request = self._latest_like(piece)
        if request and request.id and piece.is_whole and (piece.id, piece.name, piece.text) == _key(request):
            piece.text = ""  # the whole call once more, which must not run twice
        if request is None or _is_another(piece, request):
            self._all.append(request := Request(piece.index))
        request.id = request.id or piece.id
        if piece.name != request.name:
            request.name += piece.name
        request.text += piece.text
        request.extra |= {
            k: v for k, v in entry.items() if v and k not in ("index", "id", "type", "function")
        }

    def _latest_like(self, piece: Request) -> Request | None:
        if piece.index is not None:
            return next((each for each in reversed(self._all) if each.index == piece.index), None)
        same_id = [each for each in self._all if piece.id and each.id == piece.id]
        return next(reversed(same_id or self._all), None)


def _is_another(piece: Request, request: Request) -> bool:
    """Some servers number no call, or all alike. Others repeat the name, or a new id, in every piece."""
    if not (piece.name and request.name):
        return False
    if piece.id and request.id and piece.id != request.id:
        return True
    if piece.name != request.name:
        return piece.index is None or bool(request.text)
    return bool(piece.text.strip()) and request.is_whole


def _key(request: Request) -> tuple[str, str, str]:
    return request.id, request.name, request.text


def _add_detail(details: list[dict[str, Json]], piece: dict[str, Json]) -> None:
    """OpenRouter streams a block of reasoning in pieces, and its signature holds only for the whole."""
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(piece.get("type")))
    if key and details and all(details[-1].get(name) == piece.get(name) for name in ("type", "index")):
        text = _as_text(details[-1].get(key)) + _as_text(piece.get(key))
        details[-1] |= {name: value for name, value in piece.items() if value} | {key: text}
    else:
        details.append(piece)


def _objects(value: Json) -> list[dict[str, Json]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _as_text(value: Json) -> str:
    """Some servers send the arguments as an object."""
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _is_deeper(value: Json, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(each, levels - 1) for each in inner)
