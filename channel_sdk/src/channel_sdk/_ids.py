"""Typos in a configured id. Ids are compared exactly, so one with a typo silently matches nobody."""

import json
import re
import unicodedata

_COMMAS = ",\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}"
#: Single ids that hold a comma: an early Matrix user's, and an LDAP name.
_WITH_COMMA = re.compile(r"@[^:@]+:[\w.:\[\]-]+|\w+=[^,=]+(, ?\w+=[^,=]+)+")
_QUOTED = re.compile("\\[?[\"'\u201c\u2018].*[\"'\u201d\u2019]\\]?")
#: Brackets around a whole list. An IRC nick can have its own, so those inside must pair up.
_BRACKETED = re.compile(r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]|\{(?:[^{}]|\{[^{}]*\})*\}|\([^()]*\)")
_DIGIT_GROUPS = re.compile(r"\+?[\d()-]+([^\S\r\n][\d().-]+)+")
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
    if _is_spaced_phone_number(text.strip()):
        return (
            f"{text!r}, which looks like a phone number: write it without spaces, exactly as `why` shows it"
        )
    if parts := _listed(text):
        what = "several ids in one text" if len(parts) > 1 else "a list inside a text"
        if any(_is_spaced_phone_number(part) for part in parts):
            return f"{text!r}, which is {what}: give each phone number an entry of its own, without spaces"
        return f"{text!r}, which is {what}: write {json.dumps(parts, ensure_ascii=False)}"
    if stray := _stray(text):
        return f"{text!r}, with a stray character ({_CONTROLS.get(stray) or _name(stray)}): take it out"
    if _QUOTED.fullmatch(text):
        return f"{text!r}, with quotes inside the text: take them out"
    return None


def _is_spaced_phone_number(text: str) -> bool:
    """It has 7 to 15 digits, and a country's code or a group that is too short for an id."""
    if not (_DIGIT_GROUPS.fullmatch(text) and 7 <= sum(map(str.isdigit, text)) <= 15):
        return False
    return text.startswith(("+", "0")) or any(len(group) <= 3 for group in re.findall(r"\d+", text))


def _listed(text: str) -> list[str]:
    """Return the ids in a text that is a list, and none for any other."""
    if found := _BRACKETED.fullmatch(text.strip().rstrip(f";{_COMMAS}")):
        inside = found[0][1:-1].strip()
        parts = _split(inside)
        return parts if parts != [inside] or _is_spaced_phone_number(inside) else []
    parts = _split(text)
    return parts if len(parts) > 1 else []


def _split(text: str) -> list[str]:
    if _WITH_COMMA.fullmatch(text):
        return [text]
    lines = re.sub(r"(?<=\d)[\s;]+(?=\+\d)", "\n", text)  # each phone number starts with its own plus
    parts = re.findall(rf"[^{_COMMAS}\r\n]+", lines)
    if len(parts) == 1 and not _is_spaced_phone_number(parts[0].strip(" ;")):
        # A name may hold a space or a semicolon, so those separate only what cannot be a name's words.
        words = re.findall(r"[^\s;]+", parts[0])
        parts = words if all(re.search(r"[\d@:#]", word) and "=" not in word for word in words) else parts
    bare = (part.strip().strip("\"'") for part in parts)
    return list(filter(None, bare))


def _stray(text: str) -> str | None:
    for end in (text[0], text[-1]):
        if end in f" ;{_COMMAS}{_JOINERS}":
            return end
    unseen = ("Cc", "Cf", "Zs", "Zl", "Zp")
    return next((c for c in text if unicodedata.category(c) in unseen and c not in f" {_JOINERS}"), None)


def _name(character: str) -> str:
    return unicodedata.name(character, f"U+{ord(character):04X}")
