"""Unfinished work, and its stored forms. Later releases must go on reading these bodies."""

from collections.abc import Callable
from operator import attrgetter
from types import MappingProxyType
from typing import Any, TypeAlias

import attrs

from channel_sdk import Attachment, Backoff, ChannelMessage, Choice, Job, Piece, Quote, Role
from router_core.model.labels import NO_LABELS, Labels
from router_core.model.messages import dump_message, joined, load_message, message_of, new_uuid
from router_core.model.slots import Slots

Context: TypeAlias = tuple[ChannelMessage, ...]
_BARE = {"content": "", "attachments": (), "quoted": None, "more_quotes": ()}
_texts_of = attrgetter("text", "plain_text")


@attrs.define(eq=False)
class Arrival:
    """A message that waits to be decided."""

    id: str
    message: ChannelMessage
    #: The starts of the router in which deciding it began. The first of all is not counted.
    tries: int = 0
    #: Of a `/stop` that has been carried out.
    answer: str | None = None
    #: The operator's `send`, whose text and file are for the chat and not for the agent.
    is_post: bool = False
    file: Attachment | None = None
    # The rest is not stored.
    is_restored: bool = False
    is_counted: bool = False
    is_overloaded: bool = False
    slots: Slots | None = None
    #: The later parts of its batch, which are decided with it.
    rest: tuple["Arrival", ...] = ()
    #: What the operator has had erased while it was in the stages.
    forgotten: tuple["Forget", ...] = ()

    def job(self) -> Job:
        body = dump_message(self.message)
        if self.tries or self.answer:
            body |= {"tries": self.tries, "answer": self.answer}
        if file := self.file:
            body["file"] = [file.filename, file.media_type, len(file.data)]
        if self.is_post:
            body["is_post"] = True
        return Job(self.id, "message", body, file.data if file else None)


@attrs.frozen
class Withdrawal:
    """A message was deleted. This waits in line, since that message may not be decided yet."""

    id: str
    chat_id: str
    message_id: str

    def job(self) -> Job:
        return Job(self.id, "withdrawal", {"chat_id": self.chat_id, "message_id": self.message_id})


@attrs.define(eq=False)
class PendingTurn:
    """A turn that has not ended. It takes over its message's id, and its position in the store."""

    id: str
    message: ChannelMessage
    context: Context
    role: Role
    session_id: str
    tries: int = 0
    has_side_effect: bool = False
    #: Why the agent is not to be asked, now or after a restart.
    drop_reason: str | None = None
    #: Context that may not return to the buffer.
    spent: Context = ()
    labels: Labels = NO_LABELS
    #: The messages that `message` joins, if there are several.
    parts: Context = ()
    #: Whether the guardian has yet to read it as it now stands.
    is_changed: bool = False
    #: Input and output, over all its tries.
    tokens: tuple[int, int] = (0, 0)
    # The rest is not stored.
    #: When its message was decided, if it has not had to wait since.
    decided_at: float = 0.0
    slots: Slots | None = None
    #: Whether it has one of the agent's slots, and its try is counted.
    is_running: bool = False
    #: With no `drop_reason`, it has lost a part, and runs again with the rest.
    is_stopped: bool = False
    #: There while it waits for its sender to be quiet.
    timer: object = None
    #: Whether its conversation knows its session's taint without asking the store.
    is_taint_known: bool = False

    @property
    def messages(self) -> Context:
        return self.parts or (self.message,)

    def is_of(self, sender_id: str) -> bool:
        """Someone on the platform may have the id that the operator's turns have."""
        return self.message.sender_id == sender_id and not self.message.is_from_operator

    def move_to(self, session_id: str) -> None:
        self.session_id, self.is_taint_known = session_id, False

    def set_messages(self, messages: Context) -> None:
        self.message, self.parts = joined(messages), messages if len(messages) > 1 else ()

    def job(self) -> Job:
        body = {
            "message": dump_message(self.parts[-1] if self.parts else self.message),
            "context": list(map(dump_message, self.context)),
            "role": str(self.role),
            "session_id": self.session_id,
            "tries": self.tries,
            "has_side_effect": self.has_side_effect,
        }
        if self.drop_reason:
            body["drop_reason"] = self.drop_reason
        if self.parts:
            body["earlier_parts"] = list(map(dump_message, self.parts[:-1]))
        if self.is_changed:
            body["is_changed"] = True
        if any(self.tokens):
            body["tokens"] = list(self.tokens)
        if self.spent:
            body["spent"] = [index for index, message in enumerate(self.context) if message in self.spent]
        if self.labels.all:
            body["labels"] = [dict(self.labels.all), dict(self.labels.lasting)]
        return Job(self.id, "turn", body)


