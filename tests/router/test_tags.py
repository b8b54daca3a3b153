import re
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channel_sdk.tags import is_only_reasoning, visible_reply, visible_so_far
from router_core import strip_internal_tags

CASES = [
    ("  plain  ", "plain"),
    ("a <internal>x\ny</internal>b", "a b"),
    ("<internal>all of it</internal>\n", ""),
    ("<INTERNAL>x</Internal >a", "a"),
    ('<internal why="a > b"\n n=1>x</internal>a', "a"),
    (f'<internal why="{"x" * 999}">x</internal>a', "a"),
    ("<internal>x<internal>y</internal>z</internal>a", "a"),
    ("<internal>x</think>y</internal>a", "a"),
    ("<think>x<internal>y</think>z</internal>a", "a"),
    ("<think>I could use <internal> tags</think>Hi", "Hi"),
    ("<mm:think>hm</mm:think>Hi", "Hi"),
    ('a<think/>b<think n="1" />c', "abc"),
    ("<internal dir=/tmp/>x</internal>a", "a"),
    # A removal never leaves a new tag behind.
    ("<inter<internal>x</internal>nal>y</internal>a", "a"),
    ("a<<<think/>think/>think>x", "a"),
    ("a</inter<internal>x</internal>nal>b", "ab"),
    ("1 <<internal>x</internal> 2", "1 < 2"),
    # An opener that is never closed.
    ("a<internal>x", "a"),
    ('a<internal why="cut off', "a"),
    ("a<internal>x<internal>y</internal>z", "a"),
    ("it`s <think>x\nand `", "it`s"),
    ("\\`<think>x`", "\\`"),
    ("`a` <think>x `b`", "`a`"),
    ("```\na\n```\n<think>x", "```\na\n```"),
    ("> ```\n\n<think>x", "> ```"),
    ("<think>\n```\n</think>a\n<think>x", "a"),
    ("Use `<think>`. <think>x</think>Done. <think>y", "Use `<think>`. Done."),
    ("`<internal>x</internal>`", "``"),
    ("<internal>\n```\n</internal><think>x</think>a", "a"),
    # A block that the model's template opened.
    ("x</think>a", "a"),
    ("x. </mm:THINK > It is", "It is"),
    ("x\n```\nx\n```\n</think>\n\n`</think>`", "`</think>`"),
    ("So **Lima**</think>**Lima**", "**Lima**"),
    ("Now the answer:\n</think>\n\nLima", "Lima"),
    ("他们想知道首都。</think>是利马。", "是利马。"),
    ("I could write <internal>x</internal>.</think>a", "a"),
    ("I could use <internal> here.</think>a", "a"),
    ("<think>x `</think>` x</think>a", "a"),
    ("<think>x</think>a</think>\n", "a"),
    ("<think>x</think>Lima.</think>\nNO_REPLY", "Lima."),
    ("<think>x</think>\n</think>\nLima.", "Lima."),
    # A template opens only one.
    ("<think> x </think> a</think>b", "a</think>b"),
    ("<think>x</think>a</think>b", "a</think>b"),
    ("x</think>a\n</think>\nb", "a\n</think>\nb"),
    ("<think>hm</think>你的模板缺少</think>标签。", "你的模板缺少</think>标签。"),
    # Markers.
    ("\n[THINK]x", ""),
    ("a [THINK]x[/THINK]b", "a b"),
    ("[THINK]x `[THINK] <|end|> x[/THINK]`a`", "`a`"),
    ("<|channel|>analysis<|message|>x<|end|>a", "a"),
]
UNCHANGED = [
    "Put `<think>` first, then stop.",
    "``a ` <internal> b`` c",
    "```xml\n<internal>\n```\nafter",
    "1. x\n   ~~~\n   ```\n   <think>\n   ~~~\nafter",
    "a < b > c <3 <internals> <think-tank> <internal@example.org> <inter",
    "End it with </think>.",
    'The </think> tag, or a "</think>", ends it.',
    "a</internal>b",
    "a.</reasoning>b\n</thought>\nc",
    "Line 12 has a stray </think> — delete it.",
    "First, the stop list. Second, add **</think>** to the template. Then restart.",
    "Why:\n\n| Tag | Meaning |\n|---|---|\n| </think> | Ends it |\n|</think>|Too|",
    "Add this line:\n\n    </think>\n\nThen restart.",
    "1. </think> Ends it\n- </think> Too",
    "It has two tags. </think> is the second.",
    "It ends with this tag: </think>\nThe rest is the answer.",
    "Your template lacks this:\n\n</think>",
    "Das Modell schreibt ein </think> Tag am Ende.",
    "你的模板缺少</think>标签。",
    "Three steps:\n[STOP] Breathe.\n[THINK] What are the risks?\n[ACT] Do it.",
    "a[THINK]x",
    "Mistral writes [THINK] first and [/THINK] last.",
    "Mistral writes [THINK] first, and Phi <|end|> last. [think](https://example.org) [TH",
    "Use `<think>` and `</think>`, or `[THINK]a[/THINK]`.",
    "```py\nre.sub('<think>.*</think>', '', text)\n```",
]
TEXTS = st.lists(
    st.sampled_from(
        [
            *("<internal>", "</internal>", "<think>", "</think>", "<mm:THINK a='b'>", "<think/>", "<think "),
            *("<", "</", ">", "/>", "inter", "nal>", "think", "a", " ", "\n", "`", "\n```\n", "x" * 250),
        ]
    ),
    max_size=25,
).map("".join)


