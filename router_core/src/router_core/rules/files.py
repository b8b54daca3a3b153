"""Names and types of files, which a sender or an agent chose."""

import re
import unicodedata
from pathlib import PurePosixPath

MAX_NAME_BYTES = 200
#: A name that is shortened keeps a suffix of up to this length.
MAX_SUFFIX_CHARACTERS = 16
#: Invisible, but Persian and Indic words need them.
_JOINERS = "\u200c\u200d"


def clean_filename(name: str) -> str:
    """Return a name that is no path, hides nothing, and is safe in a header."""
    name = re.split(r"[/\\]", name)[-1]
    spaced = (" " if unicodedata.category(c) == "Zs" else c for c in name[-10 * MAX_NAME_BYTES :])
    name = "".join(c for c in spaced if c.isprintable() or c in _JOINERS)
    name = re.sub(r'[<>:"|?*]', "_", name).strip(". ") or "file"
    suffix = suffix if len(suffix := PurePosixPath(name).suffix) <= MAX_SUFFIX_CHARACTERS else ""
    stem = name.removesuffix(suffix).encode()[: MAX_NAME_BYTES - len(suffix.encode())]
    return stem.decode(errors="ignore") + suffix


def clean_media_type(media_type: str) -> str:
    found = re.match(r"[\w.+-]{1,100}/[\w.+-]{1,100}(?= *(;|\Z))", media_type, re.ASCII)
    return found[0].lower() if found else "application/octet-stream"
