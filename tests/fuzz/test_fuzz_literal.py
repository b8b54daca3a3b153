"""Text that a model meant literally arrives as it was written, and its Markdown still takes effect.

Replies are generated from paths, patterns, formulas, names, links, lists and CJK text among ordinary
Markdown. The text, styles and addresses that each parser of `platform_parsers` finds are compared with those
that were meant, and no invisible space may be inside a path, a pattern or a name. Text that reads both as
Markdown and as literal is left out. No live client is used.
"""

import re
from itertools import groupby
from random import Random
from urllib.parse import unquote

import literal_texts
import platform_parsers
import pytest
from fuzz_rig import EXAMPLES, SEED
from platform_parsers import STYLES, Run

from channel_sdk import rendering

DIALECTS = {
    "plain": rendering.PlainText(),
    "telegram": rendering.TelegramHtml(),
    "matrix": rendering.MatrixHtml(),
    "slack": rendering.SlackMrkdwn(),
    "whatsapp": rendering.WhatsAppMarkup(),
    "discord": rendering.DiscordMarkdown(),
    "mattermost_phone": rendering.MattermostMarkdown(),
    "mattermost_web": rendering.MattermostMarkdown(),
    "teams": rendering.TeamsMarkdown(),
}
UNSEEN = "\u200b\u200a"
every_platform = pytest.mark.parametrize("name", DIALECTS)


@pytest.fixture(scope="module")
def installed():
    with platform_parsers.installed() as parsers:
        yield parsers


@pytest.fixture
def read(name, request):
    if name == "plain":
        return lambda text: [Run(text)]
    return getattr(platform_parsers, name, None) or getattr(request.getfixturevalue("installed"), name)


def seen(runs):
    """Return the text, with the address of each link after its label unless the two are the same."""
    text = ""
    for address, group in groupby(runs, lambda run: run.address):
        label = re.sub(f"[{UNSEEN}]", "", "".join(run.text for run in group))
        is_same = not address or re.fullmatch(rf"(mailto:|http://)?{re.escape(label)}/?", unquote(address))
        text += label if is_same else f"{label} ({unquote(address)})"
    return " ".join(text.split())


def with_style(runs, style):
    text = "".join(run.text for run in runs if style in map(STYLES.get, run.styles))
    return re.sub(rf"[\s{UNSEEN}]", "", text)


def shown(name, read, markdown, limit=4000, method="render"):
    pieces = getattr(DIALECTS[name], method)(markdown, limit)
    assert all(len(piece.text) <= limit for piece in pieces)
    return [run for piece in pieces for run in (*read(piece.text), Run("\n"))]


def check_reply(name, read, parts, limit):
    markdown = "".join(part.written for part in parts)
    runs = shown(name, read, markdown, limit)
    expected = ""
    for part in parts:
        keeps_a_mark = name == "plain" and part.style and part.written.startswith("~~")
        expected += f"~{part.shown}~" if keeps_a_mark else part.shown or part.written
    assert seen(runs) == " ".join(expected.split()), markdown
    exact = "".join(run.text for run in runs)
    for word in (word for part in parts if part.is_copied for word in (part.shown or part.written).split()):
        assert word in exact, markdown
    if name != "plain" and all(part.style != "any" for part in parts):
        for style in ("bold", "italic", "strike"):
            words = "".join(part.shown for part in parts if part.style == style)
            assert with_style(runs, style) == words.replace(" ", ""), markdown


@every_platform
def test_literal_text_arrives_as_written_among_markdown(name, read):
    random = Random(SEED)
    for _ in range(EXAMPLES * 3):
        check_reply(name, read, literal_texts.reply(random), random.choice((4000, 4000, 400)))


@every_platform
def test_a_notice_arrives_as_written(name, read):
    random = Random(SEED)
    for _ in range(EXAMPLES):
        text = " ".join(literal_texts.literal(random) for _ in range(3))
        assert seen(shown(name, read, text, method="render_literal")) == text


@every_platform
@pytest.mark.parametrize(
    ("markdown", "text", "bold"),
    [
        ("**注意：**请先备份", "注意：请先备份", "注意："),
        ("これは**「重要」**です", "これは「重要」です", "「重要」"),
        ("**설정(config)**을", "설정(config)을", "설정(config)"),
        ("**社区：**Fable 与**有效**。", "社区：Fable 与有效。", "社区：有效"),
        ("**bold** and __two words__", "bold and two words", "boldtwowords"),
    ],
)
def test_bold_text_is_bold_and_has_no_stars(name, read, markdown, text, bold):
    runs = shown(name, read, markdown)
    assert seen(runs) == text
    assert with_style(runs, "bold") == ("" if name == "plain" else bold)


@every_platform
@pytest.mark.parametrize("limit", [4000, 24])
@pytest.mark.parametrize(
    "markdown",
    [
        "2. a\n5. b\n9. c",
        "3. a\n2. b\n1. c",
        "1969. a\n\n1989. b",
        "007. a\n008. b",
        "2. a\n   1. b\n5. c\n   1. d",
        "- a\n  1. b\n- c\n  1. d",
        "1. aaaaaaaa\n   1. bbbb\n   2. c\n   3. d\n2. e",
    ],
)
def test_a_list_has_the_numbers_that_were_written(name, read, markdown, limit):
    assert re.findall(r"\d+", seen(shown(name, read, markdown, limit))) == re.findall(r"\d+", markdown)
