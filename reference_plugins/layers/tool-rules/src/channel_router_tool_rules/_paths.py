"""The places that a path may mean, depending on how a tool reads it."""

import errno
import posixpath
import re
import unicodedata
from pathlib import Path

MAX_CHARACTERS = 4096
#: Links followed in one path, as on Linux.
MAX_LINKS = 40
#: A tool may cut a path at a control character, take a backslash for a slash, or trim its end.
_UNCLEAR = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]|\s\Z")


def is_plain(path: str) -> bool:
    """Whether it is absolute, and has no character that tools disagree about."""
    return path.startswith("/") and len(path) <= MAX_CHARACTERS and not _UNCLEAR.search(path)


def tidy(path: str) -> str:
    """Take out `.`, `..` and repeated slashes, without a look at the disk."""
    return posixpath.normpath("/" + path.lstrip("/"))


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def fold(path: str) -> str:
    """Return one spelling for all that some file system takes for the same name."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", path).casefold())


def readings(path: str) -> set[str]:
    """Return the places that a plain path may mean. Raise `OSError` if one of them cannot be known."""
    found = {tidy(path)}
    # The kernel follows `link/..` to the parent of the target. Many tools tidy the path first.
    for spelling in {path, tidy(path)}:
        parent, name = posixpath.split(spelling.rstrip("/"))
        # Writing reaches a last link's target, while deleting or renaming reaches the link.
        found |= {_resolve(spelling), tidy(f"{_resolve(parent)}/{name}")}
    return found


def _resolve(path: str) -> str:
    """Follow every link. `os.path.realpath` would either refuse a new file, or pass over loops and errors."""
    here, links, left = "/", 0, path.split("/")[::-1]
    while left:
        step = tidy(f"{here}/{left.pop()}")
        if (target := _target(step)) is None:
            here = step
            continue
        if (links := links + 1) > MAX_LINKS:
            raise OSError(errno.ELOOP, "too many links")
        if is_within(step, "/proc"):
            raise OSError(errno.EXDEV, "this link leads elsewhere for the tool's process")
        here = "/" if target.startswith("/") else here
        left += target.split("/")[::-1]
    return here


def _target(path: str) -> str | None:
    try:
        return str(Path(path).readlink())
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOENT, errno.ENOTDIR):  # no link, or not there yet
            return None
        raise
