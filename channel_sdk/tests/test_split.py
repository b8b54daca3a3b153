import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from channel_sdk import split_message, text_length
from channel_sdk.rendering import PlainText, TelegramHtml

EMOJI = Path(__file__).parents[3] / "shared/data/emoji-test.txt"
UNITS = ["codepoints", "utf16", "utf8"]
FAMILY = "👨‍👩‍👧"
seeded = settings(derandomize=True, max_examples=300, deadline=None)


def squeezed(text):
    return "".join(text.split())


def fences(text):
    return [token for token in MarkdownIt().parse(text) if token.type == "fence"]


@pytest.mark.parametrize(
    ("text", "limit", "unit", "pieces"),
    [
        (" fits \n", 7, "codepoints", [" fits \n"]),
        ("", 5, "codepoints", []),
        (" \n" * 9, 5, "codepoints", []),
        ("a\nb c d", 5, "codepoints", ["a", "b c d"]),
        ("a b c d", 4, "codepoints", ["a b", "c d"]),
        ("abc\ndef ghi", 3, "codepoints", ["abc", "def", "ghi"]),
        ("ab\n\n  cd", 4, "codepoints", ["ab\n", "  cd"]),
        ("a" * 2001, 2000, "codepoints", ["a" * 2000, "a"]),
        ("🚀" * 8, 10, "utf16", ["🚀" * 5, "🚀" * 3]),
        ("한" * 300, 350, "utf8", ["한" * 116, "한" * 116, "한" * 68]),
        ("abe\u0301", 3, "codepoints", ["ab", "e\u0301"]),
        ("a" + "🇩🇪" * 60, 100, "codepoints", ["a" + "🇩🇪" * 49, "🇩🇪" * 11]),
        ("abe" + "\u0301" * 99, 100, "codepoints", ["ab", "e" + "\u0301" * 99]),
        (FAMILY, 3, "codepoints", [FAMILY[:3], FAMILY[3:]]),
        ("🚀🚀", 1, "utf8", ["🚀", "🚀"]),
        ("\ud83d" * 2, 3, "utf8", ["\ud83d", "\ud83d"]),
    ],
)
def test_where_text_breaks(text, limit, unit, pieces):
    assert split_message(text, limit, unit) == pieces


@pytest.mark.parametrize(
    ("text", "limit", "pieces"),
    [
        ("~~~sh\naaa\nbbb\n~~~", 14, ["~~~sh\naaa\n~~~", "~~~sh\nbbb\n~~~"]),
        ("````md\n```\naaa\n```\n````", 19, ["````md\n```\naaa\n````", "````md\n```\n````"]),
        ("intro\n```\naaaaaa\n```", 15, ["intro", "```\naaaaaa\n```"]),
        ("```\naaa\nbbb\nccc", 11, ["```\naaa\n```", "```\nbbb\nccc"]),
        ("```\n  aaaaaa\n```", 13, ["```\n  aaa\n```", "```\naaa\n```"]),
        ("```\naaa\n\n\n```\nend", 11, ["```\naaa\n```", "end"]),
        ("- ```\n  a\n  b\n  ```", 15, ["- ```\n  a\n  ```", "  ```\n  b\n  ```"]),
        ("> ```\n> a\n> b\n> ```", 15, ["> ```\n> a\n> ```", "> ```\n> b\n> ```"]),
        ("> ```\n> a\n\nbbb ccc ddd eee fff", 15, ["> ```\n> a\n", "bbb ccc ddd eee", "fff"]),
        ("```a``` b\ncccccccc dddddddd", 16, ["```a``` b", "cccccccc", "dddddddd"]),
        ("```python\nab\n```", 6, ["```pyt", "hon\nab", "```"]),
    ],
)
def test_where_fences_break(text, limit, pieces):
    assert split_message(text, limit) == pieces


