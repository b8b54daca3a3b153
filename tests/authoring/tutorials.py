"""Follows a tutorial as its reader would.

A `console` block is run, and each line after a command must be in what it prints. Any other block is saved
under the last path that the paragraph before it names. A block that comes before its package is made is
saved where a later paragraph says "Put the code above in". After "use its name in place of", a block is run
for each example in the table above it.
"""

import re
import shlex
import subprocess
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = DOCS.with_name("examples")
TUTORIALS = ("write-a-channel.md", "replace-a-layer.md")
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def blocks(page):
    """Yield the prose before each block, its language and its text."""
    parts = BLOCK.split((DOCS / page).read_text("utf-8"))
    yield from zip(parts[::3], parts[1::3], parts[2::3], strict=False)


def follow(page, folder, environment):
    """Return the folder in which the reader ends up. A page is a name in docs/, or an absolute path."""
    reader = Reader(folder, dict(environment))
    (_, _, smallest), *rest = blocks(page)
    for prose, language, text in rest:
        if asked := re.search(r"Put the code above in `(\S+)`", prose):
            (reader.folder / asked[1]).write_text(smallest)
        if language == "console":
            reader.run(text)
        elif language != "py":  # an excerpt, which has a test of its own
            path = re.search(r"`([\w./]+)`:\s*$", prose)
            assert path, f"{page} does not say where this goes: {text:.80}"
            (reader.folder / path[1]).write_text(text)
        if asked := re.search(r"use its name in place of `(\w+)`", prose):
            for name in re.findall(r"^\| \[`(\w+)`\]", prose, re.MULTILINE):
                if name != asked[1]:
                    reader.run(text.replace(asked[1], name))
    return reader.folder


class Reader:
    def __init__(self, folder, environment):
        self.folder, self.environment = folder, environment

    def run(self, block):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            self.type(*step.splitlines())

    def type(self, command, *expected):
        match [word.replace("$EXAMPLES", str(EXAMPLES)) for word in shlex.split(command)]:
            case ["cd", name]:
                self.folder /= name
            case ["export", assignment]:
                self.environment.update([assignment.split("=", 1)])
            case words:
                done = subprocess.run(
                    words,
                    cwd=self.folder,
                    env=self.environment,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    check=False,
                )
                report = f"$ {command}\n{done.stdout}{done.stderr}"
                assert done.returncode == any(line.startswith("FAILED") for line in expected), report
                shown = " ".join(done.stdout.split())
                for line in expected:
                    assert " ".join(line.removesuffix("…").split()) in shown, f"no {line!r} after {report}"
