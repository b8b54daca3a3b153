"""markdown-it, set up for chat and held to a budget."""

import re
from collections import Counter
from functools import cache
from typing import Any, cast
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.parser_inline import ParserInline
from markdown_it.rules_block import StateBlock, paragraph
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType

from channel_sdk.rendering._emphasis import ChatState
from channel_sdk.rendering._verbatim import bare_url, formula_block, not_a_block, verbatim

#: The parser's steps in one reply. Each is enough for hundreds of pages of Markdown.
MAX_BLOCK_STEPS = 150_000
MAX_INLINE_STEPS = 200_000
#: Characters in one paragraph. Some of markdown-it's inline rules are quadratic in this.
MAX_PARAGRAPH = 100_000
#: Levels of blocks (a list takes two). markdown-it drops all that lies deeper than 20.
MAX_DEPTH = 16

_NOT_IN_URLS = re.compile(r"""[\s<>"`|\\\x00-\x1f\x7f]""")


class TooComplex(Exception):
    """The text has more blocks than are worth laying out."""


def parse(markdown: str) -> list[Token]:
    return _parser().parse(markdown, Counter())


class _ChatMarkdown(MarkdownIt):
    """Leaves addresses as they were written. The layout decides which of them become links."""

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return _NOT_IN_URLS.sub(lambda match: quote(match[0]), url)

    def normalizeLinkText(self, link: str) -> str:
        return link


class _ChatInline(ParserInline):
    """Gives the rules a `ChatState`."""

    def parse(self, src: str, md: MarkdownIt, env: EnvType, tokens: list[Token]) -> list[Token]:
        state = ChatState(src, md, env, tokens)
        self.tokenize(state)
        for rule in self.ruler2.getRules(""):
            rule(state)
        return state.tokens


@cache
def _parser() -> MarkdownIt:
    parser = _ChatMarkdown()
    parser.inline = _ChatInline()
    parser.configure("commonmark", {"html": False}).enable(["table", "strikethrough"])
    # A definition would swallow a line such as "[Note]: important", and each use would repeat its address.
    parser.disable("reference")
    parser.block.ruler.before("table", "budget", _block_budget, {"alt": ["paragraph", "blockquote"]})
    parser.block.ruler.before("table", "formula", formula_block, {"alt": ["paragraph"]})
    parser.block.ruler.after("code", "not_a_block", not_a_block)
    parser.core.ruler.after("block", "budget", _count_blocks)
    parser.inline.ruler.before("text", "budget", _inline_budget)
    parser.inline.ruler.after("text", "bare_url", cast(Any, bare_url))
    parser.inline.ruler.after("text", "verbatim", cast(Any, verbatim))
    # The rules are compiled on first use, which must not happen in two threads at once.
    parser.parse("*ready*", Counter())
    return parser


def _count_blocks(state: StateBlock | StateCore) -> None:
    if len(state.tokens) + state.env["block_steps"] > MAX_BLOCK_STEPS:
        raise TooComplex


def _block_budget(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Also called, silently, for each line that might end a block: a quote can look at every later line."""
    state.env["block_steps"] += 1
    _count_blocks(state)
    return not silent and state.level >= MAX_DEPTH and paragraph(state, start, end, silent)


def _inline_budget(state: StateInline, silent: bool) -> bool:
    """Take the rest of a paragraph as text once the budget is spent."""
    # Looking ahead for the end of a link's label costs several times as much as a plain step.
    state.env["inline_steps"] += 4 if silent else 1
    if state.env["inline_steps"] <= MAX_INLINE_STEPS and len(state.src) <= MAX_PARAGRAPH:
        return False
    if not silent:
        state.pending += state.src[state.pos : state.posMax]
    state.pos = state.posMax
    return True
