"""Redacting a text file piece by piece, so that no step holds the GIL for long or decodes all of it."""

import codecs
import io
import re

import anyio.from_thread

from channel_router_redact._formats import keys_in_file, without
from channel_sdk import Attachment, Host

#: The largest text file that is searched: well within the layer's time-out.
MAX_TEXT_BYTES = 128_000_000
PIECE_BYTES = 512 * 1024
#: Characters at the end of a piece that are searched again with the next, since a secret may start in them.
OVERLAP = 32 * 1024
#: Places at which the start of that overlap is tried, a prime number of characters apart.
MAX_TRIES, STEP = 64, 101
#: Bytes at the start of a file that say whether it is text.
SAMPLE_BYTES = 64 * 1024

#: Formats that may hold long plain text, and that a change of length would break.
_SIGNATURE = re.compile(
    rb"%PDF-\d|\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}(?:WEBP|WAVE|AVI )"
    rb"|PK\x03\x04|\x1f\x8b|!<arch>\n|.{257}ustar(?:\x0000|  \x00)",
    re.DOTALL,
)
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
#: Each error handler gives back the bytes that it could not decode.
_UTF_8 = "utf-8", "surrogateescape"
_BY_BOM = {
    codecs.BOM_UTF16_LE: ("utf-16-le", "surrogatepass"),
    codecs.BOM_UTF16_BE: ("utf-16-be", "surrogatepass"),
}


class Unsearchable(Exception):
    """The file is text, but cannot be vouched for."""


def redact_file(file: Attachment, host: Host) -> bytes | None:
    """Return the file without its secrets, or None if it stays as it is. For a worker thread."""
    view = memoryview(data := file.data)
    codec = _BY_BOM.get(bytes(view[:2]), _UTF_8)
    size = len(data) if codec == _UTF_8 else len(data) // 2 * 2
    # A log that was truncated under its writer starts with zeros.
    first = len(data) - len(data.lstrip(b"\0") or data)
    sample = str(view[first : min(size, first + SAMPLE_BYTES)], *codec)
    if _SIGNATURE.match(data) or not (file.media_type.startswith("text/") or _is_text(sample)):
        return None
    if len(data) > MAX_TEXT_BYTES:
        raise Unsearchable(
            f"a text file of over {MAX_TEXT_BYTES:,} bytes cannot be searched for secrets: send it in parts"
        )
    result, start, is_changed = io.BytesIO(), 0, False
    while start < size:
        anyio.from_thread.check_cancelled()
        end = min(start + PIECE_BYTES, size)
        text = str(view[start:end], *codec)
        safe = _redact(text, host)
        if end < size:
            text, safe = _without_overlap(text, safe, host)
            end = start + len(text.encode(*codec))
        result.write(view[start:end] if safe == text else safe.encode(*codec))
        start, is_changed = end, is_changed or safe != text
    result.write(view[size:])  # half a character of UTF-16
    return result.getvalue() if is_changed else None


def _is_text(sample: str) -> bool:
    """Compressed bytes have one control character in ten, and text only a stray one."""
    return len(_CONTROL.findall(sample)) <= max(2, len(sample) // 20)


def _redact(text: str, host: Host) -> str:
    text = host.redact(text)
    return without(text, keys_in_file(text))


def _without_overlap(text: str, safe: str, host: Host) -> tuple[str, str]:
    """Cut a piece and its redacted form where no secret lies: the rest, redacted alone, reads the same."""
    last = len(text) - max(OVERLAP, host.redactable_tail(text))
    line = text.rfind("\n", -2 * OVERLAP, last) + 1
    for cut in (line, *range(last, last - MAX_TRIES * STEP, -STEP)):
        if cut > OVERLAP and safe.endswith(rest := _redact(text[cut:], host)):
            return text[:cut], safe.removesuffix(rest)
    raise Unsearchable("a long stretch of the file is nothing but secrets: send it without them")
