"""A turn's files, as the model is shown them."""

import base64
from xml.etree.ElementTree import Element, tostring

import attrs

from channel_router_openai._exchange import Author
from channel_sdk import AttachmentRefused, AttachmentsUnsupported, InboundAttachment, Turn

#: Files that are opened for one turn, newest first: an album on most platforms. The rest are counted.
MAX_FILES = 10
#: Characters of all text files together, about 25,000 tokens.
MAX_TEXT_CHARACTERS = 100_000
#: Bytes of all images together, which are held in memory and grow by a third on the way.
MAX_IMAGE_BYTES = 20_000_000

CUT_SHORT = "cut short: too long"

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@attrs.frozen
class File:
    attachment: InboundAttachment
    sender: Author
    text: str | None = None
    image_url: str | None = attrs.field(default=None, repr=False)
    #: Why the model sees less than all of it.
    note: str | None = None

    def xml(self) -> str:
        element = Element(
            "file", name=self.attachment.filename, type=self.attachment.media_type, sender=self.sender.name
        )
        if self.note:
            element.set("note", self.note)
        element.text = self.text
        return tostring(element, encoding="unicode")


async def read_files(turn: Turn) -> tuple[list[File], int]:
    """Return the files that were opened, and the number of the others."""
    offered = [
        File(attachment, Author.of(message))
        for message in (*turn.context, turn.message)
        for attachment in message.attachments
    ]
    reader = _Reader(turn)
    files = [await reader.read(file) for file in reversed(offered[-MAX_FILES:])]
    return files[::-1], len(offered) - len(files)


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
        return attrs.evolve(file, text=text, note=None if text == whole else CUT_SHORT)
