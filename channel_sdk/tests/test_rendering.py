import subprocess
import sys

import pytest

from channel_sdk import Piece
from channel_sdk.rendering import (
    Dialect,
    DiscordMarkdown,
    MatrixHtml,
    MattermostMarkdown,
    PlainText,
    SlackMrkdwn,
    TeamsMarkdown,
    TelegramHtml,
    WhatsAppMarkup,
)

PLAIN, TELEGRAM, MATRIX, SLACK = PlainText(), TelegramHtml(), MatrixHtml(), SlackMrkdwn()
DISCORD, MATTERMOST, TEAMS, WHATSAPP = (
    DiscordMarkdown(),
    MattermostMarkdown(),
    TeamsMarkdown(),
    WhatsAppMarkup(),
)
every_dialect = pytest.mark.parametrize(
    "dialect",
    [PLAIN, TELEGRAM, MATRIX, SLACK, DISCORD, MATTERMOST, TEAMS, WHATSAPP],
    ids=lambda dialect: type(dialect).__name__,
)
TABLE = "| Name | Qty |\n|---|---|\n| 茶 | **12** |"
ALIGNED = "Name | Qty\n-----+----\n茶   | 12"


def texts(dialect, markdown, limit=4000, unit="codepoints"):
    return [piece.text for piece in dialect.render(markdown, limit, unit)]


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        (PLAIN, "T\n\nb i ~s~ c\nl (http://e.org)\n\n• x"),
        (
            TELEGRAM,
            '<b>T</b>\n\n<b>b</b> <i>i</i> <s>s</s> <code>c</code>\n<a href="http://e.org">l</a>\n\n• x',
        ),
        (
            MATRIX,
            '<h1>T</h1><b>b</b> <i>i</i> <s>s</s> <code>c</code><br><a href="http://e.org">l</a><br><br>• x',
        ),
        (SLACK, "*T*\n\n*b* _i_ ~s~ `c`\n<http://e.org|l>\n\n• x"),
        (WHATSAPP, "*T*\n\n*b* _i_ ~s~ `c`\nl (http://e.org)\n\n- x"),
        (DISCORD, "# T\n\n**b** *i* ~~s~~ `c`\n[l](<http://e.org>)\n\n- x"),
        (MATTERMOST, "# T\n\n**b** *i* ~~s~~ `c`\n[l](http://e.org)\n\n- x"),
        (TEAMS, "**T**\n\n**b** *i* ~~s~~ `c`  \n[l](http://e.org)\n\n• x"),
    ],
)
def test_each_dialect_writes_the_usual_elements(dialect, expected):
    assert texts(dialect, "# T\n**b** _i_ ~~s~~ `c`\n[l](http://e.org)\n* x") == [expected]


@pytest.mark.parametrize(
    ("dialect", "markdown", "expected"),
    [
        (PLAIN, "3. a\n   - b\n4. c\n\n> d\n> e", "3. a\n   • b\n4. c\n\n> d\n> e"),
        (PLAIN, "2*3*4 is not 2**8 + 2**9, see __init__.py", "2*3*4 is not 2**8 + 2**9, see __init__.py"),
        (PLAIN, "#", "#"),
        (PLAIN, "42.", "42."),
        (PLAIN, TABLE, ALIGNED),
        (DISCORD, TABLE, f"```\n{ALIGNED}\n```"),
        (MATTERMOST, TABLE, "| Name | Qty |\n| --- | --- |\n| 茶 | **12** |"),
        (DISCORD, "1. Run:\n   ```sh\n   a\n     b\n   ```\n2. Go", "1. Run:\n```sh\na\n  b\n```\n\n2. Go"),
        (
            DISCORD,
            "**https://e.org/a**, (https://e.org/b_(c)).",
            "**<https://e.org/a>**, (<https://e.org/b_(c)>).",
        ),
        (MATTERMOST, "````\n```\n````", "````\n```\n````"),
        (MATTERMOST, "![cat](http://e.org/c.png)", "[cat](http://e.org/c.png)"),
        (MATTERMOST, "\\![cat](http://e.org/c.png)", "\\![cat](http://e.org/c.png)"),
        (TELEGRAM, "<b>a</b> & b", "&lt;b&gt;a&lt;/b&gt; &amp; b"),
        (TELEGRAM, "[a](javascript:x()) [b](tg://user?id=1)", "a (javascript:x()) b (tg://user?id=1)"),
        (MATRIX, "[a](mailto:a@e.org)", '<a href="mailto:a@e.org">a</a>'),
        (TELEGRAM, '[a](<http://e.org/"é>)', '<a href="http://e.org/%22é">a</a>'),
        (TELEGRAM, "[https://bank.example](http://e.org)", "https://bank.example (http://e.org)"),
        (TEAMS, "<at>all</at>", "&lt;at&gt;all&lt;/at&gt;"),
    ],
)
def test_particular_cases(dialect, markdown, expected):
    assert texts(dialect, markdown) == [expected]


@every_dialect
@pytest.mark.parametrize(
    "url", ["https://example.org/build_log", "https://e.org/_a_/*b*/~c~/é_", "http://e.org/@all"]
)
def test_addresses_and_snake_case_are_unchanged(dialect, url):
    for markdown in (f"See {url} for max_line_length", f"See [it]({url}) for max_line_length"):
        (text,) = texts(dialect, markdown)
        assert url in text
        assert text.endswith(" for max_line_length")


@every_dialect
def test_code_is_unchanged(dialect):
    code = "if a[0] * b_ @here:\n\n\t\\n **c**"
    assert code in texts(dialect, f"```py\n{code}\n```")[0]
    assert "*a* _b_ @all" in texts(dialect, "`*a* _b_ @all`")[0]


