"""What looks like Markdown and is not. tests/fuzz/test_fuzz_literal.py asks the platforms' parsers."""

import re
import time

import pytest

from channel_sdk import rendering

PLAIN, TELEGRAM, MATRIX = rendering.PlainText(), rendering.TelegramHtml(), rendering.MatrixHtml()
DISCORD, MATTERMOST = rendering.DiscordMarkdown(), rendering.MattermostMarkdown()
SLACK, WHATSAPP, TEAMS = rendering.SlackMrkdwn(), rendering.WhatsAppMarkup(), rendering.TeamsMarkdown()


def written(dialect, markdown):
    (piece,) = dialect.render(markdown, 4000)
    return piece.text


@pytest.mark.parametrize(
    "text",
    [
        *(r"\(a_1 + b_1\)", r"\[ \{x\} \]", r"$$a^* \, b^*$$", r"$\{x\}_1$ and $y_{2}$", "$5 and $6"),
        *("$$\na \\\\\n- b \\, c\n=\n$$", "\\[\n* x\n\\]", r"Match ^\d+\.\d+$", r"Use \. for a dot"),
        *(r"C:\Users\_x", r"\\server\share", r"C:\dir\*.txt", r"..\..\x", "C:\\dir\\\nnext", "cc \\\n-o a"),
        *('if __name__ == "__main__":', "x**n + y**n", "f(x)**2 + g(x)**2", "(a+b)*(c+d)*e", "a*b*c"),
        *("*.py,*.js", "**/*.py and src/**/*.js", "**/build/**", "COUNT(*), SUM(*)", "f(*args, **kwargs)"),
        *("_private and test_*", "a[i](x)", "vector<std::string>", "&amp; and &lt;b&gt;", "¯\\_(ツ)_/¯"),
        *(r'Use "^\[(.*)\]$"', r"请看：^\[(.*)\]$。"),
        *("_a in /_my_app_/b", "_a in s/-/_/g", ">= 5", "* * * * * backup", "匹配*.py和*.js"),
    ],
)
def test_literal_text_is_unchanged(text):
    assert written(PLAIN, text) == text


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        (r"\*a\* my\_name \[1\] \$5 \# \`b\`", "*a* my_name [1] $5 # `b`"),
        ("1\\. a\n\\- b\\\nc", "1. a\n- b\nc"),
        (r"**1\. a** \[b_c\](d) &#65;&eacute;", "<b>1. a</b> [b_c](d) Aé"),
        ("**bold** __two words__ __Note__", "<b>bold</b> <b>two words</b> <b>Note</b>"),
        (
            "**API**s, **A**rt **I**n, un**believ**able",
            "<b>API</b>s, <b>A</b>rt <b>I</b>n, un<b>believ</b>able",
        ),
        ("**.env** **/help** **src/** */new*", "<b>.env</b> <b>/help</b> <b>src/</b> <i>/new</i>"),
        ("***a*** **_b_** _**c**_", "<i><b>a</b></i> <b><i>b</i></b> <i><b>c</b></i>"),
        ("**a *b*** *c.* (*d*) *e*/*f*", "<b>a <i>b</i></b> <i>c.</i> (<i>d</i>) <i>e</i>/<i>f</i>"),
        ("**x**n here** **__init__**", "<b>x**n here</b> <b>__init__</b>"),
        (r"**C:\dir\** and *C:\a\_b*", "<b>C:\\dir\\</b> and <i>C:\\a\\_b</i>"),
        ("$5 is **low**, 6$ is *not*", "$5 is <b>low</b>, 6$ is <i>not</i>"),
        ("**$5** or **6$**", "<b>$5</b> or <b>6$</b>"),
        ("see[docs](https://e.org) [a](src/a.py)", 'see<a href="https://e.org">docs</a> a (src/a.py)'),
        ("**注意：**请先备份，用API*很*好", "<b>注意：</b>请先备份，用API<i>很</i>好"),
        ("これは**「重要」**です", "これは<b>「重要」</b>です"),
        ("**설정(config)**을", "<b>설정(config)</b>을"),
        (r"$6, 注意*重点* ^\d$", r"$6, 注意<i>重点</i> ^\d$"),
        ("A ($$), *good*, B ($$)", "A ($$), <i>good</i>, B ($$)"),
        ("A $$ [menu](https://e.org) B $$", 'A $$ <a href="https://e.org">menu</a> B $$'),
        ("**/var/log/** 1**st** so...*what*", "<b>/var/log/</b> 1<b>st</b> so...<i>what</i>"),
        ("**Haupt**menü und Daten**bank**", "<b>Haupt</b>menü und Daten<b>bank</b>"),
        ("**方案A**(推荐)，**方案B**(备选)", "<b>方案A</b>(推荐)，<b>方案B</b>(备选)"),
        ("$$\n\n**a**", "$$\n\n<b>a</b>"),
        ("- a\n  $$\n  b\n  $$\n- c", "• a\n<pre><code>$$\nb\n$$</code></pre>\n\n• c"),
    ],
)
def test_markdown_beside_it_still_takes_effect(markdown, expected):
    assert written(TELEGRAM, markdown) == expected


