"""A turn's prompt and files, as the model is shown them."""

import base64
from collections.abc import Sequence
from xml.etree.ElementTree import Element, tostring

import attrs

from channel_sdk import AttachmentRefused, AttachmentsUnsupported, InboundAttachment, Json, Turn

#: Files that are opened for one turn, newest first: an album on most platforms. The rest are counted.
MAX_FILES = 10
#: Characters of all text files together, about 25,000 tokens.
MAX_TEXT_CHARACTERS = 100_000
#: Bytes of all images together, which are held in memory and grow by a third on the way.
MAX_IMAGE_BYTES = 20_000_000

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@attrs.frozen
class File:
    attachment: InboundAttachment
    sender: str
    text: str | None = None
    image_url: str | None = attrs.field(default=None, repr=False)
    #: Why the model sees less than all of it.
    note: str | None = None


@attrs.frozen
class Prompt:
    _text: str
    _files: Sequence[File]
    _unopened: int

    @property
    def has_images(self) -> bool:
        return any(file.image_url for file in self._files)

    def without_images(self, note: str) -> "Prompt":
        files = [attrs.evolve(f, image_url=None, note=note) if f.image_url else f for f in self._files]
        return Prompt(self._text, files, self._unopened)

    def text(self) -> str:
        text = self._text
        if self._files:
            listing = Element("attachments", {"not_opened": str(self._unopened)} if self._unopened else {})
            listing.extend([_element(file) for file in self._files])
            text = f"{text}\n\n{tostring(listing, encoding='unicode')}".lstrip("\n")
        # A lone surrogate cannot be sent.
        return text.encode(errors="replace").decode()

    def content(self) -> Json:
        """Return plain text where that will do, since not every server takes a list of parts."""
        images = [
            {"type": "image_url", "image_url": {"url": f.image_url}} for f in self._files if f.image_url
        ]
        return [{"type": "text", "text": self.text()}, *images] if images else self.text()


async def read_prompt(turn: Turn) -> Prompt:
    offered = [
        File(attachment, message.sender_name or message.sender_id)
        for message in (*turn.context, turn.message)
        for attachment in message.attachments
    ]
    reader = _Reader(turn)
    files = [await reader.read(file) for file in reversed(offered[-MAX_FILES:])]
    return Prompt(turn.prompt, files[::-1], len(offered) - len(files))


@attrs.define
class _Reader:
    _turn: Turn
    _characters_left: int = MAX_TEXT_CHARACTERS
    _bytes_left: int = MAX_IMAGE_BYTES

    async def read(self, file: File) -> File:
        media_type = file.attachment.media_type.partition(";")[0].strip().lower()
        try:
            if media_type in _IMAGE_TYPES:
                return await self._image(file, media_type)
            if file.attachment.may_be_text:
                return await self._text(file)
        except (AttachmentRefused, AttachmentsUnsupported):
            return attrs.evolve(file, note="not shown: it was refused or could not be fetched")
        return attrs.evolve(file, note="not shown: only images and text files can be read")

    async def _image(self, file: File, media_type: str) -> File:
        data = (await self._turn.read_attachment(file.attachment)).data
        if len(data) > self._bytes_left:
            return attrs.evolve(file, note="not shown: too large")
        self._bytes_left -= len(data)
        return attrs.evolve(file, image_url=f"data:{media_type};base64,{base64.b64encode(data).decode()}")

    async def _text(self, file: File) -> File:
        whole = await self._turn.read_text(file.attachment)
        text = whole[: self._characters_left]
        self._characters_left -= len(text)
        return attrs.evolve(file, text=text, note=None if text == whole else "cut short: too long")


def _element(file: File) -> Element:
    element = Element(
        "file", name=file.attachment.filename, type=file.attachment.media_type, sender=file.sender
    )
    if file.note:
        element.set("note", file.note)
    element.text = file.text
    return element
