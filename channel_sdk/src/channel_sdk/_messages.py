"""Messages and files."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Protocol, TypeAlias

import attrs

#: Anything that `json.dumps` takes.
Json: TypeAlias = Any

#: Platforms label source files and logs in many ways, and often as bytes of no known kind.
_TEXT_ENDINGS = ("json", "xml", "yaml", "toml", "javascript", "sql", "x-sh", "octet-stream")
#: How the formats that models can see begin.
_PICTURE = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)


@attrs.frozen
class Attachment:
    """A file as bytes, never a path or URL: its `filename`, `media_type` and `data`."""

    filename: str
    media_type: str
    data: bytes = attrs.field(repr=lambda data: f"<{len(data)} bytes>")
    #: Plain text that goes with it.
    caption: str | None = None


@attrs.frozen
class InboundAttachment:
    """A file that came with a message and is still on the platform."""

    #: As the sender named it.
    filename: str
    #: `image/*` for a picture whose format the platform does not tell.
    media_type: str
    #: In bytes, and only the sender's claim.
    size: int | None = None
    #: What `fetch_attachment` needs, perhaps after a restart. It is stored, so it must hold no token.
    ref: Json = attrs.field(default=None, repr=False)
    #: The platform's own transcript of a voice note. It is not screened: an agent calls `read_text` for it.
    transcript: str | None = attrs.field(default=None, repr=False)

    @property
    def is_audio(self) -> bool:
        """Whether it is a recording, for which `read_text` gives a transcript if there is one."""
        return self.media_type.lower().startswith("audio/")

    @property
    def may_be_text(self) -> bool:
        """Whether its media type makes it worth a `read_text`, which decodes whatever it is given."""
        media_type = self.media_type.partition(";")[0].strip().lower()
        return media_type.startswith("text/") or media_type.endswith(_TEXT_ENDINGS)

    def with_data(self, data: bytes) -> Attachment:
        """Return the fetched file, as an agent reads it.

        A PNG, JPEG, GIF or WebP gets the type of its bytes, since models refuse a wrong one.
        """
        media_type = self.media_type
        if media_type.startswith("image/") and (found := _PICTURE.match(data)):
            media_type = f"image/{found.lastgroup}"
        elif media_type == "image/*":
            media_type = "application/octet-stream"
        return Attachment(self.filename, media_type, data)


@attrs.frozen
class Quote:
    """Somebody else's words: what a message replies to, or forwards.

    Where an event has only the id, give `Quote("", id=...)` and write `fetch_message`. A text of the wrong
    type raises `TypeError` here, so build it in a `skipping_unreadable` of its own, to lose only the quote.
    """

    #: The quoted text.
    content: str
    #: Its author, as in `InboundMessage`, if the platform says.
    sender_id: str | None = None
    #: Its author's display name.
    sender_name: str | None = None
    #: The quoted message's id.
    id: str | None = None
    #: Each `ref` must be enough to fetch its file, since `fetch_attachment` is given the quoting message.
    attachments: tuple[InboundAttachment, ...] = ()
    #: It is forwarded, not replied to.
    is_forward: bool = False
    #: It is the message that opened the thread.
    is_thread_root: bool = False
    #: Why it is left out, in which case it has no text, author or files. Only the router sets this.
    omitted: str | None = None

    def __attrs_post_init__(self) -> None:
        names = [self.sender_id, self.sender_name, self.id, *(file.transcript for file in self.attachments)]
        texts = [
            self.content,
            *(text for file in self.attachments for text in (file.filename, file.media_type)),
        ]
        if not all(isinstance(text, str) for text in (*texts, *(name for name in names if name is not None))):
            raise TypeError("a quote's content, ids and names, and its files' names and types, must be text")


@attrs.frozen(slots=False)
class InboundMessage:
    """What an adapter passes to `emit`."""

    #: Where a reply goes: stable, and unique within the channel.
    chat_id: str
    #: The platform's stable id, never a display name. It is what `allow_from` lists.
    sender_id: str
    #: Readable text, with mention markup turned into names.
    content: str
    #: Unique in its chat, for dropping duplicates. A message without one is never taken for a duplicate.
    id: str | None = None
    #: Shown in the prompt.
    sender_name: str | None = None
    #: Shown in the prompt.
    chat_name: str | None = None
    #: Each thread is a conversation. It has its own buffer, session and queue of turns.
    thread_id: str | None = None
    #: The platform's time, never the sender's claim, with a time zone.
    timestamp: datetime | None = None
    #: False for a DM.
    is_group: bool = False
    #: The bot's own message.
    is_from_me: bool = False
    #: Sent by a bot.
    is_bot: bool = False
    #: A native mention, or a reply to the bot.
    mentions_bot: bool = False
    #: How that mention reads in `content`. With "@ada_bot" or "Ada:" known, commands and confirmations can be
    #: told from it.
    mention_text: str | None = None
    #: A tuple of `InboundAttachment`.
    attachments: tuple[InboundAttachment, ...] = ()
    #: JSON values that come back in `reply_to`. They are stored, and never in the prompt. Usual keys are
    #: `workspace_id` and `sender_groups`.
    metadata: Mapping[str, Json] = attrs.field(factory=dict, repr=False, hash=False)
    #: The `Quote` that it replies to or forwards. None of that belongs in `content` or `attachments`, or is a
    #: mention.
    quoted: Quote | None = None
    #: For an edit, the original's id. The other fields are the whole message as it now stands. `id` is the
    #: edit's own, or else the original's again, and then it is never taken for a duplicate.
    replaces: str | None = None
    #: Shared by parts sent together, such as an album. They wait 2 s for each other, so leave it out
    #: elsewhere.
    batch_id: str | None = None


@attrs.frozen(kw_only=True, slots=False)
class ChannelMessage(InboundMessage):
    """An accepted message. Only the router sets the fields that it adds."""

    #: The name of the channel's table.
    channel_id: str
    #: The name of its plugin.
    channel_type: str
    #: When it arrived, on the router's clock.
    received_at: datetime
    #: The quotes after `quoted`: those of further parts, and the thread's opening message.
    more_quotes: tuple[Quote, ...] = ()
    #: It came from `channel-router send` or `ask`, and has no `id`. The `sender_id` "operator" alone proves
    #: nothing.
    is_from_operator: bool = False

    @property
    def quotes(self) -> tuple[Quote, ...]:
        """`quoted`, and then `more_quotes`."""
        return (self.quoted, *self.more_quotes) if self.quoted else ()

    @property
    def time(self) -> datetime:
        """Its `timestamp`, or else its arrival. With this clock, a backlog is not taken for a flood."""
        return self.timestamp or self.received_at


class Emit(Protocol):
    """Hands messages to the router, and returns once they are stored. Acknowledge them only then."""

    async def __call__(
        self, *messages: InboundMessage, values: Mapping[str, Json] | None = None, ttl: float | None = None
    ) -> None:
        """Store up to 1,000 messages, in order, and the `values` in one commit.

        A field of the wrong type, a bad value or too many messages raises `ValueError`, and nothing is
        stored.

        :param values: Entries for the channel's own `host.storage`, such as a cursor, within its limits. They
            are stored even if the messages are duplicates or refused, or there is none.
        :param ttl: Seconds after which each of the `values` is gone.
        """
