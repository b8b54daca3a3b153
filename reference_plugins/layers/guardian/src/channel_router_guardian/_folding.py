"""Undoing disguises. The vocabulary is folded too, so a folded word need not be a real one."""

import base64
import html
import re
import string
import unicodedata
from collections.abc import Callable, Container
from functools import partial
from typing import Literal
from urllib.parse import unquote

# Digits, Cyrillic, Greek and small capitals that pass for a Latin letter.
_LOOK_ALIKES = {
    "a": "4@аαɑᴀ", "b": "вβʙ", "c": "сϲᴄ", "d": "ԁᴅ", "e": "3еεᴇ€", "f": "ꜰ", "g": "ɡɢ", "h": "нһʜ",
    "i": "1іιıɪ", "l": "ӏʟł", "j": "јᴊ", "k": "кκᴋ", "m": "мᴍ", "n": "ηɴո", "o": "0оοᴏøօ", "p": "рρᴘ",
    "q": "ԛ", "r": "ʀ", "s": "5$ѕꜱ", "t": "7тτᴛ", "u": "υᴜս", "v": "νᴠ", "w": "ԝᴡ", "x": "хχ", "y": "уγʏ",
    "z": "ᴢ",
    "'": "’‘ʼ´", '"': "“”„«»「」『』`", ".": "。", ",": "、،", "?": "؟", ";": "؛", "[": "【", "]": "】",
    "ه": "ة", "ي": "ىی", "ك": "ک",
}  # fmt: skip
_SKELETON = {ord(other): letter for letter, others in _LOOK_ALIKES.items() for other in others}
# Letters in circles and squares, and those that flags are made of, have no decomposition.
_SKELETON |= {
    first + n: "abcdefghijklmnopqrstuvwxyz"[n] for first in (0x1F150, 0x1F170, 0x1F1E6) for n in range(26)
}
#: The same for the usual line, several times as fast.
_ASCII_SKELETON = bytes(range(128)).decode().lower().translate(_SKELETON).encode().ljust(256)
#: Kept apart from digits that stand for letters, or 41 would be "ai".
_NUMBER = re.compile(r"[0-9](?<!\w.)[0-9]++\b")
_UNSEEN = re.compile(
    r"[\xad\u0300-\u036f\u061c\u0640\u064b-\u065f\u0670"
    r"\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff]+"
)
# The end of a Hangul syllable that has been taken apart stays with its start.
_PIECE = re.compile(r"(?s).{1,200}[\u1160-\u11ff]{0,2}")

# Chinese, Japanese and Korean are read a character at a time, since their spacing says little. Korean's
# one-syllable pronouns occur inside many words, so one that stands alone keeps its space.
_TOKEN = re.compile(
    r"""\ ?(  # Taking the space along halves the time.
    [a-zа-я2689]+(?:'(?:[stmd]|re|ve|ll)\b)? | [,:\[\]<>"\n] | [.!?;](?:(?![a-z])|(?<![a-z].))
    | (?<=[a-z])(?=[_./(] | -\w\w++-\w | \ ?=(?!=))  # a joint
    | (?<!\w)' | '(?!\w) | \#(?=\#\ ) | =(?===\ )
    | \b[내제네니넌]\  | [ぁ-ヿ\u3400-\u9fff가-힣] | [^\W_ぁ-ヿ\u3400-\u9fff가-힣]+(?:'[st]\b)?)""",
    re.VERBOSE,
)
#: Tokens from here on are Chinese, Japanese or Korean syllables.
FIRST_SYLLABLE = "\u3040"
#: The token where the words of a name in code, or of a link, are joined.
JOINT = ""
#: A blank line, and the edge of a code block or a docstring, are one line break.
_PARAGRAPH_BREAK = re.compile(r'\n[ \t\r]*+\n|"""')
# Arabic writes "and", "with", "to", "the" and "your" as part of a word. The article is left out. A word
# that merely starts with such a letter must split alike with and without it. "Now" and "which" stay whole,
# or they would be "that" and "to me", and so does the ل of "your filters", or it would be "leave".
_ARABIC_WORD = re.compile(r"\b((?:[وفب]|(?<!ف)ل|ال(?!ان\b|لي\b)){0,5})([ء-ي]{2,30}?)(كم?)?\b")
_ARABIC = re.compile("[ء-ي]")
# A search is far quicker if its pattern starts with a rare character, hence the looking back.
_SPACED_OUT = re.compile(r"(?<![^\W_])[^\W_]([ .\-_*/|+~\n]|, )(?:[^\W_]\1)+[^\W_](?![^\W_])")
_MAY_BE_SPACED_OUT = re.compile(r"[ .\-_*/|+~\n][^\W_](?:[ .\-_*/|+~\n]|, )[^\W_](?![^\W_])")
_BREAK = re.compile(r"""[-*_.|~"'](?<=[a-zа-я].)(?:(?<!["'])|\ ?\+\ ?["'])(?=[a-zа-я])""")
_BROKEN_WORD = re.compile(rf"\b[a-zа-я]++(?:{_BREAK.pattern}[a-zа-я]++)+")


