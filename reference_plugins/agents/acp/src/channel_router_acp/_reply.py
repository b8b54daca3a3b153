"""The reply of one turn: the agent's text, and our notes where that text cannot hide them."""

import base64
import mimetypes

import attrs
from acp import schema

from channel_router_acp._notice import SignFilter
from channel_sdk import Attachment, AttachmentRefused, AttachmentsUnsupported, Turn


@attrs.define(repr=False)
class Reply:
    _turn: Turn
    #: Our own words, which go before the agent's first text.
    _opening: str
    _chunks: list[str] = attrs.field(factory=list, init=False)
    _signs: SignFilter = attrs.field(factory=SignFilter, init=False)
    _separator: str = attrs.field(default="", init=False)
    #: How many chunks are known to have gone to the chat already, ahead of a question or a file.
    _sent_chunks: int = attrs.field(default=0, init=False)
    _has_file: bool = attrs.field(default=False, init=False)

    @property
    def is_empty(self) -> bool:
        return not self._has_file and not "".join(self._chunks).strip()

    async def show(self, content: object) -> None:
        match content:
            case schema.TextContentBlock(text=text) | schema.ResourceContentBlock(uri=text):
                await self._say(text)
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(text=text)):
                await self._say(text)
            case schema.ImageContentBlock() | schema.AudioContentBlock():
                name = content.type + (mimetypes.guess_extension(content.mime_type) or "")
                try:
                    data = base64.b64decode(content.data)
                    await self._turn.send_attachment(Attachment(name, content.mime_type, data))
                except (AttachmentRefused, AttachmentsUnsupported):
                    await self._say(f"({name} could not be sent here.)")
                else:
                    self._has_file, self._sent_chunks = True, len(self._chunks)
            case _:
                await self._say("(A file could not be sent here.)")

    async def confirm(self, question: str) -> bool:
        self._sent_chunks = 0  # Only a yes proves that the question, and the text before it, were sent.
        if is_approved := await self._turn.confirm(question):
            self._sent_chunks = len(self._chunks)
        return is_approved

    def end_paragraph(self) -> None:
        self._separator = "\n\n" if self._chunks else ""

    async def finish(self, notice: str, last_note: str) -> str | None:
        """Return the final text, or None if that is what was streamed.

        `notice` goes ahead of the agent's text, in which an open tag, a fence or sheer length could bury it.
        """
        notes = [notice] if notice else []
        if last_note and _may_hide("".join(self._chunks)):
            notes.append(last_note)
        elif last_note:
            self.end_paragraph()
            await self._say(last_note)
        if not notes:
            return None
        # The router sends a final text again in full, unless it starts with what has been sent.
        sent = "".join(self._chunks[: self._sent_chunks])
        sent = "" if _may_hide(sent) else sent
        rest = "".join(self._chunks).removeprefix(sent)
        return "\n\n".join(part.strip("\n") for part in (sent, *notes, rest) if part.strip())

    async def _say(self, text: str) -> None:
        if text:
            if self._opening and text.strip():
                text, self._opening = f"{self._opening}\n\n{text}", ""
            text = self._signs.feed(self._separator + text)
            await self._turn.stream(text)
            self._chunks.append(text)
            self._separator = ""


def _may_hide(text: str) -> bool:
    """Which tags hide what follows them is the router's setting, so any may."""
    return "<" in text
