"""Finding a message's words, which apps also put into blocks and "attachments". They keep their markup."""

from collections.abc import Iterable, Iterator

from channel_sdk import Json

#: What marks an attachment as the preview of a link or of another message, and so as not its sender's words.
_PREVIEW_MARKS = ("from_url", "original_url", "is_app_unfurl", "is_msg_unfurl", "is_share")


def words_of(message: Json) -> str:
    """Return what its sender wrote."""
    return _lines(text_and_cards(message))


def text_and_cards(message: Json) -> tuple[str, str]:
    """Return its text, and what an app shows besides in blocks and attachments."""
    text = message.get("text") or ""
    if not message.get("bot_id"):  # a person's blocks only repeat the text
        return text, ""
    text, shown = _text_and_blocks(text, message.get("blocks", ()))
    return text, _lines([shown, cards_in(message)])


def cards_in(message: Json) -> str:
    """Return the words of its attachments, other than previews."""
    cards = _objects(message.get("attachments"))
    return _lines(_card_words(card) for card in cards if not any(map(card.get, _PREVIEW_MARKS)))


def share_in(message: Json) -> Json:
    """Return the attachment that holds a forwarded message, or else the first that shows a linked one."""
    cards = _objects(message.get("attachments"))
    return next((card for mark in ("is_share", "is_msg_unfurl") for card in cards if card.get(mark)), None)


def shared_words(share: Json) -> str:
    nested = [
        block for each in share.get("message_blocks", ()) for block in each["message"].get("blocks", ())
    ]
    words = _text_and_blocks(share.get("text") or "", share.get("blocks") or nested)
    cards = map(_card_words, _objects(share.get("attachments")))
    return _lines([*words, *cards]) or share.get("fallback", "")


def _card_words(card: Json) -> str:
    """Slack passes on much of a card unchecked, so a part of the wrong type costs only itself."""
    fields = (": ".join(_texts(field, "title", "value")) for field in _objects(card.get("fields")))
    blocks = map(_block_words, _objects(card.get("blocks")))
    words = _lines([*_texts(card, "pretext", "title", "text"), *fields, *blocks])
    return words or _lines(_texts(card, "fallback"))


def _objects(value: Json) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _texts(source: Json, *keys: str) -> list[str]:
    return [
        str(value) for key in keys if isinstance(value := source.get(key), str | int | float) and value != ""
    ]


def _text_and_blocks(text: str, blocks: Iterable[Json]) -> tuple[str, str]:
    # Slack derives a text and its rich text from each other. Beside other blocks, the text is a summary.
    shown = _lines(_block_words(block) for block in blocks if not (text and block["type"] == "rich_text"))
    if shown == text:
        return text, ""
    return "" if text in shown else text, shown


def _block_words(node: Json) -> str:
    match node:
        case {"type": "mrkdwn" | "markdown", "text": str(text)}:
            return text
        case {"type": "plain_text" | "text" | "raw_text", "text": str(text)}:
            return text.replace("<", "&lt;")
        case {"type": "link", "url": url}:
            return f"<{url}|{node.get('text', '')}>"
        case {"type": "user", "user_id": user_id}:
            return f"<@{user_id}>"
        case {"type": "channel", "channel_id": channel_id}:
            return f"<#{channel_id}>"
        case {"type": "emoji", "name": name}:
            return f":{name}:"
        case {"type": "rich_text_section" | "rich_text_quote" | "rich_text_preformatted"}:
            return "".join(map(_block_words, node["elements"]))
        case {"type": "section" | "header" | "context" | "rich_text" | "rich_text_list"}:
            return _lines(map(_block_words, _children(node)))
        case {"type": "table", "rows": rows}:
            return _lines(" | ".join(map(_block_words, row)) for row in rows)
    return ""


def _children(block: Json) -> Iterator[Json]:
    yield block.get("text")
    yield from block.get("fields", ())
    yield from block.get("elements", ())


def _lines(texts: Iterable[str | None]) -> str:
    return "\n".join(filter(None, texts))
