"""Strict readers of each dialect. Each refuses what is invalid or pings, and returns the text that is shown.

They follow the platforms' documentation, and share no code with the renderers.
"""

import html
import re

from markdown_it import MarkdownIt

SAFE_LINK = re.compile(r"(https?://|mailto:)\S*", re.IGNORECASE)
BARE_ANGLE_OR_AMPERSAND = re.compile(r"[<>]|&(?!amp;|lt;|gt;)")
COMMONMARK = MarkdownIt("commonmark").enable(["table", "strikethrough"])
COMMONMARK.validateLink = lambda url: True


def unescaped(text):
    assert not BARE_ANGLE_OR_AMPERSAND.search(text)
    return html.unescape(text)


def read_html(text, tags, ping):
    shown, opened = "", []
    for index, part in enumerate(re.split(r"<([^<>]*)>", text)):
        if index % 2 == 0:
            shown += unescaped(part)
            assert "code" in opened or not re.search(ping, part)
        elif part.startswith("/"):
            assert opened.pop() == part[1:]
        else:
            name, _, attribute = part.partition(" ")
            assert name in tags
            assert not {name, "code", "a"} & set(opened)
            if name == "a":
                assert SAFE_LINK.fullmatch(unescaped(re.fullmatch(r'href="([^"]+)"', attribute)[1]))
            elif attribute:
                assert opened[-1:] == ["pre"]
                assert re.fullmatch(r'class="language-[\w+#.-]+"', attribute)
            if name == "br":
                shown += "\n"
            else:
                opened.append(name)
    assert not opened
    return shown


def telegram(text):
    assert text.count("</") <= 100
    return read_html(text, {"b", "i", "s", "a", "code", "pre", "blockquote"}, r"(?<![\w/])@[A-Za-z]")


def matrix(text):
    assert "\n" not in re.sub(r"(?s)<pre>.*?</pre>", "", text)
    tags = {"b", "i", "s", "a", "code", "pre", "blockquote", "br", *(f"h{n}" for n in range(1, 7))}
    return read_html(text, tags, r"@room\b")


def read_markdown(text, ping, unknown):
    shown = ""
    tokens = COMMONMARK.parse(text + "\n\nEND")
    assert tokens[-2].content == "END", "a block is left open"
    for block in tokens[:-3]:
        assert block.type not in {"html_block", "code_block", "hr"}
        assert block.tag not in unknown
        shown += block.content if block.type == "fence" else "\n"
        if block.type == "list_item_open":
            shown += f"{block.info}. " if block.info else "• "
        for token in block.children or ():
            assert token.type not in {"html_inline", "image"}
            assert token.type != "link_open" or SAFE_LINK.fullmatch(token.attrs["href"])
            assert token.type != "text" or not re.search(ping, token.content)
            shown += "\n" if token.tag == "br" else token.content
    return shown


def commonmark(text):
    return read_markdown(text, r"(?!)", {"table"})


def discord(text):
    assert "````" not in text
    assert text.count("```") % 2 == 0
    return read_markdown(text, r"@everyone|@here|<@[!&\d]", {"table", "h4", "h5", "h6"})


def mattermost(text):
    return read_markdown(text, r"(?i)@(all|channel|here)(?![a-z0-9])|(?<![a-z0-9])@[a-z]", set())


def teams(text):
    return read_markdown(text, r"(?!)", {"table", "ul", *(f"h{n}" for n in range(1, 7))})


def whatsapp(text):
    """WhatsApp takes any text, and has one thing that can go wrong: a block that ends early or never."""
    return re.sub(r"(?ms)^```\n(.*?)\n```$", read_block, text)


def read_block(match):
    assert "```" not in match[1]
    return match[1]


def slack(text):
    def read_link(match):
        url, _, label = match[1].partition("|")
        assert SAFE_LINK.fullmatch(unescaped(url))
        return label or url

    text = re.sub(r"<([^<>\n]*)>", read_link, whatsapp(text))
    return unescaped(re.sub(r"(?m)^> ", "", text))
