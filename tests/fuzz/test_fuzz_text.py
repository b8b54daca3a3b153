"""Internal tags, the splitter, and each platform's renderer."""

import re

import pytest
from fuzz_rig import fuzz, soup
from hypothesis import strategies as st

from channel_sdk import split_message, text_length
from channel_sdk.hosting import load_plugin
from channel_sdk.tags import visible_reply, visible_so_far
from router_core import DEFAULT_MAX_LENGTHS, strip_internal_tags

TAG_PARTS = (
    "<internal>",
    "</internal>",
    "<think>",
    "</think>",
    "<mm:think a='>'>",
    "<think/>",
    "<inter",
    "nal>",
)
TAG_TOKENS = (*TAG_PARTS, "<", "</", ">", "/", "think", " ", "\n", "word", "a" * 250)
CODE_TOKENS = ("`", "``", "```", "\n```\n", "~~~", "\\", "> ", "- ")
PROSE_TOKENS = ("word", " ", "\n", "\r\n", "    ", "한", "e\u0301", "🇰🇷", "👩‍👩‍👧", "\ud83d", "x" * 30)
FENCE_TOKENS = ("\n```\n", "\n```py\n", "\n~~~~\n", "\n> ```\n", "\n- ```\n", "\n> ", "```", "`")
INLINE_TOKENS = (
    "**",
    "_",
    "~~",
    "[a](",
    "https://example.org/a_b",
    ")",
    "<",
    "&",
    "\\",
    "\n# ",
    "\n1. ",
    "@all",
)
UNITS = st.sampled_from(["codepoints", "utf16", "utf8"])


@fuzz(soup(*TAG_TOKENS, *CODE_TOKENS), st.integers(1, 12), share=3)
def test_a_stream_shows_what_the_whole_text_shows(text, size):
    # A closer takes back what is before it, at the latest once its line has ended.
    settled = max((line.end() + 1 for line in re.finditer(r"(?i)</think[^>]*.*", text)), default=0)
    for end in range(settled, len(text), size):
        assert visible_reply(text).startswith(visible_so_far(text[:end]).rstrip())


@fuzz(soup(*TAG_TOKENS), share=3)
def test_without_code_no_opener_is_left(text):
    text = text.replace("`", "").replace("~", "")
    for strip in (strip_internal_tags, visible_reply):
        assert not re.search("<(internal|think)>", strip(text), re.IGNORECASE | re.ASCII)


@fuzz(soup(*TAG_TOKENS, *CODE_TOKENS), soup(*TAG_TOKENS, *CODE_TOKENS), share=3)
def test_a_closed_block_is_hidden_whatever_stands_around_it(before, after):
    for strip in (strip_internal_tags, visible_reply):
        assert "SECRET" not in strip(f"{before}<internal>SECRET</internal>{after}")


@fuzz(soup(*PROSE_TOKENS, *FENCE_TOKENS, max_size=60), st.integers(4, 60), UNITS, share=5)
def test_pieces_fit_and_keep_all_that_is_visible_in_order(text, limit, unit):
    pieces = split_message(text, limit, unit)
    assert all(piece.strip() and text_length(piece, unit) <= limit for piece in pieces)
    sent = iter("".join(pieces))
    # Fences are written anew at a cut, with the marks of the quote around them.
    assert all(character in sent for character in re.sub(r"[\s`~>]", "", text))
    if "```" not in text and "~~~" not in text:
        assert "".join("".join(pieces).split()) == "".join(text.split())


@pytest.mark.parametrize("name", sorted(DEFAULT_MAX_LENGTHS))
def test_rendered_pieces_fit(name):
    manifest = load_plugin("channel", name).manifest
    render = manifest.markup.render if manifest.markup else None

    @fuzz(soup(*PROSE_TOKENS, *FENCE_TOKENS, *INLINE_TOKENS, max_size=60), st.integers(40, 120), share=0.5)
    def search(text, limit):
        unit = manifest.length_unit
        pieces = [p.text for p in render(text, limit, unit)] if render else split_message(text, limit, unit)
        assert all(piece.strip() and text_length(piece, unit) <= limit for piece in pieces)

    search()
