"""A recording's format, from its first bytes.

Endpoints go by the file's extension, and disagree: OpenAI refuses `.opus` and Groq `.oga`, though both are
Ogg. A name and a media type are also only claims, and a playlist would have a decoder open its addresses.
"""

import io
import re
import wave

#: Each extension, with its media type and what such a file starts with.
_FORMATS = {
    "ogg": ("audio/ogg", rb"OggS"),
    "m4a": ("audio/mp4", rb"....ftyp"),
    "webm": ("audio/webm", rb"\x1a\x45\xdf\xa3"),
    "wav": ("audio/wav", rb"RIFF....WAVE"),
    "flac": ("audio/flac", rb"fLaC"),
    "mp3": ("audio/mpeg", rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"),
    "aac": ("audio/aac", rb"\xff[\xf0\xf1\xf8\xf9]"),
    "amr": ("audio/amr", rb"#!AMR"),
}
KNOWN = ", ".join(_FORMATS)


def as_upload(data: bytes) -> tuple[str, bytes, str] | None:
    """Return the name, bytes and media type to send, or None if the format is unknown."""
    for extension, (media_type, start) in _FORMATS.items():
        if re.match(start, data, re.DOTALL):
            return f"audio.{extension}", data, media_type
    return None


def second_of_silence() -> bytes:
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(32_000))
    return buffer.getvalue()
