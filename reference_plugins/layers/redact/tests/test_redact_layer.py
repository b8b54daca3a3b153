import asyncio
import html
import re
import string
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from redact_samples import KEYS, PHRASE, PRIVATE_KEY, SECRET, each_key, filler

from channel_router_redact import create
from channel_sdk import Allow, Stop
from channel_sdk.rendering import MatrixHtml, PlainText
from channel_sdk.testing import FakeHost, LayerConformance

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class TestConformance(LayerConformance):
    plugin = "redact"
    samples = (f"Use {KEYS['github']} now", PRIVATE_KEY)


def layer():
    return create(FakeHost(secrets=[SECRET, PHRASE]))


async def whole(text):
    return (await layer().filter_response(text)).content or text


async def partials(text):
    redact = layer()
    return [(await redact.filter_partial(text[:end])).content for end in range(len(text) + 1)]


def rendered(markdown):
    return html.unescape(re.sub("<.*?>", "", MarkdownIt().render(markdown)))


@each_key
@pytest.mark.parametrize("frame", ["Use {} now", "`{}`", "**{}**.", '{{"key":"{}"}}', "密钥是{}。", "_{}"])
async def test_a_secret_is_replaced_and_the_rest_stays(key, frame):
    assert await whole(frame.format(key)) == frame.format("[redacted]")


@each_key
async def test_a_stream_shows_only_what_the_whole_reply_will(key):
    shown = await partials(f"Use {key} now.")
    assert all("Use [redacted] now.".startswith(text) for text in shown)
    assert shown[-1] == "Use [redacted] now."


@pytest.mark.parametrize(
    "written",
    [
        r"Zq7\_pw\-Zq9",
        "&#90;q7&lowbar;pw-Z&#x71;9",
        "Zq7_**pw**-Zq9",
        "Zq7_`pw`-Zq9",
        "[Zq7_pw](https://example.org)-Zq9",
        "Zq7_p\u200bw-Zq9",
        rf"ghp\_{filler(36)}",
        rf"sk-proj-{filler(30)}\_{filler(30)}",
        f"sk-{filler(24)}&#90;{filler(23)}",
        f"sk-{filler(24)}\u200b{filler(24)}",
    ],
)
async def test_a_secret_that_rendering_would_reveal_is_replaced(written):
    assert await whole(rf"a\_b &lt; {written} end") == r"a\_b &lt; [redacted] end"
    assert not any("Zq" in rendered(text) for text in await partials(f"Use {written} now."))


async def test_an_escaped_secret_of_several_words_takes_its_line():
    assert await whole("First\nUse Zq one\\_two Zq three\nLast") == "First\n[redacted]\nLast"


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.data(), st.sampled_from([SECRET, PHRASE, KEYS["github"], KEYS["slack"]]))
def test_no_mix_of_escapes_gets_through(data, key):
    def spellings(c):
        return [c, f"&#{ord(c)};", f"&#x{ord(c):x};", f"\\{c}" if c in string.punctuation else c]

    written = "".join(data.draw(st.sampled_from(spellings(character))) for character in key)
    assert key in rendered(written)
    text = f"Use {written} now."
    for shown in {asyncio.run(whole(text)), *asyncio.run(partials(text))}:
        assert "Zq" not in rendered(shown)


def seen(markdown):
    """Return what the renderer shows of a reply, with and without the addresses of its links."""
    plain, marked = ("".join(p.text for p in d.render(markdown, 4000)) for d in (PlainText(), MatrixHtml()))
    return plain + "\n" + html.unescape(re.sub("<.*?>", "", marked))


@pytest.mark.parametrize(
    ("secret", "written"),
    [
        (r"Zq7\.pw-Zq9", r"Zq7\.pw-**Zq9**"),
        ("Zq7&amp;pw-Zq9", "Zq7&amp;`pw`-Zq9"),
        ("Zq7&amp;pw_Zq9", r"Zq7&amp;pw\_Zq9"),
        (r"Zq7\.pw a_Zq9", r"Zq7\.pw a\_Zq9"),
        ("Zq7*pw-Zq9", "Zq7*pw-**Zq9**"),
        ("Zq7-pw-Zq9", "Zq7-_pw_-Zq9"),
        ("Zq7-pw-Zq9", "Zq7-` pw `-Zq9"),
        ("Zq7-pw-Zq9", "Zq7-![pw](https://example.org/a_(b))-Zq9"),
    ],
)
async def test_a_secret_is_found_where_only_some_of_the_markup_takes_effect(secret, written):
    redact, text = create(FakeHost(secrets=[secret])), f"Use {written} now."
    assert secret in seen(text)
    assert "Zq" not in ((await redact.filter_response(text)).content or text)
    for end in range(len(text) + 1):
        assert "Zq" not in (await redact.filter_partial(text[:end])).content


