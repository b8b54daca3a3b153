"""Strict stand-ins for what the router hands a plugin."""

import json
import shlex
import uuid
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import attrs
from anyio.lowlevel import checkpoint

from channel_sdk import (
    Attachment,
    AttachmentRefused,
    AttachmentsUnsupported,
    ChannelMessage,
    InboundAttachment,
    Json,
    Role,
    TemporaryError,
    ToolCall,
)
from channel_sdk.hosting import (
    MAX_KEY_CHARACTERS,
    MAX_POSTS,
    MAX_VALUE_BYTES,
    POST_SECONDS,
    RedactingLogger,
    Redactor,
    check_post,
    check_usage,
    must_be_awaited,
)
from channel_sdk.tags import DEFAULT_TAGS

#: The limit that `Turn.notify` states.
MAX_NOTICES = 20


def make_message(content: str = "hello", **fields: Any) -> ChannelMessage:
    """Return a DM with a fresh id that arrived just now. Any field of `ChannelMessage` can be given."""
    defaults: dict[str, Any] = {
        "id": uuid.uuid4().hex,
        "chat_id": "chat",
        "sender_id": "sender",
        "channel_id": "channel",
        "channel_type": "fake",
        "received_at": datetime.now(UTC),
    }
    return ChannelMessage(content=content, **(defaults | fields))


@attrs.define
class FakeStorage:
    """A `Storage` in memory. Values go through JSON, as they do in a store."""

    _now: Callable[[], datetime]
    #: While true, every call raises `TemporaryError`.
    failing: bool = False
    _entries: dict[str, tuple[str, datetime | None]] = attrs.field(factory=dict, init=False, repr=False)

    async def get(self, key: str) -> Json:
        await self._reach(key)
        return self._read(key) if self._has(key) else None

    async def set(self, key: str, value: Json, *, ttl: float | None = None) -> None:
        await self._reach(key)
        self.write(key, value, ttl)

    async def update(self, key: str, fn: Callable[[Json], Json], ttl: float | None = None) -> Json:
        await self._reach(key)
        value = fn(self._read(key) if self._has(key) else None)
        if value is None:
            self._entries.pop(key, None)
        else:
            self.write(key, value, ttl)
        return value

    def write(self, key: str, value: Json, ttl: float | None = None) -> None:
        """Set a value without letting other tasks run, as a part of a commit."""
        text = json.dumps(value)
        if len(text) > MAX_VALUE_BYTES:
            raise ValueError(f"a stored value has at most {MAX_VALUE_BYTES:,} bytes as JSON")
        self._entries[key] = (text, None if ttl is None else self._now() + timedelta(seconds=ttl))

    async def delete(self, key: str) -> None:
        await self._reach(key)
        self._entries.pop(key, None)

    async def items(self, prefix: str = "") -> dict[str, Json]:
        await self._reach(prefix)
        return {key: self._read(key) for key in self._entries if key.startswith(prefix) and self._has(key)}

    async def _reach(self, key: str) -> None:
        if not isinstance(key, str) or len(key) > MAX_KEY_CHARACTERS:
            raise ValueError(f"a key is text of at most {MAX_KEY_CHARACTERS:,} characters")
        # A real store lets other tasks run, which is where races show.
        await checkpoint()
        if self.failing:
            raise TemporaryError("the store is failing")

    def _has(self, key: str) -> bool:
        if key not in self._entries:
            return False
        expiry = self._entries[key][1]
        return expiry is None or self._now() < expiry

    def _read(self, key: str) -> Json:
        return json.loads(self._entries[key][0])


