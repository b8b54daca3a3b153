"""The setting `target`, and the words for what is wrong with one."""

import difflib
import inspect
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import attrs

from channel_sdk import ChannelRouterError


class BadTarget(ChannelRouterError):
    """The target cannot be an agent."""


@attrs.frozen
class Target:
    folder: Path
    module: str
    name: str

    @classmethod
    def parse(cls, path: Path) -> Self:
        module, _, name = path.name.partition(":")
        if not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
            raise ValueError('write it as "module:object", such as "agent:Agent" for Agent in agent.py')
        return cls(path.parent.resolve(), module, name)

    def __str__(self) -> str:
        return f"{self.module}:{self.name}"

    def explain(self, error: BaseException) -> str:
        """Say where the target's code failed. The line is not quoted, since it may hold a secret."""
        if isinstance(error, SyntaxError) and error.filename and not error.filename.startswith("<"):
            return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
        text = f"{type(error).__name__}: {error}"
        if isinstance(error, SystemExit):
            text = f'it exits with {error.code!r}; put a script\'s work under `if __name__ == "__main__":`'
        elif isinstance(error, ModuleNotFoundError):
            text += f"; install what it imports into the router's environment, {sys.prefix}"
        return f"{self._place_of(error)}{text}"

    def _place_of(self, error: BaseException) -> str:
        """The last line of the operator's own code, which says more than one deep in a library."""
        place = ""
        for frame, line in traceback.walk_tb(error.__traceback__):
            top = str(frame.f_globals.get("__name__")).partition(".")[0]
            file = Path(frame.f_code.co_filename)
            if top == self.module.partition(".")[0] or holds(self.folder, top, file):
                place = f"{file}:{line}: "
        return place


def holds(folder: Path, top: str, place: Path) -> bool:
    """Whether `place` is the module `top` of `folder`, or is in that package. A .venv there is not."""
    return place.is_relative_to(folder / top) or (place.parent, inspect.getmodulename(place)) == (folder, top)


def nearest(name: str, names: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, sorted(names), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
