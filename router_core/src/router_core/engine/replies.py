"""From a text or a file to the sends that carry it."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import anyio
import attrs

from channel_sdk import (
    Attachment,
    AttachmentRefused,
    AttachmentsUnsupported,
    ChannelManifest,
    Piece,
    ReplyLimits,
    Step,
    split_message,
    text_length,
)
from channel_sdk.tags import strip_internal_tags
from router_core import notices
from router_core.clock import Clock, in_seconds
from router_core.engine.connection import Connection
from router_core.engine.layers import Filtered, Layers
from router_core.engine.services import Current
from router_core.model.jobs import Address, Send
from router_core.model.messages import new_id
from router_core.plugins.errors import Log
from router_core.rules import limits
from router_core.rules.files import clean_filename, clean_media_type

MAX_REPLY_CHARACTERS = 1_000_000
#: Where the manifest gives no limit for a file.
MAX_ATTACHMENT_BYTES = 100_000_000
#: Rendering more characters than this would hold up other chats, so it leaves the event loop.
RENDER_IN_THREAD_FROM = 5_000
#: Seconds to wait for a channel that is starting, and then for it to give its own limits.
LIMITS_TIMEOUT = 5.0

_MANIFESTS_LIMITS = ReplyLimits()


@attrs.define
class Reply:
    sends: Sequence[Send] = ()
    #: The text as the chat will see it, before rendering.
    text: str = ""
    #: Why the text is not sent, if it is not.
    withheld: str | None = None
    is_whole: bool = True
    steps: Sequence[Step] = ()


class Replies:
    def __init__(self, current: Current, connection: Connection, clock: Clock, log: Log) -> None:
        self._current, self._connection, self._clock, self._log = current, connection, clock, log
        self.now = in_seconds(clock)

    async def text(self, text: str, address: Address, *, literal: bool = False) -> Reply:
        """Strip internal tags, filter, render and split. `literal` text is not Markdown."""
        visible = text if len(text) > MAX_REPLY_CHARACTERS else self._visible(text)
        return await self.visible_text(visible, address, literal=literal)

    async def visible_text(
        self, text: str, address: Address, *, literal: bool = False, may_batch: bool = True
    ) -> Reply:
        """Filter, render and split a text whose hidden blocks are gone. The tags left in it are text."""
        if len(text) > MAX_REPLY_CHARACTERS:
            reason = f"longer than {MAX_REPLY_CHARACTERS:,} characters"
            return Reply(await self.notice(notices.TOO_LONG, address), withheld=reason)
        if not (text := text.strip()):
            return Reply()
        reply, connection = Reply(text=text), self._connection
        if self._current.pipeline.stages["output_filter"]:
            filtered = await self.filter(text, address)
            reply.text = filtered.notice if filtered.text is None else filtered.text
            reply.steps = filtered.steps
            if not filtered.text:
                literal, reply.withheld = True, filtered.refusal or "the output filters left nothing"
        own = await self._own_limits(address) if "reply_limits" in connection.hooks else _MANIFESTS_LIMITS
        max_length, max_pieces = self._text_limits(own)
        pieces, file = await self.render(reply.text, max_length, literal=literal), None
        if max_pieces and len(pieces) > max_pieces:
            reply.is_whole = False
            pieces, file = await self._shorten(reply.text, pieces, max_length, max_pieces, literal, own)
        is_batch = pieces and may_batch and "send_messages" in connection.hooks
        reply_id, now, sends = new_id(), self.now(), []
        for group in [tuple(pieces)] if is_batch else zip(pieces):
            sends.append(Send(address, reply_id, now, group))
        if file:
            sends.append(Send(address, reply_id, now, file=file))
        reply.sends = sends
        return reply

    async def notice(self, text: str, address: Address) -> Sequence[Send]:
        """A notice that cannot be made does not keep its message or its turn from ending."""
        try:
            return (await self.text(text, address, literal=True)).sends
        except Exception:
            self._log.exception("a notice could not be rendered", extra={"trace": address.trace})
            return ()

    async def file(self, attachment: Attachment, address: Address) -> Sequence[Send]:
        if "send_attachment" not in self._connection.hooks:
            spec = self._connection.spec
            raise AttachmentsUnsupported(f"channel {spec.id!r} ({spec.type}) cannot send files")
        if not isinstance(attachment, Attachment) or not isinstance(attachment.data, bytes | bytearray):
            raise TypeError("an attachment is an Attachment whose data is bytes")
        media_type = clean_media_type(attachment.media_type)
        if refusal := self._file_refusal(media_type, len(attachment.data), await self._own_limits(address)):
            raise AttachmentRefused(refusal)
        name = await self.filter(self._visible(attachment.filename) or "file", address)
        if name.text is None:
            raise AttachmentRefused(f"its name may not be sent: {name.refusal}")
        file = Attachment(clean_filename(name.text), media_type, bytes(attachment.data))
        caption = (await self.text(attachment.caption or "", address, literal=True)).sends
        reply_id = caption[0].reply_id if caption else new_id()
        return [*caption, Send(address, reply_id, self.now(), file=file)]

    async def filter(self, text: str, address: Address, *, partial: bool = False) -> Filtered:
        is_group = address.reply_to is None or address.reply_to.is_group
        where = {"channel_id": self._connection.spec.id, "chat_id": address.chat_id, "is_group": is_group}
        layers = Layers(self._current.pipeline, self._clock, self._log, None if partial else self.now())
        return await layers.filter(text, where, partial=partial)

    async def limits(self, address: Address) -> tuple[int, int | None]:
        """Return the length of a piece, and the number of pieces, that this reply may have."""
        return self._text_limits(await self._own_limits(address))

    def _text_limits(self, own: ReplyLimits) -> tuple[int, int | None]:
        manifest, setting = self._connection.manifest, self._current.pipeline.policy.reply
        length = own.max_message_length or manifest.max_message_length
        length = limits.max_length(self._connection.spec.type, length, setting.max_message_length)
        return length, limits.lowered(own.max_pieces or manifest.max_pieces, setting.max_pieces)

    async def render(self, text: str, max_length: int, *, literal: bool = False) -> list[Piece]:
        if len(text) < RENDER_IN_THREAD_FROM:
            return _render(self._connection.manifest, text, max_length, literal)
        return await anyio.to_thread.run_sync(_render, self._connection.manifest, text, max_length, literal)

    def _file_refusal(self, media_type: str, size: int, own: ReplyLimits) -> str | None:
        """Say why the chat cannot take such a file, or return None."""
        channel, kinds = f"channel {self._connection.spec.id!r}", own.media_types
        bare_type = media_type.partition(";")[0].strip().lower()
        if kinds is not None and not any(fnmatchcase(bare_type, kind) for kind in kinds):
            return f"the file is {bare_type}, and in this chat {channel} takes {', '.join(kinds) or 'none'}"
        declared = own.max_attachment_bytes or self._connection.manifest.max_attachment_bytes
        most = declared or MAX_ATTACHMENT_BYTES
        return f"the file has {size:,} bytes, and {channel} takes {most:,}" if size > most else None

    def _visible(self, text: str) -> str:
        return strip_internal_tags(text, self._current.pipeline.policy.options.internal_tags)

    async def _own_limits(self, address: Address) -> ReplyLimits:
        connection, own = self._connection, None
        if "reply_limits" in connection.hooks:
            with anyio.move_on_after(LIMITS_TIMEOUT):
                await connection.is_up_once_started()
            try:
                if channel := connection.live:
                    own = await channel.call("reply_limits", address.arguments(), LIMITS_TIMEOUT)
            except Exception:
                self._log.exception("channel %r failed to give its limits", connection.spec.id)
        return own if isinstance(own, ReplyLimits) else _MANIFESTS_LIMITS

    async def _shorten(
        self,
        text: str,
        pieces: list[Piece],
        max_length: int,
        max_pieces: int,
        literal: bool,
        own: ReplyLimits,
    ) -> tuple[list[Piece], Attachment | None]:
        """Too many pieces: send a file where that is possible, and otherwise say that the text is cut."""
        data = text.encode(errors="replace")
        can_attach = "send_attachment" in self._connection.hooks
        if can_attach and not self._file_refusal("text/plain", len(data), own):
            note = await self.render(notices.SENT_AS_FILE, max_length, literal=True)
            return note[: max_pieces - 1], Attachment("reply.txt", "text/plain", data)
        note = await self.render(notices.CUT, max_length, literal=True)
        if max_pieces > 1:
            return [*pieces[: max_pieces - 1], note[0]], None
        room = max_length - text_length(note[0].text, self._connection.manifest.length_unit) - 1
        start = await self.render(text, room, literal=literal) if room > 0 else []
        return [_joined(start[0], note[0]) if start else note[0]], None


def _render(manifest: ChannelManifest, text: str, max_length: int, literal: bool) -> list[Piece]:
    # No platform can carry a lone surrogate, and the failing send would hold up its chat.
    text = text if text.isascii() else re.sub(r"[\ud800-\udfff]", "\ufffd", text)
    if (markup := manifest.markup) is None:
        return list(map(Piece, split_message(text, max_length, manifest.length_unit)))
    return (markup.render_literal if literal else markup.render)(text, max_length, manifest.length_unit)


def _joined(first: Piece, second: Piece) -> Piece:
    # A fence closes only on a line of its own. A piece of one line may be for a platform with no newlines.
    gap = "\n" if "\n" in first.text else " "
    plain_text = first.plain_text and f"{first.plain_text}{gap}{second.plain_text or second.text}"
    return Piece(f"{first.text}{gap}{second.text}", plain_text)
