"""Finding a message's text, which apps also put into blocks and "attachments". It keeps its markup."""

import html
import re
from collections.abc import Iterable

from channel_sdk import Json
from channel_sdk.cards import attachment_lines, objects_in, texts_in

#: What marks an attachment as the preview of a link or of another message, and so as not its sender's words.
_PREVIEW_MARKS = ("from_url", "original_url", "is_app_unfurl", "is_msg_unfurl", "is_share")
_TABLES = ("table", "data_table")
#: Where a block keeps its words or other blocks, in the order of reading.
_PARTS = (
    "title",
    "rich_text_title",
    "subtitle",
    "text",
    "body",
    "fields",
    "elements",
    "child_blocks",
    "fallback",
)


def words_of(message: Json) -> str:
    """Return what its sender wrote."""
    return _lines([*text_and_cards(message), pasted_tables(message)])


def text_and_cards(message: Json) -> tuple[str, str]:
    """Return its text, and what an app shows besides in blocks and attachments."""
    text = message.get("text") or ""
    if not message.get("bot_id"):  # a person's blocks only repeat the text, but for pasted tables
        return text, ""
    text, shown = _text_and_blocks(text, message.get("blocks", ()))
    return text, _lines([shown, cards_in(message)])


def cards_in(message: Json) -> str:
    """Return the words of its attachments, other than previews and a person's pasted tables."""
    cards = (card for card in _cards(message) if message.get("bot_id") or not _is_pasted(card))
    return _lines(map(_card_words, cards))


def pasted_tables(message: Json) -> str:
    sources = [] if message.get("bot_id") else [message, *filter(_is_pasted, _cards(message))]
    return _lines(map(_tables_in, sources))


def share_in(message: Json) -> Json:
    """Return the attachment that holds a forwarded message, or else the first that shows a linked one."""
    cards = objects_in(message.get("attachments"))
    return next((card for mark in ("is_share", "is_msg_unfurl") for card in cards if card.get(mark)), None)


def shared_words(share: Json) -> str:
    nested = [
        block for each in share.get("message_blocks", ()) for block in each["message"].get("blocks", ())
    ]
    words = _text_and_blocks(share.get("text") or "", share.get("blocks") or nested)
    cards = map(_card_words, objects_in(share.get("attachments")))
    return _lines([*words, *cards]) or share.get("fallback", "")


def _cards(message: Json) -> list[Json]:
    return [card for card in objects_in(message.get("attachments")) if not any(map(card.get, _PREVIEW_MARKS))]


def _is_pasted(card: Json) -> bool:
    """A card with an author, or with other words beside its table, is somebody else's."""
    return not card.get("author_name") and _card_words(card) == _tables_in(card)


def _tables_in(source: Json) -> str:
    return _lines(
        _block_words(block) for block in objects_in(source.get("blocks")) if block.get("type") in _TABLES
    )


def _card_words(card: Json) -> str:
    blocks = map(_block_words, objects_in(card.get("blocks")))
    words = _lines([*attachment_lines(card), *blocks])
    return words or _lines(texts_in(card, "fallback"))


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
        case {"type": "plain_text", "text": str(text)}:
            return text.replace("<", "&lt;")
        case {"type": "text" | "raw_text" | "raw_number" | "date"}:
            return _escaped(*texts_in(node, "text", "fallback"))
        case {"type": "link", "url": str(url)}:
            return f"<{_escaped(url)}|{_escaped(*texts_in(node, 'text'))}>"
        case {"type": "user", "user_id": user_id}:
            return f"<@{user_id}>"
        case {"type": "channel", "channel_id": channel_id}:
            return f"<#{channel_id}>"
        case {"type": "emoji", "name": name}:
            return f":{name}:"
        case {"type": "rich_text_section" | "rich_text_quote" | "rich_text_preformatted"}:
            return "".join(map(_block_words, objects_in(node.get("elements"))))
        case {"type": kind, "rows": list(rows)} if kind in _TABLES:
            return _lines(f"| {' | '.join(map(_cell_words, row))} |" for row in rows if isinstance(row, list))
        case dict() if node.get("type") not in ("actions", "context_actions", "image", "input"):
            return _lines(_block_words(node.get(part)) for part in _PARTS)
        case list():
            return _lines(map(_block_words, node))
    return ""


def _cell_words(cell: Json) -> str:
    """A line break or a bar would end the cell. A link's own bar stays."""
    words = " ".join(_block_words(cell).splitlines())
    return re.sub(r"(<[^<>]*>)|\|", lambda found: found[1] or r"\|", words)


def _escaped(*texts: str) -> str:
    return html.escape(_lines(texts), quote=False)


def _lines(texts: Iterable[str | None]) -> str:
    return "\n".join(filter(None, texts))
