"""The wire format: `[@tags ][:source ]COMMAND params[ :last param]`."""

import re
from collections.abc import Mapping

import attrs

#: Bytes in a line without its tags, CR LF included. It also binds the copy that the server relays.
MAX_LINE_BYTES = 512

# Neither can hold what ends a parameter or names a second target, and a nick cannot be a mask.
NICK = re.compile(r"(?![\d-])[\w\[\]\\`^{|}-]{1,64}")
ROOM = re.compile(r"[#&+!][^\x00-\x20,\ud800-\udfff]{0,199}")

_ESCAPES = {";": r"\:", " ": r"\s", "\\": "\\\\", "\r": r"\r", "\n": r"\n"}
_UNESCAPES = {escaped[1]: plain for plain, escaped in _ESCAPES.items()}
_COLOUR = re.compile(r"\x03(?:\d\d?(?:,\d\d?)?)?|\x04(?:[\da-f]{6}(?:,[\da-f]{6})?)?", re.ASCII | re.I)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


@attrs.frozen
class Line:
    command: str
    params: tuple[str, ...] = attrs.field(default=(), repr=False)  # may hold a password
    source: str = ""
    tags: Mapping[str, str] = attrs.field(factory=dict)

    @classmethod
    def of(cls, command: str, *params: str) -> "Line":
        return cls(command, params)

    @classmethod
    def parse(cls, text: str) -> "Line":
        """Read a line without its ending. One that has no command gets an empty one."""
        tags, source = {}, ""
        if text.startswith("@"):
            tag_text, _, text = text[1:].partition(" ")
            for tag in tag_text.split(";"):
                key, _, value = tag.partition("=")
                tags[key] = re.sub(r"\\(.?)", lambda found: _UNESCAPES.get(found[1], found[1]), value)
        text = text.lstrip(" ")
        if text.startswith(":"):
            source, _, text = text[1:].partition(" ")
        middle, has_last, last = text.partition(" :")
        command, *params = [word for word in middle.split(" ") if word] or [""]
        return cls(command.upper(), (*params, last) if has_last else tuple(params), source, tags)

    def encode(self) -> bytes:
        """Return the bytes to send. Raise `ValueError` if they would read as anything but this line."""
        words = [self.command, *self.params]
        if not all(map(_is_word, words[:-1])):
            raise ValueError(f"only the last parameter of {self.command} can be empty or have a space")
        if not _is_word(words[-1]):
            words[-1] = ":" + words[-1]
        if self.source:
            words.insert(0, ":" + self.source)
        if self.tags:
            escapes = str.maketrans(_ESCAPES)
            tags = (f"{key}={value.translate(escapes)}" if value else key for key, value in self.tags.items())
            words.insert(0, "@" + ";".join(tags))
        text = " ".join(words)
        if re.search(r"[\r\n\0]", text):
            raise ValueError(f"a {self.command} line cannot hold a line break or NUL")
        return text.encode(errors="replace") + b"\r\n"

    def param(self, index: int) -> str:
        """Return a parameter, or nothing if the line is too short to have it."""
        return self.params[index] if -len(self.params) <= index < len(self.params) else ""

    @property
    def is_refusal(self) -> bool:
        # Try later (263), too many targets (707), a user who refuses strangers (716), a banned room (926).
        return bool(re.fullmatch(r"[45]\d\d|263|707|716|926|FAIL", self.command))

    @property
    def reason(self) -> str:
        return f"{self.param(-1)} ({self.command})"


def _is_word(text: str) -> bool:
    return bool(text) and " " not in text and not text.startswith(":")


def split_mask(mask: str) -> tuple[str, str, str]:
    """Return the parts of `nick!user@host`. One that is missing is empty."""
    rest, _, host = mask.partition("@")
    nick, _, user = rest.partition("!")
    return nick, user, host


def without_formatting(text: str) -> str:
    """Return received text as a reader sees it."""
    return _CONTROL.sub("", _COLOUR.sub("", text))


def as_one_line(text: str) -> str:
    """Return text that starts no second command, no CTCP request and no formatting."""
    return _CONTROL.sub("", re.sub(r"[\r\n]+", " ", text)).encode(errors="replace").decode()
