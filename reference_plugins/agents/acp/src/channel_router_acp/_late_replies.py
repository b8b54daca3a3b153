"""What the agent says between turns, which goes to the chat of its conversation's last turn."""

import asyncio
from collections import deque
from collections.abc import Iterable

import anyio
from acp import schema

from channel_router_acp._late_buffer import LateBuffer
from channel_router_acp._reply import text_of
from channel_sdk import Backoff, ChannelMessage, Host, TemporaryError, Turn

#: ACP marks no end, so a message ends after so many seconds without a chunk, or at a new message id.
QUIET_SECONDS = 2.0
#: Or after so many seconds or characters, whatever follows.
MAX_BUFFER_SECONDS = 30.0
MAX_POST_CHARACTERS = 32_000
#: The router drops what exceeds 20 posts in ten minutes, and the last message matters most. So after half of
#: those, messages are gathered into one post a minute.
QUICK_POSTS, RATE_SECONDS, SLOW_SECONDS = 10, 600.0, 60.0
#: Characters that are kept while a hidden block is open. Past this, nothing is sent until the next turn.
MAX_HELD_CHARACTERS = 256_000
#: Posts of one conversation that may wait for the router, and the seconds for which each is tried.
MAX_WAITING_POSTS = 20
RETRY_SECONDS = 600.0
#: Seconds that the next turn, or the end of the process, waits for them.
FLUSH_SECONDS = 5.0


class LateSender:
    """For one conversation. It listens only from a prompt that the agent has finished, until the next."""

    def __init__(self, host: Host, session_id: str) -> None:
        self._host = host
        self.session_id = session_id
        self._source: tuple[ChannelMessage, LateBuffer] | None = None
        self._message_id: str | None = None
        self._deadline: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._waiting: deque[tuple[ChannelMessage, str]] = deque()
        self._posting: asyncio.Task[None] | None = None
        self._post_times: deque[float] = deque(maxlen=QUICK_POSTS)
        self._is_dropped = False

    @property
    def is_posting(self) -> bool:
        return bool(self._waiting)

    def listen(self, turn: Turn, reply: str, unread: Iterable[schema.AgentMessageChunk]) -> None:
        """The turn's prompt is finished. `unread` came after the response, while the turn was still busy."""
        self.mute()
        if not self._is_dropped:
            self._source = turn.message, LateBuffer(turn.internal_tags, reply)
        for chunk in unread:
            self.receive(chunk)

    def is_continued_by(self, update: object) -> bool:
        """Whether this is more of a late message, which a new prompt has overtaken."""
        message_id = update.message_id if isinstance(update, schema.AgentMessageChunk) else None
        return message_id is not None and message_id == self._message_id

    def receive(self, update: object) -> None:
        if self._source is None:
            return
        buffer = self._source[1]
        if isinstance(update, schema.ToolCallStart):
            buffer.end_paragraph()
        if not isinstance(update, schema.AgentMessageChunk):
            return
        if (text := text_of(update.content)) is None:
            self._host.logger.warning("dropped a file that the agent sent outside a turn")
            return
        if update.message_id and self._message_id not in (None, update.message_id):
            buffer.end_paragraph()
            self._end_if_settled()
        self._message_id = update.message_id or self._message_id
        self._append(buffer, text)

    def end_message(self) -> None:
        self._wake_at(None)
        self._deadline = None
        if self._source is None or not (text := self._source[1].take().strip()):
            return
        if len(self._waiting) >= MAX_WAITING_POSTS:
            self._host.logger.warning("dropped a late reply, since %d are waiting", MAX_WAITING_POSTS)
            return
        self._waiting.append((self._source[0], text))
        self._post_times.append(asyncio.get_running_loop().time())
        if len(self._waiting) == 1:
            self._posting = asyncio.create_task(self._post_all())

    def mute(self) -> None:
        """Send what is buffered, and ignore further updates."""
        self.end_message()
        self._source = self._message_id = None

    async def flush(self) -> None:
        self.end_message()
        if self._posting and self._waiting:
            await asyncio.wait([self._posting], timeout=FLUSH_SECONDS)

    def drop(self) -> None:
        """Send nothing more, not even what waits."""
        self._is_dropped, self._source = True, None
        self.mute()
        self._waiting.clear()
        if self._posting:
            self._posting.cancel()

    def _append(self, buffer: LateBuffer, text: str) -> None:
        if buffer.size + len(text) > MAX_HELD_CHARACTERS:
            self._host.logger.warning("dropped a late reply of over %d characters", MAX_HELD_CHARACTERS)
            self.mute()
            return
        buffer.new += text
        now = asyncio.get_running_loop().time()
        self._deadline = self._deadline or now + MAX_BUFFER_SECONDS
        if len(buffer.new) >= MAX_POST_CHARACTERS:
            self.end_message()
        elif now >= self._deadline:
            self._end_if_settled()
        else:
            self._wake_at(min(now + QUIET_SECONDS, self._deadline))

    def _end_if_settled(self) -> None:
        now, times = asyncio.get_running_loop().time(), self._post_times
        is_due = self._deadline is None or now >= self._deadline
        if len(times) == QUICK_POSTS and now < min(times[0] + RATE_SECONDS, times[-1] + SLOW_SECONDS):
            self._wake_at(times[-1] + SLOW_SECONDS)
        elif is_due or self._source is None or self._source[1].is_settled:
            self.end_message()
        else:
            self._wake_at(self._deadline)

    def _wake_at(self, time: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if time is None else asyncio.get_running_loop().call_at(time, self._end_if_settled)

    async def _post_all(self) -> None:
        while self._waiting:
            try:
                with anyio.fail_after(RETRY_SECONDS):
                    await self._post(*self._waiting[0])
            except Exception as error:  # No caller would see it, and the next post must still go.
                self._host.logger.warning("lost a late reply: %r", error)
            self._waiting.popleft()

    async def _post(self, reply_to: ChannelMessage, text: str) -> None:
        backoff = Backoff()
        while True:
            try:
                if not await self._host.post(reply_to, text):
                    self._host.logger.info("the router did not take a late reply")
                return
            except TemporaryError as error:
                self._host.logger.info("a late reply has to wait: %s", error)
                await anyio.sleep(error.retry_after or backoff.next_delay())


class LateReplies:
    """For one process. `session` is the agent's id for a conversation, and `session_id` the router's."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.open: dict[str, LateSender] = {}
        #: Those of closed conversations that still have something to post.
        self._closed: list[LateSender] = []

    def watch(self, session: str, session_id: str) -> None:
        self.open[session] = LateSender(self._host, session_id)

    def unwatch(self, session: str) -> None:
        if late := self.open.pop(session, None):
            late.mute()
            self._closed = [each for each in (*self._closed, late) if each.is_posting]

    def forget(self, session_id: str) -> None:
        for late in (*self.open.values(), *self._closed):
            if late.session_id == session_id:
                late.drop()

    async def close(self) -> None:
        everyone = [*self.open.values(), *self._closed]
        await asyncio.gather(*(late.flush() for late in everyone))
        for late in everyone:
            if late.is_posting:
                self._host.logger.warning("lost a late reply, which the router did not take in time")
            late.drop()