class FakeHost:
    """A `Host` that records what it is told. Its clock stands at `time` until that is set or advanced.

    Attributes:
        time: What `now` returns.
        storage: A `Storage` in memory, with the real limits, that passes values through JSON. Every call
            raises `TemporaryError` while `storage.failing` is set.
        allow_from: The senders for whom `allows` is true. Empty or `*` allows everyone.
        strangers: The senders for whom `has_admitted` is false even so.
        listed_chats: The chats for which `lists_chat` is true.
        posts: The arguments of each `post` that was accepted, within the router's limit for a chat.
        takes_posts: While it is false, no `post` is accepted.
        forgotten_senders: The arguments of each `forget_sender`.
        forgotten_messages: The arguments of each `forget_message`.
        reported_failures: The arguments of each `report_failure`.
        secrets: The argument of each `add_secret`.
    """

    def __init__(
        self,
        id: str = "test",
        *,
        time: datetime | None = None,
        secrets: Sequence[str] = (),
        allow_from: Sequence[str] = (),
    ) -> None:
        self.id = id
        self.time = time or datetime.now(UTC)
        self.allow_from = allow_from
        self.strangers: set[str] = set()
        self.listed_chats: set[str] = set()
        self.storage = FakeStorage(self.now)
        self.forgotten_senders: list[tuple[str, str]] = []
        self.forgotten_messages: list[tuple[str, str]] = []
        self.reported_failures: list[tuple[str, str, str]] = []
        self.secrets: list[str] = []
        self.posts: list[tuple[ChannelMessage, str]] = []
        self.takes_posts = True
        self._posted: list[tuple[tuple[str, str], float]] = []
        self._redactor = Redactor()
        self.logger = RedactingLogger(f"channel_sdk.testing.{id}", self._redactor)
        for secret in secrets:
            self.add_secret(secret)

    def now(self) -> datetime:
        return self.time

    def advance(self, seconds: float) -> None:
        """Move the clock forward."""
        self.time += timedelta(seconds=seconds)

    def redact(self, text: str) -> str:
        return self._redactor.redact(text)

    def redactable_tail(self, text: str) -> int:
        return self._redactor.redactable_tail(text)

    def add_secret(self, secret: str) -> None:
        self.secrets.append(secret)
        self._redactor.add(secret)

    def command_line(self, verb: str, *words: str) -> str | None:
        return shlex.join(["channel-router", verb, "router.toml", *words])

    def forget_sender(self, channel_id: str, sender_id: str) -> bool:
        self.forgotten_senders.append((channel_id, sender_id))
        return True

    async def post(self, reply_to: ChannelMessage, text: str) -> bool:
        check_post(reply_to, text)
        await checkpoint()
        chat, since = (reply_to.channel_id, reply_to.chat_id), self.time.timestamp() - POST_SECONDS
        recent = sum(other == chat and time > since for other, time in self._posted)
        if is_queued := self.takes_posts and bool(text.strip()) and recent < MAX_POSTS:
            self.posts.append((reply_to, text))
            self._posted.append((chat, self.time.timestamp()))
        return is_queued

    async def forget_message(self, chat_id: str, message_id: str) -> None:
        self.forgotten_messages.append((chat_id, message_id))

    def allows(self, sender_id: str, chat_id: str | None = None) -> bool:
        return self.allows_everyone() or sender_id in self.allow_from

    def has_admitted(self, sender_id: str) -> bool:
        return self.allows(sender_id) and sender_id not in self.strangers

    def allows_everyone(self, chat_id: str | None = None) -> bool:
        return not self.allow_from or "*" in self.allow_from

    def lists_chat(self, chat_id: str) -> bool:
        return chat_id in self.listed_chats

    async def report_failure(self, chat_id: str, message_id: str, reason: str) -> None:
        self.reported_failures.append((chat_id, message_id, reason))


