"""A turn's files, as the model is shown them."""

import base64
from collections.abc import Iterator
from xml.etree.ElementTree import Element, tostring

import anyio
import attrs

from channel_router_openai._exchange import Author
from channel_sdk import AttachmentRefused, AttachmentsUnsupported, ChannelMessage, InboundAttachment, Turn

#: Files of the request and its quotes that are opened, newest first: five albums. The rest are counted.
MAX_FILES = 50
#: The context's files are opened only up to this number in all, since nobody has asked about them.
MAX_FILES_WITH_CONTEXT = 10
#: Seconds after which no further file is opened, so that a download or transcriber that hangs costs no turn.
MAX_READING_SECONDS = 60.0
#: Characters of all text files together, about 25,000 tokens.
MAX_TEXT_CHARACTERS = 100_000
#: Bytes of all images together, which are held in memory and grow by a third on the way.
MAX_IMAGE_BYTES = 20_000_000

CUT_SHORT = "cut short: too long"

_REFUSED = "not shown: it was refused or could not be fetched"
_NO_TRANSCRIPT = "not shown: you cannot hear this recording, and there is no transcript"
_UNREADABLE = "not shown: only images, text files and recordings can be read"
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@attrs.frozen
class File:
    attachment: InboundAttachment
    sender: Author
    #: Whose it is, if `sender` only quoted it.
    quoted: Author | None = None
    text: str | None = None
    image_url: str | None = attrs.field(default=None, repr=False)
    #: Why the model sees less than all of it.
    note: str | None = None

    def xml(self) -> str:
        file, owner = self.attachment, self.quoted or self.sender
        element = Element("file", name=file.filename, type=file.media_type, sender=owner.name)
        if self.quoted:
            element.set("quoted", "true")
        if file.is_audio and self.text:
            element.set("transcript", "true")
        if self.note:
            element.set("note", self.note)
        element.text = self.text
        return tostring(element, encoding="unicode")


async def read_files(turn: Turn) -> tuple[list[File], int]:
    """Return the files that were opened, and the number of the others."""
    asked_about = list(_files_of(turn.message))
    offered = [*(file for line in turn.context for file in _files_of(line)), *asked_about]
    most = min(max(len(asked_about), MAX_FILES_WITH_CONTEXT), MAX_FILES)
    reader, deadline = _Reader(turn), anyio.current_time() + MAX_READING_SECONDS
    files: list[File] = []
    while offered and len(files) < most and anyio.current_time() < deadline:
        file = offered.pop()
        # What is quoted may also be in the context, or be quoted twice.
        if file.attachment.ref is None or all(file.attachment != other.attachment for other in files):
            files.append(await reader.read(file))
    return files[::-1], len(offered)


def _files_of(message: ChannelMessage) -> Iterator[File]:
    sender = Author.of(message)
    for quote in message.quotes:
        yield from (File(attachment, sender, Author.of_quote(quote)) for attachment in quote.attachments)
    yield from (File(attachment, sender) for attachment in message.attachments)


@attrs.define
class _Reader:
    _turn: Turn
    _characters_left: int = MAX_TEXT_CHARACTERS
    _bytes_left: int = MAX_IMAGE_BYTES

    async def read(self, file: File) -> File:
        try:
            if file.attachment.media_type in (*_IMAGE_TYPES, "image/*"):
                return await self._image(file)
            if file.attachment.may_be_text or file.attachment.is_audio:
                return await self._text(file)
        except (AttachmentRefused, AttachmentsUnsupported):
            return attrs.evolve(file, note=_NO_TRANSCRIPT if file.attachment.is_audio else _REFUSED)
        return attrs.evolve(file, note=_UNREADABLE)

    async def _image(self, file: File) -> File:
        image = await self._turn.read_attachment(file.attachment)
        if image.media_type not in _IMAGE_TYPES:
            return attrs.evolve(file, note=_UNREADABLE)
        if len(image.data) > self._bytes_left:
            return attrs.evolve(file, note="not shown: too large")
        self._bytes_left -= len(image.data)
        encoded = base64.b64encode(image.data).decode()
        return attrs.evolve(file, image_url=f"data:{image.media_type};base64,{encoded}")

    async def _text(self, file: File) -> File:
        whole = await self._turn.read_text(file.attachment)
        if file.attachment.is_audio and not whole:
            return attrs.evolve(file, note="no words were recognised in this recording")
        text = whole[: self._characters_left]
        self._characters_left -= len(text)
        return attrs.evolve(file, text=text, note=None if text == whole else CUT_SHORT)
