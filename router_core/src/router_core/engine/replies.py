"""From a text or a file to the sends that carry it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial

import anyio
import attrs

from channel_sdk import (
    Attachment,
    AttachmentRefused,
    AttachmentsUnsupported,
    ChannelManifest,
    Choice,
    Piece,
    ReplyLimits,
    Step,
    TextKind,
    split_message,
    text_length,
)
from channel_sdk.tags import strip_internal_tags
from router_core import notices
from router_core.clock import Clock, in_seconds
from router_core.engine.connection import Connection
from router_core.engine.filters import Filters, Recipient
from router_core.engine.services import Current
from router_core.model.jobs import Address, Send
from router_core.model.messages import new_id
from router_core.plugins.errors import Log
from router_core.rules import limits
from router_core.rules.files import clean_filename, clean_media_type
from router_core.rules.question_pieces import split_question

MAX_REPLY_CHARACTERS = 1_000_000
#: Where the manifest gives no limit for a file.
MAX_ATTACHMENT_BYTES = 100_000_000
#: Rendering more characters than this would hold up other chats, so it leaves the event loop.
RENDER_IN_THREAD_FROM = 5_000
RENDERING_THREADS = 8
#: Seconds to wait for a channel that is starting, and then for it to give its own limits.
LIMITS_TIMEOUT = 5.0
#: Characters of a question that may go as messages where it cannot go as a file. More would not be read.
MAX_QUESTION_CHARACTERS = 10_000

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


class NotWhole(Exception):
    """Its text says why a question cannot be shown whole."""


class Replies:
    def __init__(self, current: Current, connection: Connection, clock: Clock, log: Log) -> None:
        self._current, self._connection, self._log = current, connection, log
        self.filters, self.now = Filters(current, clock, log), in_seconds(clock)
        #: Not anyio's default pool, which hooks that hang can fill.
        self.threads = anyio.CapacityLimiter(RENDERING_THREADS)

    async def text(self, text: str, to: Recipient, kind: TextKind = "reply") -> Reply:
        """Strip internal tags, filter, render and split. Only a reply is Markdown."""
        visible = text if len(text) > MAX_REPLY_CHARACTERS else self._visible(text, to)
        return await self.visible_text(visible, to, kind)

    async def visible_text(
        self, text: str, to: Recipient, kind: TextKind, *, may_batch: bool = True
    ) -> Reply:
        """Filter, render and split a text whose hidden blocks are gone. The tags left in it are text."""
        if len(text) > MAX_REPLY_CHARACTERS:
            reason = f"longer than {MAX_REPLY_CHARACTERS:,} characters"
            return Reply(await self.notice(notices.TOO_LONG, to), withheld=reason)
        if not (text := text.strip()):
            return Reply()
        reply, connection, address, literal = Reply(text=text), self._connection, to.address, kind != "reply"
        if self._current.of(address.chat_id).stages["output_filter"]:
            filtered = await self.filters.text(text, to, kind)
            reply.text = filtered.notice if filtered.text is None else filtered.text
            reply.steps = filtered.steps
            if not filtered.text:
                literal, reply.withheld = True, filtered.refusal or "the output filters left nothing"
        own = await self._own_limits(address) if "reply_limits" in connection.hooks else _MANIFESTS_LIMITS
        max_length, max_pieces = self._text_limits(own, address)
        pieces, file = await self.render(reply.text, max_length, literal=literal), None
        if max_pieces and len(pieces) > max_pieces:
            reply.is_whole = False
            if file := await self._as_file(reply.text, to, own, "reply.txt"):
                pieces = (await self.render(notices.SENT_AS_FILE, max_length, literal=True))[: max_pieces - 1]
            else:
                pieces = await self._cut(reply.text, pieces, max_length, max_pieces, literal)
        is_batch = pieces and may_batch and "send_messages" in connection.hooks
        reply_id, now, sends = new_id(), self.now(), []
        for group in [tuple(pieces)] if is_batch else zip(pieces):
            sends.append(Send(address, reply_id, now, group))
        if file:
            sends.append(Send(address, reply_id, now, file=file))
        reply.sends = sends
        return reply

    async def question(
        self, text: str, to: Recipient, choices: tuple[Choice, ...], short: str | None
    ) -> list[Send]:
        """Return the sends that show all of `text`, or raise `NotWhole`."""
        connection, own, file = self._connection, await self._own_limits(to.address), None
        is_batch = "send_messages" in connection.hooks
        max_length, max_pieces = self._text_limits(own, to.address)
        channel = connection.live
        if not (channel and channel.takes("send_messages" if is_batch else "send_message", "choices")):
            choices = ()
        if choices and (most := connection.manifest.max_length_with_choices):
            max_length = min(max_length, most)
        pieces = await self._unchanged_pieces(text, to, max_length)
        if short and (len(pieces) > 1 or len(text) > MAX_QUESTION_CHARACTERS):
            if file := await self._as_file(text, to, own, "question.txt"):
                if file.data != text.encode(errors="replace"):
                    raise NotWhole(notices.QUESTION_HIDDEN)
                pieces = await self._unchanged_pieces(short, to, max_length)
            elif len(text) > MAX_QUESTION_CHARACTERS:
                raise NotWhole(notices.QUESTION_TOO_LONG)
            else:
                render = partial(_render, connection.manifest, max_length=max_length, literal=True)
                split = partial(split_question, text.strip(), max_length, render)
                pieces = await anyio.to_thread.run_sync(split, limiter=self.threads)
        if max_pieces and len(pieces) > max_pieces:
            raise NotWhole(notices.QUESTION_TOO_LONG)
        reply_id, now = new_id(), self.now()
        groups = [tuple(pieces)] if is_batch else list(zip(pieces))
        sends = [Send(to.address, reply_id, now, group) for group in groups]
        sends[-1].choices = choices
        # The file goes first, so that the rest fails with it.
        return [Send(to.address, reply_id, now, file=file), *sends] if file else sends

    async def _unchanged_pieces(self, text: str, to: Recipient, max_length: int) -> list[Piece]:
        if len(text := text.strip()) > MAX_REPLY_CHARACTERS:
            raise NotWhole(notices.QUESTION_TOO_LONG)
        is_whole = self._visible(text, to).strip() == text
        if not (text and is_whole and (await self.filters.text(text, to, "question")).text == text):
            raise NotWhole(notices.QUESTION_HIDDEN)
        return await self.render(text, max_length, literal=True)

    async def notice(self, text: str, to: Recipient) -> Sequence[Send]:
        """A notice that cannot be made does not keep its message or its turn from ending."""
        try:
            return (await self.text(text, to, "notice")).sends
        except Exception:
            self._log.exception("a notice could not be rendered", extra={"trace": to.address.trace})
            return ()

    async def file(self, attachment: Attachment, to: Recipient) -> Sequence[Send]:
        if "send_attachment" not in self._connection.hooks:
            spec = self._connection.spec
            raise AttachmentsUnsupported(f"channel {spec.id!r} ({spec.type}) cannot send files")
        if not isinstance(attachment, Attachment) or not isinstance(attachment.data, bytes | bytearray):
            raise TypeError("an attachment is an Attachment whose data is bytes")
        media_type, data = clean_media_type(attachment.media_type), bytes(attachment.data)
        file = Attachment(
            self._visible(attachment.filename, to) or "file", media_type, data, attachment.caption
        )
        file = await self._fit_to_send(file, to, await self._own_limits(to.address))
        name = await self.filters.text(file.filename, to, "filename")
        if name.text is None:
            raise AttachmentRefused(f"its name may not be sent: {name.refusal}")
        caption = (await self.text(file.caption or "", to, "caption")).sends
        file = Attachment(clean_filename(name.text), file.media_type, file.data)
        return [
            *caption,
            Send(to.address, caption[0].reply_id if caption else new_id(), self.now(), file=file),
        ]

    async def limits(self, address: Address) -> tuple[int, int | None]:
        """Return the length of a piece, and the number of pieces, that this reply may have."""
        return self._text_limits(await self._own_limits(address), address)

    def _text_limits(self, own: ReplyLimits, address: Address) -> tuple[int, int | None]:
        manifest, setting = self._connection.manifest, self._current.of(address.chat_id).policy.reply
        length = own.max_message_length or manifest.max_message_length
        length = limits.max_length(self._connection.spec.type, length, setting.max_message_length)
        return length, limits.lowered(own.max_pieces or manifest.max_pieces, setting.max_pieces)

    async def render(self, text: str, max_length: int, *, literal: bool = False) -> list[Piece]:
        if len(text) < RENDER_IN_THREAD_FROM:
            return _render(self._connection.manifest, text, max_length, literal)
        render = partial(_render, self._connection.manifest, text, max_length, literal)
        return await anyio.to_thread.run_sync(render, limiter=self.threads)

    async def _fit_to_send(self, file: Attachment, to: Recipient, own: ReplyLimits) -> Attachment:
        """Return the file as `file_filter` left it, or raise `AttachmentRefused`."""
        self._check_file(file, own)
        self._check_file(file := await self.filters.file(file, "out", to, to.message), own)
        return file

    def _check_file(self, file: Attachment, own: ReplyLimits) -> None:
        channel, kinds = f"channel {self._connection.spec.id!r}", own.media_types
        if kinds is not None and not any(fnmatchcase(file.media_type, kind) for kind in kinds):
            taken = ", ".join(kinds) or "none"
            raise AttachmentRefused(
                f"the file is {file.media_type}, and in this chat {channel} takes {taken}"
            )
        declared = own.max_attachment_bytes or self._connection.manifest.max_attachment_bytes
        if (size := len(file.data)) > (most := declared or MAX_ATTACHMENT_BYTES):
            raise AttachmentRefused(f"the file has {size:,} bytes, and {channel} takes {most:,}")

    def _visible(self, text: str, to: Recipient) -> str:
        return strip_internal_tags(text, self._current.of(to.address.chat_id).policy.options.internal_tags)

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

    async def _as_file(self, text: str, to: Recipient, own: ReplyLimits, name: str) -> Attachment | None:
        if "send_attachment" in self._connection.hooks:
            with suppress(AttachmentRefused):
                file = Attachment(name, "text/plain", text.encode(errors="replace"))
                return attrs.evolve(await self._fit_to_send(file, to, own), caption=None)
        return None

    async def _cut(
        self, text: str, pieces: list[Piece], max_length: int, max_pieces: int, literal: bool
    ) -> list[Piece]:
        note = await self.render(notices.CUT, max_length, literal=True)
        if max_pieces > 1:
            return [*pieces[: max_pieces - 1], note[0]]
        room = max_length - text_length(note[0].text, self._connection.manifest.length_unit) - 1
        start = await self.render(text, room, literal=literal) if room > 0 else []
        return [_joined(start[0], note[0]) if start else note[0]]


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
