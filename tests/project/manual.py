"""The project's Markdown, read as a reader's browser would read it.

A page is a path from the root of the checkout, or an absolute one.
"""

import functools
import re
import sys
from pathlib import Path

import attrs
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from channel_sdk.hosting import installed_plugins

ROOT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("channel-router")
_PLACES = ("*.md", "docs/**/*.md", "channel_sdk/*.md", "router_core/*.md", "reference_plugins/*/*/*.md")
#: The kind and name of each plugin of this project.
PLUGINS = [
    (kind, entry.name)
    for kind, entries in installed_plugins().items()
    for entry in entries
    if entry.dist.name.startswith(("channel-router-", "router-core"))
]


def pages(root):
    return sorted(path.relative_to(root).as_posix() for place in _PLACES for path in root.glob(place))


PAGES = pages(ROOT)


@attrs.frozen
class Table:
    heading: str
    #: Each row's Markdown, by the title of its column.
    rows: list[dict[str, str]]

    @property
    def columns(self):
        return list(self.rows[0])


@functools.cache
def _nodes(page):
    tokens = MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text("utf-8"))
    return list(SyntaxTreeNode(tokens).walk())


def blocks(page, language):
    return [node.content for node in _nodes(page) if node.type == "fence" and node.info == language]


def save_files(page, folder):
    """Save each block of Python that begins with a file's name, and return their texts by that name."""
    named = [(re.match(r"# (\w+\.py)\n", source), source) for source in blocks(page, "python")]
    files = {name[1]: source for name, source in named if name}
    for name, source in files.items():
        (folder / name).write_text(source, "utf-8")
    return files


def code(page):
    return [node.content for node in _nodes(page) if node.type in ("fence", "code_inline")]


def tables(page):
    found, heading = [], ""
    for node in _nodes(page):
        if node.type == "heading":
            heading = node.children[0].content
        elif node.type == "table":
            rows = [row for row in node.walk() if row.type == "tr"]
            titles, *cells = [[cell.children[0].content for cell in row.children] for row in rows]
            found.append(Table(heading, [dict(zip(titles, row, strict=True)) for row in cells]))
    return found


def rows(page, column):
    """The rows of all of a page's tables that have this column."""
    return [row for table in tables(page) for row in table.rows if column in row]


def code_in(cell):
    return re.findall(r"`([^`]+)`", cell)


def links(page):
    return [
        node.attrs.get("href", node.attrs.get("src"))
        for node in _nodes(page)
        if node.type in ("link", "image")
    ]


def anchors(page):
    """As GitHub makes them."""
    headings = [node for node in _nodes(page) if node.type == "heading"]
    texts = [
        "".join(part.content for part in h.walk() if part.type in ("text", "code_inline")) for h in headings
    ]
    names = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts]
    return {f"{name}-{seen}" if (seen := names[:n].count(name)) else name for n, name in enumerate(names)}
