"""Length as a platform counts it."""

from channel_sdk._markup import LengthUnit

_ENCODINGS = {"utf8": ("utf-8", 1), "utf16": ("utf-16-le", 2)}
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))
#: Code points of context in which a grapheme boundary is trusted. The longest emoji has 10.
_CONTEXT = 16


def text_length(text: str, unit: LengthUnit = "codepoints") -> int:
    """Return the length of `text` as a platform that counts in `unit` sees it."""
    if unit == "codepoints" or text.isascii():
        return len(text)
    encoding, width = _ENCODINGS[unit]
    return len(text.encode(encoding, "surrogatepass")) // width


def check_limit(max_length: int, unit: LengthUnit) -> None:
    if max_length < 1:
        raise ValueError(f"max_length must be at least 1, not {max_length}")
    if unit != "codepoints" and unit not in _ENCODINGS:
        raise ValueError(f"unit must be 'codepoints', 'utf16' or 'utf8', not {unit!r}")


def reach(text: str, start: int, room: int, unit: LengthUnit) -> int:
    """Return the largest `end` at which `text[start:end]` is no longer than `room`."""
    end = min(len(text), start + max(room, 0))
    excess = text_length(text[start:end], unit) - max(room, 0)
    while excess > 0:
        # No code point is longer than 4, so this never gives up one that fits.
        step = max(1, excess // 4)
        excess -= text_length(text[end - step : end], unit)
        end -= step
    return end


def grapheme_start(text: str, start: int, end: int) -> int:
    """Return the last grapheme boundary from `start`, which is taken to be one, up to `end`."""
    if end <= start or end == len(text):
        return end
    if (pair := text[end - 1 : end + 1]).isascii() and pair != "\r\n":
        return end
    import regex  # Slow to import, and most replies never need it.

    # Look back only as far as is needed: matching graphemes is slow, and quadratic in a row of flags.
    distance = 2 * _CONTEXT
    while True:
        origin = max(start, end - distance)
        before = text[start:origin]
        origin -= (len(before) - len(before.rstrip(_FLAG_LETTERS))) % 2
        boundary = end + 1 - len(regex.findall(r"\X", text[origin : end + 1])[-1])
        if origin == start or boundary > origin + _CONTEXT:
            return boundary
        distance *= 2
