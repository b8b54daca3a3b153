"""Text on QQ: the tags that act in it, and the entities of guilds."""

import html
import re

_ACTS = re.compile(r"<(?=qqbot-|[@#]|emoji:|faceType)|@(?=everyone)", re.IGNORECASE)
_LINK = re.compile(r"(?:https?://|\bwww\.)[!-~]*[\w/=]", re.IGNORECASE | re.ASCII)


def defuse(text: str) -> str:
    """Break QQ's tags, and give the text as a guild takes it: the longer form, so the one to measure."""
    return escape(_ACTS.sub("\\g<0>\u200b", text))


def escape(text: str) -> str:
    return html.escape(text, quote=False)


def unescape(text: str) -> str:
    """Read QQ's three entities. `html.unescape` would also change the `&copy=` of an address."""
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def without_links(text: str) -> str:
    return _LINK.sub("[link removed]", text)
