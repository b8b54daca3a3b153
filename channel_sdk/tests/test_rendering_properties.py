"""What holds for every dialect, limit and unit."""

import json
import re
from pathlib import Path

import dialect_checkers as check
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from channel_sdk import rendering, text_length

EXAMPLES = Path(__file__).parents[3] / "shared/data/commonmark-examples.json"
DIALECTS = {
    "plain": (rendering.PlainText(), str),
    "markdown": (rendering.Markdown(), check.commonmark),
    "telegram": (rendering.TelegramHtml(), check.telegram),
    "matrix": (rendering.MatrixHtml(), check.matrix),
    "slack": (rendering.SlackMrkdwn(), check.slack),
    "whatsapp": (rendering.WhatsAppMarkup(), check.whatsapp),
    "discord": (rendering.DiscordMarkdown(), check.discord),
    "mattermost": (rendering.MattermostMarkdown(), check.mattermost),
    "teams": (rendering.TeamsMarkdown(), check.teams),
}
#: Greek letters stand for the words, as no markup uses them.
PARTS = [
    *(
        "α",
        "βγ",
        "δεζηθικλμνξ",
        "🚀",
        " ",
        " ",
        "\n",
        "\n",
        "\n\n",
        "    ",
        "\t",
        "**",
        "*",
        "_",
        "~~",
        "`",
        "``",
    ),
    *(
        "\n```py\n",
        "\n```\n",
        "\n- ",
        "\n  - ",
        "\n1. ",
        "\n> ",
        "\n# ",
        "|",
        "\n|π|ρ|\n|-|-|\n",
        "\\",
        "!",
        "-",
    ),
    *(
        "<",
        ">",
        "&",
        "&lt;",
        "&#64;all ",
        "<b>",
        "<!here>",
        "<@1>",
        " @everyone ",
        " @room ",
        "[",
        "]",
        "=",
        "#",
    ),
    *(" [σ τ](https://e.org/?a=1&b_) ", " https://e.org/_a_ ", " ![υ](http://e.org) ", " [φ](tg://x) "),
]
TEXTS = st.lists(st.sampled_from(PARTS), max_size=40).map("".join)
UNITS = st.sampled_from(["codepoints", "utf16", "utf8"])
seeded = settings(derandomize=True, max_examples=80, deadline=None)
every_dialect = pytest.mark.parametrize("name", DIALECTS)


def shown(name, text, limit, unit="codepoints", method="render"):
    dialect, read = DIALECTS[name]
    pieces = getattr(dialect, method)(text, limit, unit)
    for piece in pieces:
        for part in (piece.text, piece.text if piece.plain_text is None else piece.plain_text):
            assert part.strip()
            assert text_length(part, unit) <= limit
    return "\n".join(read(piece.text) for piece in pieces)


def words(text):
    return re.findall("[α-ω🚀]", text)


def visible(text):
    return re.sub(r"[\s\u200b]", "", text)


@every_dialect
@seeded
@given(text=TEXTS, limit=st.integers(5, 150), unit=UNITS)
def test_pieces_are_valid_and_fit_and_no_word_is_lost(name, text, limit, unit):
    assert words(shown(name, text, limit, unit)) == words(text)


@every_dialect
@seeded
@given(text=TEXTS, limit=st.integers(30, 150), unit=UNITS)
def test_literal_text_shows_every_character(name, text, limit, unit):
    assert visible(shown(name, text, limit, unit, "render_literal")) == visible(text)


@every_dialect
@pytest.mark.parametrize("limit", [1, 2, 3, 4])
def test_a_limit_too_small_for_markup_still_gives_the_words(name, limit):
    pieces = DIALECTS[name][0].render("# a\n**b** `c`\n```\nd\n```", limit, "utf8")
    assert visible("".join(piece.text for piece in pieces)).translate(dict.fromkeys(b"#*`")) == "abcd"
    assert all(len(piece.text) <= limit for piece in pieces)


@pytest.mark.skipif(not EXAMPLES.exists(), reason="the CommonMark examples are not here")
@every_dialect
def test_every_commonmark_example_renders_validly_and_keeps_its_letters(name):
    examples = [example["markdown"] for example in json.loads(EXAMPLES.read_text("utf-8"))]
    assert len(examples) > 600
    reference = MarkdownIt("commonmark", {"html": False}).disable("reference")
    for markdown in examples:
        letters = re.findall(
            r"[^\W\d_]", check.html.unescape(re.sub("<.*?>", "", reference.render(markdown)))
        )
        for limit in (4000, 24):
            text = iter(shown(name, markdown, limit))
            assert all(letter in text for letter in letters), markdown


@every_dialect
@pytest.mark.parametrize(
    "text",
    [
        "> " * 60 + "α",
        "".join("  " * depth + "- α\n" for depth in range(40)),
        "[" * 60 + "α" + "](http://e.org)" * 60,
        "![" * 60 + "α" + "](http://e.org)" * 60,
        "*β **γ " * 60 + "α" + " δ** ε*" * 60,
        "|α|β|\n|-|-|\n|γ|δ|ε|",
        "[α]: β",
        "```α β\nγ\n```",
        '[α](http://e.org "β")',
    ],
    ids=range(9),
)
def test_what_a_markdown_parser_would_drop_is_kept(name, text):
    assert words(shown(name, text, 4000)) == words(text)
