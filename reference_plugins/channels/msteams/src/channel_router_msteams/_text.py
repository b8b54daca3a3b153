"""A message's words, and which of them are somebody else's."""

import html
import re

import attrs

from channel_sdk import Json

_MENTION = re.compile(r"<at(?: [^<>]*)?>([^<]*)</at>")
_MENTION_SPAN = re.compile(r'<span(?=[^<>]*"http://schema\.skype\.com/Mention")[^<>]*+>([^<]*)</span>')
_PLACEHOLDER = re.compile(r'<quoted messageId="[^"<>]*" ?/>')
#: Only whole entities: `html.unescape` by itself would spoil an address with `&copy=1` in it.
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|nbsp|#\d{1,7});")
_BLOCK = re.compile(r'<blockquote[^<>]*"http://schema\.skype\.com/(Reply|Forward)"')
_BLOCK_TAG = re.compile(r"(</?blockquote[^<>]*>)")
_ITEM_ID = re.compile(r'itemid="([^"]+)"')
_LINE_END = re.compile(r"(?:<br ?/?>|</(?:p|div|li|tr|pre|h\d|blockquote)>)(?:\r?\n)?")
_TAG = re.compile(r"<(?!/?at[ >])/?[a-z][^<>]*>")


@attrs.frozen
class Words:
    own: str
    #: The text of what is forwarded. None if nothing is.
    forwarded: str | None = None
    #: The message that a quoted block names.
    quoted_id: str | None = None


def readable(text: str) -> str:
    text = _MENTION.sub(r"@\1", _PLACEHOLDER.sub("", text))
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text).replace("\xa0", " ").strip()


def read_words(activity: Json) -> Words:
    """Where `text` has no placeholder for a quoted block it runs all the words together, so read the HTML."""
    text = activity.get("text") or ""
    copies = [each["content"] for each in activity.get("attachments") or () if _is_html(each)]
    markup = next((each for each in (text, *copies) if _BLOCK.search(each)), None)
    if markup is None:
        return Words(readable(text))
    words = _split(markup)
    if _PLACEHOLDER.search(text) and words.forwarded is None and markup is not text:
        return attrs.evolve(words, own=readable(text))
    return words


def _is_html(attachment: Json) -> bool:
    match attachment:
        case {"contentType": "text/html", "content": str()}:
            return True
    return False


def _split(markup: str) -> Words:
    parts: dict[str, list[str]] = {"own": [], "Reply": [], "Forward": []}
    kind, depth, quoted_id = "own", 0, None
    for part in _BLOCK_TAG.split(markup):
        if kind == "own" and (block := _BLOCK.match(part)):
            kind, depth = block[1], 0
            if kind == "Reply" and (item := _ITEM_ID.search(part)):
                quoted_id = quoted_id or item[1]
        parts[kind].append(part)
        depth += part.startswith("<blockquote") - part.startswith("</blockquote")
        if depth == 0:
            kind = "own"
    return Words(_flatten(parts["own"]), _flatten(parts["Forward"]) if parts["Forward"] else None, quoted_id)


def _flatten(parts: list[str]) -> str:
    markup = _MENTION_SPAN.sub(r"<at>\1</at>", "".join(parts))
    return readable(_TAG.sub("", _LINE_END.sub("\n", markup)))