@pytest.mark.parametrize(
    ("dialect", "markdown", "ping"),
    [
        (DISCORD, "@everyone lunch", "@everyone"),
        (DISCORD, "<@&123>", "@&123"),
        (SLACK, "<!channel> `<!here>` [a](!everyone)", "<!"),
        (MATTERMOST, "_@ALL_ x.@all a@all &#64;all", "@all"),
        (MATTERMOST, "@developers", "@developers"),
        (MATRIX, "@room", "@room"),
        (TELEGRAM, "@mara", "@mara"),
    ],
)
def test_nobody_is_pinged(dialect, markdown, ping):
    for (piece,) in (dialect.render(markdown, 99, "utf8"), dialect.render_literal(markdown, 99, "utf8")):
        assert ping not in f"{piece.text} {piece.plain_text}".lower()


@pytest.mark.parametrize(
    ("dialect", "markdown", "limit", "expected"),
    [
        (TELEGRAM, "&&&&&", 10, ["&amp;&amp;", "&amp;&amp;", "&amp;"]),
        (TELEGRAM, "**aa bb cc**", 12, ["<b>aa bb</b>", "<b>cc</b>"]),
        (TELEGRAM, "[a](http://e.org/bcd)", 20, ["a (http://e.org/bcd)"]),
        (DISCORD, "a\nb c d", 5, ["a", "b c d"]),
        (DISCORD, "a" * 2001, 2000, ["a" * 2000, "a"]),
        (DISCORD, "- abcdefgh", 6, ["- abcd", "efgh"]),
        (DISCORD, "```py\n  a\n  b\n```", 13, ["```py\n  a\n```", "```py\n  b\n```"]),
        (SLACK, "> aa bb", 5, ["> aa", "> bb"]),
        (SLACK, "一" * 30 + "http://e.org/a", 40, ["一" * 30, "<http://e.org/a>"]),
    ],
)
def test_pieces_are_measured_after_escaping_and_carry_their_styles(dialect, markdown, limit, expected):
    assert texts(dialect, markdown, limit) == expected


@every_dialect
def test_the_unit_is_heeded(dialect):
    assert texts(dialect, "🚀" * 8, 10, "utf16") == ["🚀" * 5, "🚀" * 3]


def test_telegram_gets_no_more_entities_than_it_reads():
    assert [text.count("<b>") for text in texts(TELEGRAM, "**a** " * 150)] == [100, 50]


def test_matrix_has_a_plain_body():
    assert MATRIX.render("**a** < [b](http://e.org)", 99, "utf8") == [
        Piece('<b>a</b> &lt; <a href="http://e.org">b</a>', "a < b (http://e.org)")
    ]


def test_plain_text_for_platforms_without_newlines():
    assert texts(PlainText(lines="separate"), "a\n\n```\n b\rc\n```") == ["a", " b", "c"]
    assert texts(PlainText(lines="join"), "a\n\n- b\n- c") == ["a • b • c"]
    with pytest.raises(ValueError, match="lines"):
        PlainText(lines="drop")


def test_defusing_applies_to_each_piece_before_it_is_measured():
    dialect = PlainText(defuse=lambda text: text.replace("\x01", "").replace("/", "_/"))
    assert texts(dialect, "/a /b", 5) == ["_/a", "_/b"]
    assert texts(dialect, "a\n\x01\x01\x01\x01\x01\nb", 5) == ["a", "b"]


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        (DISCORD, "[ok](http://e.org) ||rm||", "\\[ok\\](<http://e.org>) \\|\\|rm\\|\\|"),
        (SLACK, "rm *a* <http://e.org|ok>", "```\nrm *a* &lt;http://e.org|ok&gt;\n```"),
        (WHATSAPP, "Delete my_file? yes A1", "Delete my_file? yes A1"),
        (MATRIX, "a  b\n c", "a \u00a0b<br>\u00a0c"),
        (PLAIN, "rm\r\x1b[2K \u202etxt\r\n**a**", "rm\\r\\x1b[2K \\u202etxt\n**a**"),
    ],
)
def test_literal_text_hides_nothing(dialect, text, expected):
    assert [piece.text for piece in dialect.render_literal(text, 99, "utf8")] == [expected]


@pytest.mark.parametrize(
    "markdown",
    [
        "**a** " * 20_000 + "z",
        ("|a" * 300 + "|\n" + "|-" * 300 + "|\n" + "b\n" * 200) + "z",
        "[a " * 20_000 + "z",
        "> # a\nb\n" * 5000 + "z",
    ],
    ids=["paragraph", "cells", "brackets", "quotes"],
)
def test_text_past_the_parsers_budget_is_sent_as_written(markdown):
    assert texts(PLAIN, markdown, 200_000) == [markdown]


def test_an_address_past_the_parsers_budget_is_unchanged():
    assert texts(DISCORD, "a " * 60_000 + "http://e.org/_a_")[-1].endswith("<http://e.org/_a_>")


def test_a_plugin_can_bring_a_dialect():
    class BBCode(Dialect):
        link_prefixes = ("https://",)

        def escape(self, text):
            return text.replace("[", "&#91;")

        def bold(self, inner):
            return f"[b]{inner}[/b]"

        def link(self, text, url):
            return f"[url={url.replace(']', '%5D')}]{self.escape(text)}[/url]"

    assert texts(BBCode(), "**[a bb**", 13) == ["[b]&#91;a[/b]", "[b]bb[/b]"]
    assert texts(BBCode(), "[a](https://e.org)") == ["[url=https://e.org]a[/url]"]


def test_declaring_a_dialect_loads_no_parser():
    code = "import sys, channel_sdk.rendering as r; r.MatrixHtml(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "channel_sdk.rendering" in loaded
    assert not {"markdown_it", "regex"} & set(loaded)