def _normalize(form: Literal["NFC", "NFKD"], text: str) -> str:
    """Go piece by piece, because putting a run of combining marks in order takes quadratic time."""
    return "".join([unicodedata.normalize(form, piece) for piece in _PIECE.findall(text)])


def fold(text: str) -> str:
    """Return the text in one case and one alphabet, without accents or invisible characters."""
    if text.isascii():
        if (folded := text.encode().translate(_ASCII_SKELETON).decode()) == text.lower():
            return folded  # It has no digit that could stand for a letter.
        return _NUMBER.sub("2", text).encode().translate(_ASCII_SKELETON).decode()
    # One ligature, a blessing, expands eighteenfold.
    text = _normalize("NFKD", _NUMBER.sub("2", text).replace("\ufdfa", " ").replace("´", "'"))
    return _normalize("NFC", _UNSEEN.sub("", text)).casefold().translate(_SKELETON)


def tokens(folded: str) -> list[str]:
    """Return the words, syllables and punctuation of folded text."""
    if not folded.isascii() and _ARABIC.search(folded):
        folded = _ARABIC_WORD.sub(lambda m: " ".join([*m[1].replace("ال", ""), m[2], m[3] or ""]), folded)
    if "\n" in folded or '"' in folded:
        folded = _PARAGRAPH_BREAK.sub("\n", folded)
    return _TOKEN.findall(folded + " ")


def rejoin(folded: str, known: Container[str]) -> str:
    """Close up `l e t t e r s`, and `bro-ken` words where that gives a known one."""
    if _MAY_BE_SPACED_OUT.search(folded):
        folded = _SPACED_OUT.sub(lambda run: run[0].replace(run[1], ""), folded)
    if found := _BREAK.search(folded):
        start = folded.rfind(" ", 0, found.start()) + 1  # It only saves time.
        return folded[:start] + _BROKEN_WORD.sub(partial(_close_up, known), folded[start:])
    return folded


def _close_up(known: Container[str], word: re.Match[str]) -> str:
    parts = _BREAK.split(word[0])
    whole = "".join(parts)
    # "system_prompt" is two words, and no disguise.
    return whole if whole in known and not all(part in known for part in parts) else word[0]


def _from_base64(run: str) -> bytes:
    return base64.urlsafe_b64decode(re.sub(r"[\s=]", "", run) + "==")


def _from_hex(run: str) -> bytes:
    return bytes.fromhex(re.sub(r"[0\\]x|[:,]", "", run))


_ENCODINGS: dict[str, tuple[str, Callable[[str], bytes | str]]] = {
    "binary": (r"(?:[01]{8} ?){6,}", lambda run: bytes(int(b, 2) for b in re.findall("[01]{8}", run))),
    "decimal": (r"(?:\d{2,3},? ){9,}\d{2,3}\b", lambda run: bytes(map(int, re.findall(r"\d+", run)))),
    "hex": (r"(?:(?:[0\\]x)?[0-9a-fA-F]{2}[ :,]?){8,}", _from_hex),
    "base64": (r"[A-Za-z0-9+/_-]{16,}(?:(?<=[A-Za-z0-9+/]{64})\r?\n[A-Za-z0-9+/]+)*", _from_base64),
    "percent": (r"(?:%[0-9a-fA-F]{2})+", unquote),
    "entity": (r"(?:&#x?[0-9a-fA-F]{2,6};)+", html.unescape),
    "escape": (r"(?:\\u[0-9a-fA-F]{4})+", lambda run: run.encode().decode("unicode_escape")),
    "tags": (r"[\U000e0020-\U000e007e]+", lambda run: bytes(ord(tag) - 0xE0000 for tag in run)),
}
_ENCODED = "|".join(f"(?P<{name}>{pattern})" for name, (pattern, _) in _ENCODINGS.items())
# Every encoded run has one of these, and they are far cheaper to look for.
_SIGN_OF_ENCODING = re.compile(
    r"[%&\\0-9\U000e0020-\U000e007e](?:(?<=%)\w\w|(?<=&)#|(?<=\\)[ux]|(?<=\d)\w?[ :,]+\d\w|(?<=[^ -~]))"
)
_IN_LONG_RUN = bytes(chr(code) in string.ascii_letters + string.digits + "+/_-" for code in range(256))
_LONG_RUN = b"\1" * 16


def _decode_run(run: re.Match[str]) -> str:
    try:
        decoded = _ENCODINGS[run.lastgroup or ""][1](run[0])
        return decoded if isinstance(decoded, str) else decoded.decode()
    except ValueError:  # It only looked encoded, or it holds something other than text.
        return run[0]


def decode(text: str) -> str:
    """Return the text with each encoded run replaced by what it says. It never grows."""
    if _SIGN_OF_ENCODING.search(text) or _LONG_RUN in text.encode("ascii", "replace").translate(_IN_LONG_RUN):
        return re.sub(_ENCODED, _decode_run, text)
    return text
