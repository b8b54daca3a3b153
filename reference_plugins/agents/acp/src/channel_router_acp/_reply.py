"""The reply of one turn: the agent's own text and files."""

import base64
import mimetypes

import attrs
from acp import schema

from channel_router_acp._notice import Notices
from channel_sdk import Attachment, AttachmentRefused, AttachmentsUnsupported, Turn


def text_of(content: object) -> str | None:
    """Return None for a file."""
    match content:
        case schema.TextContentBlock(text=text) | schema.ResourceContentBlock(uri=text):
            return text
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(text=text)):
            return text
    return None


@attrs.define(repr=False)
class Reply:
    _turn: Turn
    _notices: Notices
    is_empty: bool = attrs.field(default=True, init=False)
    streamed: list[str] = attrs.field(factory=list, init=False)
    _has_lost_file: bool = attrs.field(default=False, init=False)
    _separator: str = attrs.field(default="", init=False)

    async def show(self, content: object) -> None:
        if (text := text_of(content)) is not None:
            await self._say(text)
            return
        self.is_empty = False
        if not await self._send_file(content) and not self._has_lost_file:
            self._has_lost_file = True
            self._notices.add("A file from the agent could not be sent here.")

    def end_paragraph(self) -> None:
        self._separator = "\n\n" if self.streamed else ""

    async def _say(self, text: str) -> None:
        if text:
            await self._turn.stream(self._separator + text)
            self.streamed.append(self._separator + text)
            self._separator = ""
            self.is_empty &= text.isspace()

    async def _send_file(self, content: object) -> bool:
        if not isinstance(content, schema.ImageContentBlock | schema.AudioContentBlock):
            return False
        name = content.type + (mimetypes.guess_extension(content.mime_type) or "")
        try:
            await self._turn.send_attachment(
                Attachment(name, content.mime_type, base64.b64decode(content.data))
            )
        except (AttachmentRefused, AttachmentsUnsupported):
            return False
        return True
