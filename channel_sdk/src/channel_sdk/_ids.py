"""Slips in a configured id. Ids are compared exactly, so one with a slip matches nobody, in silence."""

import json
import re
import unicodedata

_COMMAS = ",\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}"
#: Single ids that hold a comma: an early Matrix user's, and an LDAP name.
_WITH_COMMA = re.compile(r"@[^:@]+:[\w.:\[\]-]+|\w+=[^,=]+(, ?\w+=[^,=]+)+")
_QUOTED = re.compile("\\[?[\"'\u201c\u2018].*[\"'\u201d\u2019]\\]?")
#: No environment is at hand here, so a bare name counts only in capitals.
_SHELL_FORM = re.compile(r"\$[A-Z_][A-Z\d_]*|\$\{[A-Za-z_]\w*:?[-=?+][^{}]*\}")
#: Persian words and emoji need these between their characters.
_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"
#: Unicode has no names for control characters.
_CONTROLS = {"\r": "CARRIAGE RETURN, from a file with CRLF line ends", "\n": "LINE FEED", "\t": "TAB"}


def id_fault(text: object) -> str | None:
    """Say what is wrong with one entry of a list of ids, as the end of "SETTING has ..."."""
    if not isinstance(text, str):
        return "an entry that is not text"
    if not text.strip():
        return "an entry that is empty"
    if _SHELL_FORM.fullmatch(text):
        return f"{text!r}, which is not replaced: write a variable as ${{NAME}}, with braces and no default"
    if len(parts := _split(text)) > 1:
        return f"{text!r}, which is several ids in one text: write {json.dumps(parts, ensure_ascii=False)}"
    if stray := _stray(text):
        return f"{text!r}, with a stray character ({_CONTROLS.get(stray) or _name(stray)}): take it out"
    if _QUOTED.fullmatch(text):
        return f"{text!r}, with quotes inside the text: take them out"
    return None


def _split(text: str) -> list[str]:
    if _WITH_COMMA.fullmatch(text):
        return [text]
    parts = re.findall(rf"[^{_COMMAS}\r\n]+", text)
    if len(parts) == 1:
        # A name may hold a space or a semicolon, so those separate only what cannot be a name's words.
        words = re.findall(r"[^\s;]+", text)
        parts = words if all(re.search(r"[\d@:#]", word) and "=" not in word for word in words) else parts
    bare = (part.strip().removeprefix('["').removesuffix('"]').strip("\"'") for part in parts)
    return list(filter(None, bare))


def _stray(text: str) -> str | None:
    for end in (text[0], text[-1]):
        if end in f" ;{_COMMAS}{_JOINERS}":
            return end
    unseen = ("Cc", "Cf", "Zs", "Zl", "Zp")
    return next((c for c in text if unicodedata.category(c) in unseen and c not in f" {_JOINERS}"), None)


def _name(character: str) -> str:
    return unicodedata.name(character, f"U+{ord(character):04X}")