@pytest.mark.parametrize("text", [r"Open C:\Users\_x\*.txt or ^\d+\.\d+$", "x**n + y**n", r"So \(a_1 \, b\)"])
def test_no_character_vanishes_while_a_reply_streams(text):
    for end in range(1, len(text)):
        assert written(PLAIN, text[:end]) == text[:end].rstrip()


@pytest.mark.parametrize(
    ("dialect", "markdown", "expected"),
    [
        (PLAIN, "2. a\n5. b\n9. c", "2. a\n5. b\n9. c"),
        (PLAIN, "1. a\n1. b\n   1. c\n   1. d\n1. e", "1. a\n2. b\n   1. c\n   2. d\n3. e"),
        (PLAIN, "1. a\n1. b\n3. c", "1. a\n1. b\n3. c"),
        (DISCORD, "3. a\n2. b\n\nc\n\n1. d\n2. e", "3\\. a\n2\\. b\n\nc\n\n1. d\n2. e"),
        (MATTERMOST, "1. a\n   - b\n2. c", "1. a\n   - b\n2. c"),
        (MATTERMOST, "- a\n\n1. b", "- a\n\n1\\. b"),
        (DISCORD, "1. a\n- b\n2. c", "1. a\n\n- b\n\n2. c"),
        (MATTERMOST, "> 1. a\n\n1. b", "> 1. a\n\n1. b"),
        (MATTERMOST, "1. a\n   - b\n5. c", "1\\. a\n   - b\n\n5\\. c"),
        (TEAMS, "1969. a\n1989. b", "1969\\. a  \n1989\\. b"),
    ],
)
def test_a_list_keeps_its_numbers(dialect, markdown, expected):
    assert written(dialect, markdown) == expected


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        *((text, text) for text in ("a < b", "$5 and $6", r"C:\Users", "= 4")),
        (r"\\server\_a", r"\\\server\\\_a"),
        ("$x$ List<T> &amp;", "$x&#36; List&lt;T> &amp;amp;"),
        ("$5 `a$`", "&#36;5 `a$`"),
        ("a\n\\===", "a\n&#61;=="),
        ("# C#", "# C&#35;"),
        ('*"a" 2 * 3*', '*\u200b"a" 2 &#42; 3*'),
        ("e.org/2020/http://e.org/a", "e.org/2020/http://e.org/a"),
        ("www.e.org/~a", r"www\.e\.org/\~a"),
        ("[a](<http://e.org/(b>)", "[a](http://e.org/&#40;b)"),
        ("http://e.org/@all", "[`http://e.org/@all`](http://e.org/@all)"),
        ("http://e.org/a@b", "[http://e.org/a@b](http://e.org/a@b)"),
    ],
)
def test_mattermost_gets_only_escapes_that_both_of_its_parsers_read(markdown, expected):
    assert written(MATTERMOST, markdown) == expected


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("__init__.py", r"\_\_init\_\_.py (<http://e.org>)"),
        ("🎉 news", "🎉 news (<http://e.org>)"),
        ("@everyone", "@\u200beveryone (<http://e.org>)"),
        ("#12 | Fix", "[#12 | Fix](<http://e.org>)"),
        ("my_file 文档", "[my_file 文档](<http://e.org>)"),
    ],
)
def test_discord_gets_no_label_with_an_escape_or_an_emoji(label, expected):
    assert written(DISCORD, f"[{label}](http://e.org)") == expected


