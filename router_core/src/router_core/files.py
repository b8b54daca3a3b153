"""Names and types of files, which a sender or an agent chose."""

import re
from pathlib import PurePosixPath

MAX_NAME_BYTES = 200
MAX_SUFFIX_CHARACTERS = 16
#: Invisible, but Persian and Indic words need them.
_JOINERS = "\u200c\u200d"


def clean_filename(name: str) -> str:
    """Return a name that is no path, hides nothing, and is safe in a header."""
    name = re.split(r"[/\\]", name)[-1]
    name = "".join(c for c in name[-10 * MAX_NAME_BYTES :] if c.isprintable() or c in _JOINERS)
    path = PurePosixPath(re.sub(r'[<>:"|?*]', "_", name).strip(". ") or "file")
    suffix = path.suffix[:MAX_SUFFIX_CHARACTERS]
    return path.stem.encode()[: MAX_NAME_BYTES - len(suffix.encode())].decode(errors="ignore") + suffix


def clean_media_type(media_type: str) -> str:
    found = re.match(r"[\w.+-]{1,100}/[\w.+-]{1,100}(?= *(;|\Z))", media_type, re.ASCII)
    return found[0].lower() if found else "application/octet-stream"