def assert_a_stream_shows_no_more(text, size):
    whole = visible_reply(text)
    # A closer takes back what is before it, at the latest once its line has ended.
    lines = re.finditer(r"(?i)</(mm:)?(think|thought).*", text)
    settled = max((line.end() + 1 for line in lines), default=0)
    for end in range(settled, len(text) + 1, size):
        assert whole.startswith(visible_so_far(text[:end]).rstrip())


@pytest.mark.parametrize(("text", "shown"), [*CASES, *((text, text) for text in UNCHANGED)])
def test_whole_texts_and_streams_show_the_same(text, shown):
    assert visible_reply(text) == shown
    assert_a_stream_shows_no_more(text, 1)


def test_a_stream_gives_text_as_soon_as_it_is_safe():
    texts = accumulate(["Hi <", "b> <thi", "nk>hm", "</think>you", " [", "x]\nNO", "T"])
    shown = [
        "Hi ",
        "Hi <b> ",
        "Hi <b> ",
        "Hi <b> you",
        "Hi <b> you ",
        "Hi <b> you [x]",
        "Hi <b> you [x]\nNOT",
    ]
    assert [visible_so_far(text) for text in texts] == shown


@pytest.mark.parametrize(
    ("text", "is_reasoning"),
    [
        ("<think>x", True),
        ("x</think>", True),
        ("", False),
        ("<think>x</think><internal/>", False),
        ("NO_REPLY", False),
    ],
)
def test_reasoning_alone_is_told_from_chosen_silence(text, is_reasoning):
    assert (visible_reply(text), is_only_reasoning(text)) == ("", is_reasoning)


@pytest.mark.parametrize("strip", [strip_internal_tags, visible_reply])
def test_the_tags_are_a_setting(strip):
    assert strip("<plan>x</plan><think>a</think>", ["Plan"]) == "<think>a</think>"
    assert strip("<think>a", []) == "<think>a"
    assert strip(text := "a</think>[THINK]b[/THINK]c</plan>", ["plan"]) == text


@settings(derandomize=True, max_examples=500, deadline=None)
@given(TEXTS, st.integers(1, 12))
def test_chunking_never_changes_what_is_shown(text, size):
    assert_a_stream_shows_no_more(text, size)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(TEXTS.map(lambda text: text.replace("`", "")))
def test_outside_code_no_opener_is_left(text):
    for strip in (strip_internal_tags, visible_reply):
        assert not re.search(r"<(\w+:)?(internal|think)[\s/>]", strip(text), re.IGNORECASE)


@pytest.mark.parametrize("strip", [strip_internal_tags, visible_reply])
def test_deep_nesting_needs_no_recursion(strip):
    assert strip("<think>" * 20_000 + "</think>" * 20_000 + "a") == "a"
