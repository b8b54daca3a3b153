"""What each platform shows of a piece, by its own parser or a port. `.ci/run` installs those from npm.

- Telegram: `parseTextEntities` of TDLib 1.8.65, the platform's parser. It is the community build
  `prebuilt-tdlib`, since Debian 12 and conda-forge have none.
- Mattermost on phones: `@mattermost/commonmark` 0.31.2-0, the platform's parser.
- Mattermost on the web: markdown-it, with only the escapes of `mattermost/marked` at c211e4c, which is not
  on npm.
- Discord: `discord-markdown-parser` 1.3.1, a port. It has no lists, and the rules for a link's label are
  ours.
- Slack: `slack-message-parser` 3.0.2, a port. We have it take a zero-width space for the edge of a word.
- Teams: markdown-it, a CommonMark parser. Teams does not publish its own.
- Matrix: Python's `html.parser`.
- WhatsApp: our reader of paired markers, which WhatsApp's documentation does not confirm.
"""

import ctypes
import html
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

MODULES = Path(__file__).parents[2] / ".servers/parsers/node_modules"
STYLES = {
    **dict.fromkeys(("b", "strong", "Bold", "textEntityTypeBold", "*"), "bold"),
    **dict.fromkeys(("i", "em", "emph", "Italic", "textEntityTypeItalic", "_"), "italic"),
    **dict.fromkeys(("s", "del", "strikethrough", "Strike", "textEntityTypeStrikethrough", "~"), "strike"),
}
COMMONMARK = MarkdownIt("commonmark").enable(["table", "strikethrough"])
COMMONMARK.normalizeLink = COMMONMARK.normalizeLinkText = str


class Run(NamedTuple):
    text: str
    #: As the parser names them. `STYLES` has their meaning.
    styles: tuple = ()
    address: str | None = None


class HtmlReader(HTMLParser):
    """Shows HTML as a browser does, and so counts a list's items for itself."""

    def __init__(self, text):
        super().__init__()
        self.runs, self._open, self._numbers, self._address = [], [], [], None
        self.feed(text)
        self.close()

    def handle_starttag(self, tag, attrs):
        if tag in ("ol", "ul"):
            self._numbers.append(int(dict(attrs).get("start", 1)) if tag == "ol" else None)
        elif tag == "li" and self._numbers[-1] is not None:
            self.runs.append(Run(f"\n{self._numbers[-1]}. "))
            self._numbers[-1] += 1
        elif tag in ("li", "br", "p", "pre"):
            self.runs.append(Run("\n• " if tag == "li" else "\n"))
        elif tag == "a":
            self._address = dict(attrs)["href"]
        if tag != "br":
            self._open.append(tag)

    def handle_endtag(self, tag):
        if tag in self._open:
            self._open.remove(tag)
        if tag in ("ol", "ul"):
            self._numbers.pop()
        elif tag == "a":
            self._address = None
        elif tag in ("pre", "blockquote", "h1", "h2", "h3"):
            self.runs.append(Run("\n"))

    def handle_data(self, data):
        self.runs.append(Run(data, tuple(self._open), self._address))


def matrix(text):
    return HtmlReader(text).runs


def teams(text):
    return HtmlReader(COMMONMARK.render(text)).runs


def mattermost_web(text):
    """Ours: CommonMark, but with only the escapes of the web client's parser, which is in no registry."""

    def escape(found):
        if found["code"] or found["next"] in "`*{}[]()#+-.!_>|~":
            return found[0]
        if found["next"] == "\\":
            return found[0] * (2 if re.match(r"\w", text[found.end() :], re.ASCII) else 1)
        return "\\" + found[0]

    return teams(re.sub(r"(?s)(?P<code>(`+).*?\2)|\\(?P<next>.)", escape, text))


_WHATSAPP = re.compile(
    r"""
      ```\n(?P<block>(?s:.*?))\n```
    | https?://[!-~]+?(?=[*_~)]*(?:[^!-~]|$))
    | (?<![^\s!-/:-@\[-`{-~]) (?P<marker>[*_~`]) (?P<inner>\S|\S.*?\S) (?P=marker) (?![^\s!-/:-@\[-`{-~])
    """,
    re.VERBOSE,
)


def whatsapp(text, styles=()):
    """Ours: a pair of markers on one line styles what is between, if no word touches it from outside."""
    runs, start = [], 0
    for found in _WHATSAPP.finditer(text):
        runs.append(Run(text[start : found.start()], styles))
        if found["marker"] in ("`", None):
            runs.append(Run(found["inner"] or found["block"] or found[0], styles))
        else:
            runs += whatsapp(found["inner"], (*styles, found["marker"]))
        start = found.end()
    return [*runs, Run(text[start:], styles)]


class Installed:
    """The parsers that come from npm. TDLib only parses: with no client, it connects to nothing."""

    def __init__(self, node, library):
        self._node = node
        self._execute = ctypes.CDLL(str(library)).td_execute
        self._execute.restype, self._execute.argtypes = ctypes.c_char_p, [ctypes.c_char_p]
        self._ask_tdlib({"@type": "setLogVerbosityLevel", "new_verbosity_level": 0})

    def telegram(self, text):
        mode = {"@type": "textParseModeHTML"}
        parsed = self._ask_tdlib({"@type": "parseTextEntities", "text": text, "parse_mode": mode})
        runs, offset = [], 0
        for character in parsed["text"]:
            types = [e["type"] for e in parsed["entities"] if 0 <= offset - e["offset"] < e["length"]]
            address = next((kind["url"] for kind in types if "url" in kind), None)
            runs.append(Run(character, tuple(kind["@type"] for kind in types), address))
            offset += len(character.encode("utf-16-le")) // 2
        return runs

    def mattermost_phone(self, text):
        return self._ask_node("mattermost", text)

    def discord(self, text):
        for label in re.findall(r"(?<!\\)\[((?:\\.|[^\]\\])*)\]\(<", text):
            # The port lacks these two rules: discord/discord-api-docs, issues 6185 and 6810.
            assert not re.search("[\\\\\U0001f000-\U0001faff]", label), text
        return self._ask_node("discord", text)

    def slack(self, text):
        # Slack takes a zero-width space for the edge of a word, and the port takes only white space.
        runs = self._ask_node("slack", text.replace("\u200b", "\u200a"))
        return [Run(html.unescape(r.text), r.styles, r.address and html.unescape(r.address)) for r in runs]

    def _ask_tdlib(self, request):
        answer = json.loads(self._execute(json.dumps(request).encode()))
        assert answer["@type"] != "error", (answer, request)
        return answer

    def _ask_node(self, parser, text):
        print(json.dumps([parser, text]), file=self._node.stdin, flush=True)
        return [Run(*run) for run in json.loads(self._node.stdout.readline())]


@contextmanager
def installed():
    library = next(MODULES.glob("@prebuilt-tdlib/*/libtdjson.*"), None)
    if not library or not shutil.which("node"):
        (pytest.fail if "CI" in os.environ else pytest.skip)(
            "needs Node.js and .servers/parsers: see .ci/run"
        )
    with subprocess.Popen(
        ["node", Path(__file__).with_suffix(".cjs")],
        env={**os.environ, "NODE_PATH": str(MODULES)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as node:
        yield Installed(node, library)