@attrs.define
class Address:
    """Where a reply goes. `trace` is the id of the message that caused it."""

    trace: str
    chat_id: str
    thread_id: str | None = None
    reply_to: ChannelMessage | None = None
    #: For `forget`, where `reply_to` cannot say it: the sender and the chat of the message that caused it.
    origin: tuple[str, str] | None = None

    @classmethod
    def answering(cls, trace: str, message: ChannelMessage) -> "Address":
        if message.is_from_operator:  # the platform has no such message
            return cls(trace, message.chat_id, message.thread_id, None, (message.sender_id, message.chat_id))
        # A send can wait for days, and the message's text is not to be kept that long.
        bare = message_of(vars(message) | _BARE)
        if message.replaces:  # an edit's own id may name nothing that can be replied to
            bare = attrs.evolve(bare, id=message.replaces, replaces=None)
        return cls(trace, message.chat_id, message.thread_id, bare)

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
    #: The time spent on tries and on the waits between them, while a router ran.
    tried_seconds: float = 0.0
    #: The end of the wait that the platform asked for.
    not_before: float = 0.0
    has_failed: bool = False
    # The rest is not stored.
    is_dropped: bool = False
    backoff: Backoff | None = None
    #: A question's buttons, and who is told of each try. After a restart, the question is over.
    choices: tuple[Choice, ...] = ()
    watcher: Callable[[Any], None] | None = None

    def revived(self) -> "Send":
        """The same send under the same key, with its failure forgotten."""
        return Send(self.address, self.reply_id, self.queued_at, self.pieces, self.file, self.edits, self.id)

    def job(self) -> Job:
        address, file = self.address, self.file
        body = {
            "trace": address.trace,
            "chat_id": address.chat_id,
            "thread_id": address.thread_id,
            "reply_to": address.reply_to and dump_message(address.reply_to),
            "reply_id": self.reply_id,
            "queued_at": self.queued_at,
            "pieces": list(map(list, map(_texts_of, self.pieces))),
            "file": file and [file.filename, file.media_type],
            "edits": self.edits,
            "error": self.error,
        }
        if address.origin:
            body["origin"] = list(address.origin)
        if self.error:
            body |= {"tried_seconds": self.tried_seconds, "not_before": self.not_before}
        return Job(self.id, "failed" if self.has_failed else "send", body, file.data if file else None)


@attrs.frozen
class Order:
    """The operator's order to the node that runs a channel: `retry` or `drop` these sends."""

    id: str
    action: str
    send_ids: frozenset[str]

    def job(self) -> Job:
        return Job(self.id, "order", {"action": self.action, "send_ids": sorted(self.send_ids)})


@attrs.frozen
class Forget:
    """The operator's order to erase what is kept about one sender, or else one chat."""

    id: str
    sender_id: str | None
    chat_id: str | None

    def covers(self, message: ChannelMessage) -> bool:
        return message.sender_id == self.sender_id or message.chat_id == self.chat_id

    def covers_quote(self, quote: Quote) -> bool:
        return self.sender_id is not None and quote.sender_id == self.sender_id

    def covers_send(self, send: Send) -> bool:
        """A reply or a question may repeat the words that led to it."""
        address = send.address
        if (origin := address.origin) and (origin[0] == self.sender_id or origin[1] == self.chat_id):
            return True
        return address.chat_id == self.chat_id or bool(address.reply_to and self.covers(address.reply_to))

    def job(self) -> Job:
        return Job(self.id, "forget", {"sender_id": self.sender_id, "chat_id": self.chat_id})


def _load_file(job: Job, described: list[str] | None) -> Attachment | None:
    return Attachment(described[0], described[1], job.data or b"") if described else None


def load_send(job: Job) -> Send:
    body = job.body
    reply_to = body["reply_to"] and load_message(body["reply_to"])
    origin = tuple(body["origin"]) if "origin" in body else None
    address = Address(body["trace"], body["chat_id"], body["thread_id"], reply_to, origin)
    pieces = tuple(Piece(*piece) for piece in body["pieces"])
    file = _load_file(job, body["file"])
    tries = body["error"], body.get("tried_seconds", 0.0), body.get("not_before", 0.0), job.kind == "failed"
    return Send(address, body["reply_id"], body["queued_at"], pieces, file, body["edits"], job.id, *tries)


def load_job(job: Job, *, is_restored: bool) -> tuple[str | None, object]:
    """Return the job's chat, and the event that it is to that chat. An order is to all chats."""
    body = dict(job.body)
    match job.kind:
        case "message":
            tries, answer = body.pop("tries", 0), body.pop("answer", None)
            post = body.pop("is_post", False), _load_file(job, body.pop("file", None))
            return body["chat_id"], Arrival(job.id, load_message(body), tries, answer, *post, is_restored)
        case "withdrawal":
            return body["chat_id"], Withdrawal(job.id, **body)
        case "turn":
            message, role = load_message(body.pop("message")), Role(body.pop("role"))
            context = tuple(map(load_message, body.pop("context")))
            spent = tuple(context[index] for index in body.pop("spent", ()))
            if "labels" in body:
                body["labels"] = Labels(*map(MappingProxyType, body["labels"]))
            body["tokens"] = tuple(body.get("tokens", (0, 0)))
            earlier = map(load_message, body.pop("earlier_parts", ()))
            turn = PendingTurn(job.id, message, context, role, spent=spent, **body)
            turn.set_messages((*earlier, message))
            return message.chat_id, turn
        case "send" | "failed":
            return body["chat_id"], load_send(job)
        case "order":
            return None, Order(job.id, body["action"], frozenset(body["send_ids"]))
        case "forget":
            return None, Forget(job.id, **body)
    raise ValueError("unknown kind")