async def test_nothing_that_gets_through_shows_a_secret_once_rendered():
    random, revealing = Random(1), 0
    signs = (r"\.", r"\_", r"\\", r"\d", "&amp;", "&lt;", "&#65;", "**", *"*_~`[]($<- ")
    frames = ("{}", "{}", "{}", "**{}**", "*{}*", "_{}_", "~~{}~~", "`{}`", "[{}](https://example.org)")

    def spelled(part):
        escaped = re.sub(r"[^A-Za-z0-9 ]", r"\\\g<0>", part)
        spelling = random.choice((part, part, escaped, f"&#{ord(part[0])};{part[1:]}"))
        return random.choice(frames).format(spelling)

    while revealing < 100:
        parts = ["Zq7", random.choice(signs), "pw", random.choice(signs), "Zq9"]
        secret, text = "".join(parts), f"Use {''.join(map(spelled, parts))} now."
        if secret in text or secret not in seen(text):
            continue
        revealing += 1
        redact = create(FakeHost(secrets=[secret]))
        assert "Zq" not in seen((await redact.filter_response(text)).content or text), (secret, text)
        for end in random.sample(range(len(text) + 1), 8):
            assert "Zq" not in seen((await redact.filter_partial(text[:end])).content), (secret, text[:end])


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (f"```\n{PRIVATE_KEY[:80]}\n```\nDone", "```\n[redacted]\n```\nDone"),
        (PRIVATE_KEY.replace("\n", "\\n") + '", "id": 1', '[redacted]", "id": 1'),
        ("> " + PRIVATE_KEY.replace("\n", "\n> ") + "\n\nDone", "> [redacted]\n\nDone"),
        (PRIVATE_KEY.replace("\n", "\nProc-Type: 4,ENCRYPTED\n\n", 1), "[redacted]"),
        (f"aws_secret_access_key = {filler(40)}", "aws_secret_access_key = [redacted]"),
        (
            f"https://hooks.slack.com/services/T01/B02/{filler(24)}",
            "https://hooks.slack.com/services/[redacted]",
        ),
    ],
    ids=["cut short", "in JSON", "quoted", "encrypted", "labelled", "webhook"],
)
async def test_keys_in_their_usual_surroundings(text, left):
    assert await whole(text) == left
    assert not any("Zq" in shown for shown in await partials(text))


@pytest.mark.parametrize(
    "text",
    [
        "commit 3f786850e387550fdab836ed7e6dc881de23001b, id 123e4567-e89b-12d3-a456-426614174000",
        "https://example.org/build_log?a=1&amp;b=sk-learn-is-a-library-for-machine-learning",
        "task-0123456789abcdef0123456789abcdef and disk_live_0123456789abcdef01",
        "Keys start with `sk-`, `ghp_` or `-----BEGIN PRIVATE KEY-----`, and go on for long.",
        f"-----BEGIN PUBLIC KEY-----\n{'Ab3' * 20}\n-----END PUBLIC KEY-----",
        r"2 \* 3 &lt; 7, 한국어 👨‍👩‍👧",
    ],
)
async def test_ordinary_text_stays(text):
    assert await layer().filter_response(text) == Allow()


@pytest.mark.parametrize("text", ["The first part", "你好，世界", "A list:\n- one\n- two\n"])
async def test_a_stream_holds_back_nothing_that_is_plainly_harmless(text):
    assert (await layer().filter_partial(text)).content == text


async def test_a_secret_that_starts_another_is_held_until_it_is_clear():
    redact = create(FakeHost(secrets=["open", "open-door-42"]))
    assert (await redact.filter_partial("Say open-door")).content == "Say "


async def test_an_end_that_never_clears_ends_the_streaming():
    assert isinstance(await layer().filter_partial("Z" * 500), Stop)


async def test_a_long_reply_is_searched_to_its_end():
    assert await whole("word " * 5000 + SECRET) == "word " * 5000 + "[redacted]"


@each_key
async def test_a_key_after_an_escape_in_quoted_text_is_redacted(key):
    for escape in (r"\t", r"\r", r"\x1b", r"\u200b"):
        assert key not in await whole(f'"token{escape}{key}"')
