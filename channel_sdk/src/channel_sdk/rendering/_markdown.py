"""The dialects that are Markdown themselves, and escape with a backslash."""

import html
import re

from channel_sdk.rendering._dialect import ZERO_WIDTH_SPACE, Dialect
from channel_sdk.rendering._spans import Span

_ENTITY = r"&(?=#?\w{1,32};)"
#: An underscore inside a word means nothing, so snake_case stays as it is.
_MARKERS = r"[\\`*\[\]~|]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])"
_LINE_START = re.compile(r"^( *+(?:\d{1,9}(?=[.)](?:\s|$)))?+)((?<=\d)[.)]|[-+=#>])", re.MULTILINE)
_IN_DESTINATION = re.compile(rf"[()]|{_ENTITY}")
#: More than three columns would begin a code block, in which the escapes would show.
_DEEP_INDENT = re.compile(r"^(?: {4}| {0,3}\t)[ \t]*", re.MULTILINE)
_CLOSING_HASHES = re.compile(r"(?<= )#(?=#* *$)")
_BACKTICKS = re.compile(r"`+")
_THIRD_BACKTICK = re.compile(r"(?<=``)(?=`)")
_DISCORD_PING = re.compile(r"@(?=everyone|here)|(?<=<)@")
_MATTERMOST_PING = re.compile(
    r"(?<![a-z0-9])@(?=\w)|@(?=(?:all|channel|here)(?![a-z0-9]))", re.IGNORECASE | re.ASCII
)
_LINE_BREAK = re.compile(r"(?<!\n)\n(?!\n)")


def triple_fenced(text: str, language: str = "") -> str:
    """Write a code block where no fence is longer than three backticks, so three in the code would end it."""
    return f"```{language}\n{_THIRD_BACKTICK.sub(ZERO_WIDTH_SPACE, text)}\n```"


def _backslashed(match: re.Match[str]) -> str:
    return "\\" + match[0]


def _backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in _BACKTICKS.findall(text))])


def _keep_indentation(text: str) -> str:
    return _DEEP_INDENT.sub(lambda indent: "\u00a0" * len(indent[0].expandtabs(4)), text)


class _Markdown(Dialect):
    bullet = "- "
    link_prefixes: tuple[str, ...] = ("http://", "https://", "mailto:")
    _special = re.compile(f"{_MARKERS}|<|{_ENTITY}")

    def escape(self, text: str) -> str:
        return _LINE_START.sub(r"\1\\\2", self._special.sub(_backslashed, _keep_indentation(text)))

    def bold(self, inner: str) -> str:
        return self.surround(inner, "**")

    def italic(self, inner: str) -> str:
        return self.surround(inner, "*")

    def strike(self, inner: str) -> str:
        return self.surround(inner, "~~")

    def heading(self, inner: str, level: int) -> str:
        return "#" * level + " " + _CLOSING_HASHES.sub(r"\\#", inner.replace("\n", " "))

    def code(self, text: str) -> str:
        fence = _backticks(text, 1)
        padding = " " if "`" in text or text[0] == text[-1] == " " else ""
        return f"{fence}{padding}{text}{padding}{fence}"

    def code_block(self, text: str, language: str) -> str:
        fence = _backticks(text, 3)
        return f"{fence}{language}\n{text}\n{fence}"

    def link(self, text: str, url: str) -> str:
        destination = _IN_DESTINATION.sub(_backslashed, url)
        return f"[{self.escape(text)}]({destination})"

    def url(self, url: str) -> str:
        return f"<{url}>"

    def join(self, parts: list[str]) -> str:
        for index in range(1, len(parts)):
            if parts[index].startswith("[") and parts[index - 1].endswith("!"):  # It would make an image.
                parts[index - 1] = parts[index - 1][:-1] + "\\!"
        return "".join(parts)

    def _leaf(self, span: Span) -> str:
        return _keep_indentation(span.text) if span.kind == "marker" else super()._leaf(span)


class DiscordMarkdown(_Markdown):
    """Addresses stand in angle brackets, which turns their previews off."""

    link_prefixes = ("http://", "https://")

    def escape(self, text: str) -> str:
        return super().escape(_DISCORD_PING.sub(f"@{ZERO_WIDTH_SPACE}", text))

    def heading(self, inner: str, level: int) -> str:
        return super().heading(inner, level) if level <= 3 else self.bold(inner)

    def code(self, text: str) -> str:
        return self.escape(text) if "``" in text else super().code(text)  # Three would begin a block.

    def code_block(self, text: str, language: str) -> str:
        return triple_fenced(text, language)

    def link(self, text: str, url: str) -> str:
        return f"[{self.escape(text)}](<{url}>)"


class MattermostMarkdown(_Markdown):
    """Mattermost has no switch for mentions, so each one outside code is broken, a group's included."""

    has_tables = True

    def escape(self, text: str) -> str:
        # Dollar signs can enclose a formula.
        return super().escape(_MATTERMOST_PING.sub(f"@{ZERO_WIDTH_SPACE}", text)).replace("$", "\\$")

    def url(self, url: str) -> str:
        return self.link(url, url) if _MATTERMOST_PING.search(url) else super().url(url)


class TeamsMarkdown(_Markdown):
    """For `textFormat="markdown"`, which has no headings, has lists only on the desktop, and honours HTML."""

    bullet = "• "
    _special = re.compile(_MARKERS)

    def escape(self, text: str) -> str:
        return _LINE_BREAK.sub("  \n", super().escape(html.escape(text, quote=False)))

    def heading(self, inner: str, level: int) -> str:
        return self.bold(inner)

    def url(self, url: str) -> str:
        return url if self.escape(url) == url else self.link(url, url)