@attrs.define(slots=False)
class FakeTurn:
    """A `Turn` that records what the agent does. `message` defaults to a DM with the prompt as its text.

    For audio, `read_text` returns the attachment's `transcript`, or raises `AttachmentRefused`.

    Args:
        approves: The answer to every `confirm` and `authorize`.
        files: The bytes of the messages' files, by file name.
        carries_files: False simulates a channel that cannot carry files.
        withholds: `screen` returns None for a text that contains one of these.

    Attributes:
        questions: The argument of each `confirm`.
        tool_calls: The argument of each `authorize`.
        unasked_calls: The argument of each `report_unasked`.
        screened: The argument of each `screen`.
        streamed: The argument of each `stream`.
        notices: The argument of each `notify` that was accepted.
        sent_attachments: The argument of each `send_attachment`.
        has_side_effect: Whether the turn was marked for a side effect.
        is_tainted: Whether the session was tainted.
        input_tokens: The sum of what `report_usage` was given.
        output_tokens: Likewise.
    """

    prompt: str = "hello"
    message: ChannelMessage = attrs.Factory(lambda self: make_message(self.prompt), takes_self=True)
    context: Sequence[ChannelMessage] = ()
    id: str = attrs.Factory(lambda: uuid.uuid4().hex)
    session_id: str = "session"
    role: Role = Role.USER
    approves: bool = False
    files: Mapping[str, bytes] = attrs.Factory(dict)
    carries_files: bool = True
    internal_tags: Sequence[str] = DEFAULT_TAGS
    labels: Mapping[str, str] = attrs.Factory(dict)
    withholds: Sequence[str] = ()
    tool_calls: list[ToolCall] = attrs.field(factory=list, init=False)
    unasked_calls: list[ToolCall] = attrs.field(factory=list, init=False)
    screened: list[str] = attrs.field(factory=list, init=False)
    is_tainted: bool = attrs.field(default=False, init=False)
    questions: list[str] = attrs.field(factory=list, init=False)
    streamed: list[str] = attrs.field(factory=list, init=False)
    notices: list[str] = attrs.field(factory=list, init=False)
    sent_attachments: list[Attachment] = attrs.field(factory=list, init=False)
    has_side_effect: bool = attrs.field(default=False, init=False)
    input_tokens: int = attrs.field(default=0, init=False)
    output_tokens: int = attrs.field(default=0, init=False)
    _notice_count: int = attrs.field(default=0, init=False)

    @must_be_awaited
    async def confirm(self, question: str) -> bool:
        self.questions.append(_text(question))
        await checkpoint()
        self.has_side_effect |= self.approves
        return self.approves

    @must_be_awaited
    async def authorize(self, call: ToolCall) -> bool:
        self.tool_calls.append(_call(call))
        await checkpoint()
        self.is_tainted |= self.approves
        self.has_side_effect |= self.approves and call.kind != "read"
        return self.approves

    async def screen(self, text: str) -> str | None:
        self.screened.append(_text(text))
        await self.mark_tainted()
        return None if any(part in text for part in self.withholds) else text

    async def mark_tainted(self) -> None:
        await checkpoint()
        self.is_tainted = True

    async def report_unasked(self, call: ToolCall) -> None:
        self.unasked_calls.append(_call(call))
        await self.mark_tainted()
        self.has_side_effect |= call.kind != "read"

    async def mark_side_effect(self) -> None:
        await checkpoint()
        self.has_side_effect = True

    def report_usage(self, input_tokens: int, output_tokens: int) -> None:
        check_usage(input_tokens, output_tokens)
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens

    async def stream(self, text: str) -> None:
        self.streamed.append(_text(text))
        await checkpoint()

    async def notify(self, text: str) -> bool:
        self._notice_count += 1
        if is_queued := bool(_text(text).strip()) and self._notice_count <= MAX_NOTICES:
            self.notices.append(text)
        await checkpoint()
        return is_queued

    async def send_attachment(self, attachment: Attachment) -> None:
        await self._reach_channel()
        self.sent_attachments.append(attachment)

    async def read_attachment(self, attachment: InboundAttachment) -> Attachment:
        await self._reach_channel()
        if attachment.filename not in self.files:
            raise AttachmentRefused("the file cannot be fetched")
        return attachment.with_data(self.files[attachment.filename])

    async def read_text(self, attachment: InboundAttachment) -> str:
        if attachment.is_audio:
            await checkpoint()
            if not attachment.transcript:
                raise AttachmentRefused("the recording has no transcript")
            return attachment.transcript
        return (await self.read_attachment(attachment)).data.decode("utf-8-sig", errors="replace")

    async def _reach_channel(self) -> None:
        await checkpoint()
        if not self.carries_files:
            raise AttachmentsUnsupported(f"the channel {self.message.channel_id!r} cannot carry files")


def _text(value: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"a turn takes text, not {type(value).__name__}")
    return value


def _call(value: ToolCall) -> ToolCall:
    if not isinstance(value, ToolCall):
        raise TypeError(f"a turn takes a ToolCall, not {type(value).__name__}")
    return value
