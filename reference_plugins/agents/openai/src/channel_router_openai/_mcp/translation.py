"""The protocol's tools and results, in our terms."""

import json
from collections.abc import Callable
from contextlib import suppress

from mcp import types

from channel_router_openai._tool import Ending, Outcome, Tool

#: Characters of a tool's description that the model is shown.
MAX_DESCRIPTION_CHARACTERS = 4_000
MAX_NAME_CHARACTERS, MAX_SCHEMA_CHARACTERS = 128, 100_000


def tool_of(server: str, listed: types.Tool, redact: Callable[[str], str]) -> Tool:
    """Raise `ValueError`, with words for the log, if offering it could spoil every request to the model."""
    if not (listed.name.isprintable() and 0 < len(listed.name) <= MAX_NAME_CHARACTERS):
        raise ValueError("its name is not valid")
    try:
        # A server may show its key as an argument's default.
        schema = json.loads(text := redact(json.dumps(listed.input_schema, allow_nan=False)))
    except ValueError:
        raise ValueError("its schema is not valid JSON") from None
    if len(text) > MAX_SCHEMA_CHARACTERS:
        raise ValueError(f"its schema has more than {MAX_SCHEMA_CHARACTERS:,} characters")
    description = redact(listed.description or "")[:MAX_DESCRIPTION_CHARACTERS]
    return Tool(server, listed.name, _kind(listed.annotations), schema, description)


def outcome_of(result: types.CallToolResult) -> Outcome:
    texts = [_text_of(part) for part in result.content]
    if result.structured_content is not None and not _repeats(result.structured_content, texts):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return Outcome(Ending.FAILED if result.is_error else Ending.DONE, "\n".join(texts))


def _kind(hints: types.ToolAnnotations | None) -> str:
    """Unless it says otherwise a tool is open-world, and so can carry data out even if it only reads."""
    is_closed = hints is not None and hints.open_world_hint is False
    if hints is not None and hints.read_only_hint is True:
        return "read" if is_closed else "fetch"
    return "edit" if is_closed else "other"


def _text_of(part: types.ContentBlock) -> str:
    match part:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(uri=uri, text=text)):
            return f"[resource {uri}]\n{text}"
        case types.EmbeddedResource(resource=resource):
            return f"[resource {resource.uri}, not shown]"
        case types.ResourceLink(name=name, uri=uri):
            return f"[link to the resource {name}: {uri}]"
        case _:
            return f"[{part.type} of the type {part.mime_type}, not shown]"


def _repeats(structured: object, texts: list[str]) -> bool:
    """Most servers give the same data twice, and wrap a lone value in an object."""
    if not texts:
        return False
    values = [_parsed(text) for text in texts]
    inner = next(iter(structured.values())) if isinstance(structured, dict) and len(structured) == 1 else None
    return structured in values or (inner is not None and inner in (*texts, *values, texts, values))


def _parsed(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
