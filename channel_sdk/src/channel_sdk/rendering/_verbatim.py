"""Parser rules for what looks like Markdown but is meant as written: formulas, paths, patterns and names."""

import re

from markdown_it.rules_block import StateBlock, paragraph

from channel_sdk.rendering._emphasis import ChatState
from channel_sdk.rendering._spans import URL, trim_url

#: Lines in a formula that stands by itself.
MAX_FORMULA_LINES = 200

#: The search for a formula's end stops where another could begin, which keeps the time linear.
_VERBATIM = re.compile(
    r"""
      \\\( (?:[^\\`] | \\[^()`])++ \\\)
    # Brackets are also escaped to keep a link away, so these need a sign of mathematics.
    | \\\[ (?=\s+[^\s\\] | (?:[^\\^_=+{] | \\[_*])*+ (?:[\^_=+{] | \\[A-Za-z{,;]))
      (?:[^\\`] | \\[^\[\]`])++ \\\] (?!\()
    # Two dollar signs also rate a restaurant's prices.
    | \$\$ (?![*$),.:;]) (?:(?!\*\* | \s\*\w{3} | \]\(http) [^$`])++ \$\$
    # Dollar signs also stand for money and variables.
    | (?<!\w) \$ (?![\s*] | \d[^$\\^_=]*+\$)
      (?:(?!\*\* | ~~ | \s\*\w | \*[^\x00-\x7f] | \]\() [^$`\n])++ (?<![\s\\]) \$ (?!\w)
    | (?<![*\w]) \*_ (?=[A-Za-z0-9]++\.\w)                                           # *_test.go
    | (?<!\w) __ (?![A-Z][a-z]+__(?![.(]\w)) [A-Za-z0-9]++ (?:_[A-Za-z0-9]++)*+ __   # __name__
    | (?<![*\w]) \*\*/[\w.-]++/\*\* | (?<=/) _\w++ (?=/)                             # **/build/** and /_a_/
    | (?:(?<=[A-Za-z0-9\])^]) | (?<=\w_) | (?=\[(?:\w-\w)+\]))
      \[ (?!(?:[^\[\]]|\[[^\[\]]*+\])*+ \]\(<?(?:\w+://|mailto:))                    # a[i](x)
    | < (?=[A-Za-z][\w.+-]{1,31}:(?!//)) (?!(?i:mailto|tel):)                        # vector<std::string>
    | &(?:amp|lt|gt|quot|apos);                                                      # HTML is text here
    """,
    re.VERBOSE | re.ASCII,
)
#: A word's backslashes are all text if one of them cannot be there to keep markup away.
_NOT_AN_ESCAPE = re.compile(
    r"""
      \\ (?:[^\W_] | [\\,;:?/{}(^%"'])
    | (?<!\d) \\[.)] | \\[.)] [^*_]     # but not 1\.
    | . \\[+=]
    | (?:\b[A-Za-z]: | (?<!\w)\. | [%~¯]) \\ (?!~)  # C:\_a and ..\_a
    | \w \\\* \.[\w*]                   # dir\*.txt
    | ^\^ | (?<!\\)\[ [^\[\]\\]*+ \\-   # ^\$ and [a-z\-]
    | (?<![A-Za-z0-9)\]}]) \^ \\[\[$]   # "^\[a\]"
    | ^\\$                              # the end of a line that a shell continues
    """,
    re.VERBOSE,
)
_REST_OF_WORD = re.compile(r"\S*")
_FORMULA_ENDS = {"$$": "$$", "\\[": "\\]"}
#: A comparison is no quote, and a crontab's line is no list.
_NOT_A_BLOCK = re.compile(r">=|(?:\* ){5}[^*\s]")


def verbatim(state: ChatState, silent: bool) -> bool:
    if state.src[state.pos] not in "\\$_*[<&":
        return False
    match = _VERBATIM.match(state.src, state.pos, state.posMax)
    end = match.end() if match else _end_of_backslash(state)
    if end == state.pos:
        return False
    if not silent:
        state.pending += state.src[state.pos : end]
    state.pos = end
    return True


def _end_of_backslash(state: ChatState) -> int:
    """Return how far the text goes that begins with a backslash or an entity which is meant as written."""
    src, pos = state.src, state.pos
    if src[pos] not in "\\&" or not _in_verbatim_word(state):
        return pos
    after = src[pos + 1 : min(pos + 3, state.posMax)]
    closes_bold = after == "**" and state.unclosed["*"] and not src.startswith("\\", pos + 3)
    return pos + 1 if src[pos] == "&" or closes_bold or not after[:1].strip() else pos + 2


def _in_verbatim_word(state: ChatState) -> bool:
    start, end, _ = state.word
    if not start <= state.pos < end:
        start = state.pos
        while start and not state.src[start - 1].isspace():
            start -= 1
        word = match[0] if (match := _REST_OF_WORD.match(state.src, start)) else ""
        state.word = (start, start + len(word), "\\" in word and bool(_NOT_AN_ESCAPE.search(word)))
    return state.word[2]


def bare_url(state: ChatState, silent: bool) -> bool:
    """Take an address whole, so that nothing in it is read as markup. The text rule stops at its colon."""
    if silent or not state.src.startswith("://", state.pos):
        return False
    scheme = 5 if state.pending[-5:].lower() == "https" else 4
    match = URL.match(state.src, state.pos - scheme, state.posMax)
    if not match or not state.pending.endswith(match[0][:scheme]):
        return False
    unclosed = "".join(marker for marker, runs in state.unclosed.items() if runs)
    url = trim_url(match[0].partition("**")[0] if "*" in unclosed else match[0], unclosed)
    state.pending = state.pending[:-scheme]
    state.push("url", "", 0).content = url
    state.pos = match.start() + len(url)
    return True


def formula_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Take a formula of several lines as code, or a line such as "- b" or "=" in it would be markup."""
    first = _line(state, start)
    closer = _FORMULA_ENDS.get(first[:2])
    if not closer or closer in first[2:] or state.is_code_block(start):
        return False
    for last in range(start + 1, min(end, start + MAX_FORMULA_LINES)):
        state.env["block_steps"] += 1
        line = _line(state, last)
        if not line or state.sCount[last] < state.blkIndent or line.startswith("```"):
            return False
        if closer in line:
            break
    else:
        return False
    if not line.rstrip(".,").endswith(closer):
        return False
    if not silent:
        state.line = last + 1
        state.push("code_block", "code", 0).content = state.getLines(
            start, last + 1, state.sCount[start], False
        )
    return True


def not_a_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    found = _NOT_A_BLOCK.match(state.src, state.bMarks[start] + state.tShift[start])
    return bool(found) and paragraph(state, start, end, silent)


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()
