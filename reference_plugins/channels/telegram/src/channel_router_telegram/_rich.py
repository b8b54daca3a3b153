"""Reading a `RichMessage` as if it were a plain one: a text with entities, and files."""

from collections.abc import Iterable, Iterator

from channel_sdk import Json, text_length

#: Words, and the node that they stand for if that can address the bot.
_Spans = list[tuple[str, Json]]


def rich_text(rich: Json) -> tuple[str, list[Json]]:
    """Return the text, with a line for each block, and its mentions and commands as `MessageEntity`."""
    spans, entities, offset = _block(rich), [], 0
    for words, node in spans:
        length = text_length(words, "utf16")
        if node:
            entities.append(node | {"offset": offset, "length": length})
        offset += length
    return _words(spans), entities


def rich_blocks(parent: Json) -> Iterator[Json]:
    """Yield every block, however deep it lies. One with a file has it under the same key as a message."""
    for block in parent.get("blocks") or parent.get("items", ()):
        yield {"voice": block["voice_note"]} if "voice_note" in block else block
        yield from rich_blocks(block)


def _block(block: Json) -> _Spans:
    match block:
        case {"expression": formula}:
            return _inline(f"$${formula}$$")
        case {"location": place}:
            body = [_inline(f"Location: geo:{place['latitude']},{place['longitude']}")]
        case {"cells": rows}:
            body = [_join(" | ", (_inline(cell.get("text", "")) for cell in row)) for row in rows]
        case _:
            body = [_block(child) for child in block.get("blocks") or block.get("items", ())]
    # A table's caption is a text, and any other has a text and a credit.
    caption = block.get("caption", "")
    below = _block(caption) if block.get("type") != "table" and caption else _inline(caption)
    summary, text, credit = (_inline(block.get(key, "")) for key in ("summary", "text", "credit"))
    box = ("[x]" if block.get("is_checked") else "[ ]") if block.get("has_checkbox") else ""
    lines = _join("\n", filter(None, [summary, text, *body, below, credit]))
    return _join(" ", filter(None, [_inline(block.get("label", "")), _inline(box), lines]))


def _inline(text: Json) -> _Spans:
    match text:
        case str():
            return [(text, None)] if text else []
        case list():
            return [span for part in text for span in _inline(part)]
        case {"type": "mention" | "text_mention" | "bot_command"}:
            return [(_words(_inline(text["text"])), text)]
        case {"expression": formula}:
            return _inline(f"${formula}$")
        case {"type": "superscript" | "subscript" as kind}:  # or 10³ would read as 103
            return _inline(["^(" if kind == "superscript" else "_(", text["text"], ")"])
        case {"url": address} | {"email_address": address} | {"phone_number": address}:
            label = _inline(text["text"])
            return label if _words(label) == address else label + _inline(f" ({address})")
    return _inline(text.get("text") or text.get("alternative_text", ""))


def _join(separator: str, parts: Iterable[_Spans]) -> _Spans:
    return [span for part in parts for span in [(separator, None), *part]][1:]


def _words(spans: _Spans) -> str:
    return "".join(words for words, _ in spans)
