"""The stored forms of unfinished work. Later releases must go on reading these bodies."""

import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs

from channel_sdk import Attachment, ChannelMessage, InboundAttachment, Job, Piece, Role
from router_core.routing.buffer import Context

_OPTIONAL_FIELDS = ("id", "sender_name", "chat_name", "thread_id", "mention_text")
_FLAGS = ("is_group", "is_from_me", "is_bot", "mentions_bot")


def new_id() -> str:
    return os.urandom(10).hex()


def new_uuid() -> str:
    """What `str(uuid.uuid4())` gives, in a quarter of its time."""
    x = os.urandom(16).hex()
    return f"{x[:8]}-{x[8:12]}-4{x[13:16]}-a{x[17:20]}-{x[20:]}"


def dump_message(message: ChannelMessage) -> dict[str, Any]:
    body: dict[str, Any] = {
        "chat_id": message.chat_id,
        "sender_id": message.sender_id,
        "content": message.content,
        "channel_id": message.channel_id,
        "channel_type": message.channel_type,
        "received_at": message.received_at.isoformat(),
    }
    for name in _OPTIONAL_FIELDS:
        if (value := getattr(message, name)) is not None:
            body[name] = value
    for name in _FLAGS:
        if getattr(message, name):
            body[name] = True
    if message.timestamp:
        body["timestamp"] = message.timestamp.isoformat()
    if message.metadata:
        body["metadata"] = dict(message.metadata)
    if message.attachments:
        body["attachments"] = [attrs.asdict(file, recurse=False) for file in message.attachments]
    return body


def load_message(body: Mapping[str, Any]) -> ChannelMessage:
    fields = dict(body)
    for name in fields.keys() & {"timestamp", "received_at"}:
        fields[name] = datetime.fromisoformat(fields[name])
    fields["attachments"] = tuple(InboundAttachment(**file) for file in body.get("attachments", ()))
    return ChannelMessage(**fields)


@attrs.define
class Arrival:
    """A message that waits to be decided."""

    id: str
    message: ChannelMessage

    def job(self) -> Job:
        return Job(self.id, "message", dump_message(self.message))

    @classmethod
    def load(cls, job: Job) -> "Arrival":
        return cls(job.id, load_message(job.body))


@attrs.frozen
class Withdrawal:
    """A sender took a message back. It waits in line, since that message may not be buffered yet."""

    id: str
    chat_id: str
    message_id: str

    def job(self) -> Job:
        return Job(self.id, "withdrawal", {"chat_id": self.chat_id, "message_id": self.message_id})

    @classmethod
    def load(cls, job: Job) -> "Withdrawal":
        return cls(job.id, **job.body)


@attrs.define(eq=False)
class PendingTurn:
    """A turn that has not ended. It takes over its message's id, and its place in the store."""

    id: str
    message: ChannelMessage
    context: Context
    role: Role
    session_id: str
    tries: int = 0
    has_side_effect: bool = False
    #: Why it is not to begin.
    drop_reason: str | None = None
    #: These two are not stored.
    is_counted_ahead: bool = False
    is_stopped: bool = False

    def job(self) -> Job:
        body = {
            "message": dump_message(self.message),
            "context": [dump_message(message) for message in self.context],
            "role": self.role.value,
            "session_id": self.session_id,
            "tries": self.tries,
            "has_side_effect": self.has_side_effect,
        }
        if self.drop_reason:
            body["drop_reason"] = self.drop_reason
        return Job(self.id, "turn", body)

    @classmethod
    def load(cls, job: Job) -> "PendingTurn":
        body = job.body
        context = tuple(map(load_message, body["context"]))
        state = body["session_id"], body["tries"], body["has_side_effect"], body.get("drop_reason")
        return cls(job.id, load_message(body["message"]), context, Role(body["role"]), *state)


@attrs.define
class Address:
    """Where a reply goes. `trace` is the id of the message that caused it."""

    trace: str
    chat_id: str
    thread_id: str | None = None
    reply_to: ChannelMessage | None = None

    @classmethod
    def answering(cls, trace: str, message: ChannelMessage) -> "Address":
        # A send can wait for days, and the message's text is not to be kept that long.
        bare: dict[str, Any] = vars(message) | {"content": "", "attachments": ()}
        return cls(trace, message.chat_id, message.thread_id, ChannelMessage(**bare))

    def arguments(self) -> dict[str, object]:
        return {"chat_id": self.chat_id, "thread_id": self.thread_id, "reply_to": self.reply_to}


@attrs.define(eq=False)
class Send:
    """One call of a channel's hook: a piece, a reply's pieces together, or a file."""

    address: Address
    #: Shared by the sends of one reply, which fail together.
    reply_id: str
    queued_at: float
    pieces: tuple[Piece, ...] = ()
    file: Attachment | None = None
    #: A streamed message that this piece replaces.
    edits: str | None = None
    #: Also the idempotency key.
    id: str = attrs.field(factory=new_uuid)
    error: str | None = None
    failing_since: float | None = None
    has_failed: bool = False

    @property
    def can_be_sent(self) -> bool:
        """False for a failure that the platform reported after the text was gone."""
        return bool(self.pieces or self.file)

    def revived(self) -> "Send":
        """The same send under the same key, with its failure forgotten."""
        return attrs.evolve(self, error=None, failing_since=None, has_failed=False)

    def job(self) -> Job:
        address, file = self.address, self.file
        body = {
            "trace": address.trace,
            "chat_id": address.chat_id,
            "thread_id": address.thread_id,
            "reply_to": address.reply_to and dump_message(address.reply_to),
            "reply_id": self.reply_id,
            "queued_at": self.queued_at,
            "pieces": [[piece.text, piece.plain_text] for piece in self.pieces],
            "file": file and [file.filename, file.media_type],
            "edits": self.edits,
            "error": self.error,
            "failing_since": self.failing_since,
        }
        return Job(self.id, "failed" if self.has_failed else "send", body, file.data if file else None)

    @classmethod
    def load(cls, job: Job) -> "Send":
        body = job.body
        reply_to = body["reply_to"] and load_message(body["reply_to"])
        return cls(
            Address(body["trace"], body["chat_id"], body["thread_id"], reply_to),
            body["reply_id"],
            body["queued_at"],
            tuple(Piece(*piece) for piece in body["pieces"]),
            body["file"] and Attachment(body["file"][0], body["file"][1], job.data or b""),
            body["edits"],
            job.id,
            body["error"],
            body["failing_since"],
            has_failed=job.kind == "failed",
        )


@attrs.frozen
class Order:
    """The operator's word to a channel's holder: `retry` or `drop` these sends."""

    id: str
    action: str
    send_ids: tuple[str, ...]

    def job(self) -> Job:
        return Job(self.id, "order", {"action": self.action, "send_ids": list(self.send_ids)})

    @classmethod
    def load(cls, job: Job) -> "Order":
        return cls(job.id, job.body["action"], tuple(job.body["send_ids"]))