def test_a_cut_fence_keeps_its_language_and_indentation():
    lines = [f"    value_{n} = {n}" for n in range(20)]
    pieces = split_message("```py\n" + "\n".join(lines) + "\n```", 80)
    assert all(len(p) <= 80 and p.startswith("```py\n") and p.endswith("\n```") for p in pieces)
    assert [line for piece in pieces for line in piece.split("\n")[1:-1]] == lines


@pytest.mark.parametrize(("limit", "unit", "cause"), [(0, "utf8", "max_length"), (5, "bytes", "'bytes'")])
def test_a_bad_limit_is_refused(limit, unit, cause):
    with pytest.raises(ValueError, match=cause):
        split_message("a", limit, unit)


@seeded
@given(st.text("ab \n한🚀", max_size=80), st.integers(4, 20), st.sampled_from(UNITS))
def test_prose_breaks_as_the_plainest_reading_of_the_rules_would(text, limit, unit):
    expected, rest = [], text
    while text_length(rest, unit) > limit:
        end = max(n for n in range(len(rest)) if text_length(rest[:n], unit) <= limit)
        found = next((at for s in "\n " if (at := rest.rfind(s, 0, end + 1)) >= 0), None)
        expected.append(rest[: end if found is None else found])
        rest = rest[end if found is None else found + 1 :]
    assert split_message(text, limit, unit) == [piece for piece in [*expected, rest] if piece.strip()]


@seeded
@given(
    st.lists(
        st.sampled_from(["```", "~~~", "````", "\n", "\n", "\r\n", " ", "   ", "a", "한", FAMILY]),
        max_size=60,
    ),
    st.integers(4, 40),
    st.sampled_from(UNITS),
)
def test_whatever_the_fences_pieces_fit_and_nothing_is_lost(parts, limit, unit):
    text = "".join(parts)
    pieces = split_message(text, limit, unit)
    assert all(piece.strip() and text_length(piece, unit) <= limit for piece in pieces)
    sent = iter("".join(pieces))
    assert all(character in sent for character in re.sub(r"[\s`~]", "", text))


@seeded
@given(
    st.lists(
        st.tuples(st.text("pq \n", max_size=30), st.text("xy한 \n", max_size=90)), min_size=1, max_size=3
    ),
    st.sampled_from(["```", "~~~", "`````"]),
    st.integers(20, 70),
    st.sampled_from(UNITS),
)
def test_code_stays_in_closed_fences_and_prose_outside(sections, marker, limit, unit):
    text = "".join(f"{prose}\n{marker}c\nx{code}\n{marker}\n" for prose, code in sections)
    pieces = split_message(text, limit, unit)
    # A fence that is left open would take in the last line.
    blocks = [block for piece in pieces for block in fences(piece + "\n\nq")]
    assert all(block.info == "c" and block.content.strip() for block in blocks)
    assert squeezed("".join(b.content for b in blocks)) == squeezed("".join(f"x{c}" for _, c in sections))


@pytest.mark.skipif(not EMOJI.exists(), reason="Unicode's emoji-test.txt is not here")
@pytest.mark.parametrize("unit", UNITS)
def test_no_emoji_sequence_is_cut(unit):
    rows = [line.partition(";")[0] for line in EMOJI.read_text("utf-8").splitlines() if line[:1].isalnum()]
    sequences = ["".join(chr(int(code, 16)) for code in row.split()) for row in rows]
    assert len(sequences) > 3000
    for emoji in sequences:
        size = text_length(emoji, unit)
        for inside in range(1, size):
            assert split_message("a" * (size - inside) + emoji, size, unit)[-1] == emoji
    for dialect in (PlainText(), TelegramHtml()):
        pieces = dialect.render("".join(f"a{emoji}" for emoji in sequences if emoji[0] != "*"), 41, unit)
        whole = [part for piece in pieces for part in piece.text.split("a") if part]
        assert whole == [emoji for emoji in sequences if emoji[0] != "*"]
