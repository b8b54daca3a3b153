"""The dialects with one-character markers and no way to escape them."""

import html
import re
from collections.abc import Callable

from channel_sdk.rendering._dialect import ZERO_WIDTH_SPACE, Dialect
from channel_sdk.rendering._markdown import triple_fenced
from channel_sdk.rendering._spans import Span

#: A marker that could open a style, and so vanish. One inside a word cannot.
_MARKER = re.compile(r"`|(?<![A-Za-z0-9])[*_~]|^\s?[>-]", re.MULTILINE)
_SLACK_PING = re.compile(r"@(?=(?:channel|everyone|here)(?![a-z0-9]))", re.IGNORECASE)


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


class _SingleMarkers(Dialect):
    def bold(self, inner: str) -> str:
        return self.surround(inner, "*")

    def italic(self, inner: str) -> str:
        return self.surround(inner, "_")

    def code(self, text: str) -> str:
        return text if "`" in text else f"`{text}`"

    def code_block(self, text: str, language: str) -> str:
        return triple_fenced(text)

    def _literal(self, text: str, can_link: Callable[[str], bool]) -> list[Span]:
        # Only a code block shows markers for certain.
        return [Span(text, "code_block")] if _MARKER.search(text) else super()._literal(text, can_link)


class SlackMrkdwn(_SingleMarkers):
    """For a message's `text`."""

    link_prefixes = ("http://", "https://", "mailto:")

    def escape(self, text: str) -> str:
        return _SLACK_PING.sub(f"@{ZERO_WIDTH_SPACE}", _escape(text))

    def code(self, text: str) -> str:
        return super().code(_escape(text))

    def code_block(self, text: str, language: str) -> str:
        return super().code_block(_escape(text), language)

    def link(self, text: str, url: str) -> str:
        return f"<{_escape(url)}|{self.escape(text)}>"

    def url(self, url: str) -> str:
        return f"<{_escape(url)}>"


class WhatsAppMarkup(_SingleMarkers):
    """WhatsApp has no links with labels, so an address follows its label."""

    bullet = "- "