@pytest.mark.parametrize(
    "url",
    ["http://localhost:8000", "http://wiki/x.y", "mailto:a@example.org", "http://a.b@wiki", "http://e.org:0"],
)
def test_telegram_gets_an_address_that_it_would_drop_as_text(url):
    assert written(TELEGRAM, f"[docs]({url})") == f"docs ({url})"


@pytest.mark.parametrize("url", ["http://127.0.0.1:8000", "http://[::1]/", "https://例え.jp/"])
def test_telegram_links_the_addresses_that_it_takes(url):
    assert written(TELEGRAM, f"[docs]({url})") == f'<a href="{url}">docs</a>'


@pytest.mark.parametrize("dialect", [TELEGRAM, MATRIX])
@pytest.mark.parametrize("url", ["https://e.org/a", "https://e.org/?u=@room"])
def test_a_link_ends_at_chinese_punctuation(dialect, url):
    assert written(dialect, f"见{url}，好") == f'见<a href="{url}">{url}</a>，好'


@pytest.mark.parametrize("dialect", [SLACK, WHATSAPP])
@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("Run __init__.py, then a*b*c.", "Run `__init__.py`, then `a*b*c`."),
        (r"\*a\*", "`*a*`"),
        ("*.py is **new**", "`*.py` is *new*"),
        ("3~5天，7~10天，好~谢谢~", "3~5天，7~10天，好~谢谢~"),
        ("Lehrer*innen und Kund*innen", "Lehrer*innen und Kund*innen"),
        ("~/文档/_a_/文件.txt", "`~/文档/_a_/文件.txt`"),
        ("2 * 3 in ~5 or ~6 min, *or* my_var", "2 * 3 in ~5 or ~6 min, _or_ my_var"),
    ],
)
def test_without_escapes_a_word_whose_markers_would_pair_is_code(dialect, markdown, expected):
    assert written(dialect, markdown) == expected


@pytest.mark.parametrize("dialect", [SLACK, WHATSAPP])
@pytest.mark.parametrize(
    "word", ["/home/**me**/docs", "--name=**value**", "**bob**@e.org", "src/`name`.py", "**$HOME**/bin"]
)
def test_no_unseen_space_goes_inside_a_word_that_is_copied(dialect, word):
    assert written(dialect, f"Use {word} **now**") == f"Use {re.sub('[*`]', '', word)} *now*"


def test_a_word_that_is_not_copied_keeps_its_style():
    assert written(SLACK, "**$20**/month, **/etc/hosts**.") == "*$20*\u200b/month, */etc/hosts*."


def test_a_mention_stays_broken_in_a_word_that_becomes_code():
    assert written(SLACK, r"\*@channel\*") == "`*@\u200bchannel*`"


def test_whatsapp_gets_no_address_as_code():
    assert written(WHATSAPP, "*[a](https://e.org/a_b)*") == "a (https://e.org/a_b)"


@pytest.mark.parametrize(
    "unit", ["\\(", "\\[a ", "$a", "$1", "\\[\n", "a[", "\\_", "a**b", "__a", "*-a", "[\\_", ".", "\\\\"]
)
def test_hostile_text_takes_no_long_search(unit):
    start = time.process_time()
    SLACK.render("*" + unit * (20_000 // len(unit)), 40_000)
    assert time.process_time() - start < 2
