"""Bytes as text, as mail clients read them: a label stands for its usual superset (WHATWG Encoding)."""

import codecs
from contextlib import suppress

import webencodings  # type: ignore[import-untyped]

# The standard's decoders for these take more than Python's codecs of the same name.
_SUPERSETS = {"gbk": "gb18030", "iso-2022-jp": "iso2022_jp_ext"}
# Python's codecs that are no charsets. Punycode takes quadratic time.
_NOT_CHARSETS = ("punycode", "unicode-escape", "raw-unicode-escape")


def decode(data: bytes, label: str | None, guess: str | None = None) -> str:
    """With no usable `label`, read UTF-8 if it is that, and otherwise `guess` or Windows-1252."""
    if (text := _as_labelled(data, label)) is not None:
        return text
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return _as_labelled(data, guess) or data.decode("cp1252", "replace")


def _as_labelled(data: bytes, label: str | None) -> str | None:
    if not label or label.lower() in ("us-ascii", "ascii"):  # Programs write that whatever the bytes are.
        return None
    with suppress(LookupError, ValueError):
        encoding = webencodings.lookup(label)
        if encoding is None or encoding.name == "replacement":  # Mail has more than the web, such as UTF-7.
            return None if codecs.lookup(label).name in _NOT_CHARSETS else data.decode(label, "replace")
        if encoding.name in _SUPERSETS:
            return data.decode(_SUPERSETS[encoding.name], "replace")
        return str(webencodings.decode(data, encoding)[0])
    return None
