"""One prompt: what the agent says and asks until it is done, and how the turn then ends."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import anyio
import attrs
from acp import schema

from channel_router_acp._call_state import CallState
from channel_router_acp._calls import Call, ToolCalls
from channel_router_acp._late_replies import LateSender
from channel_router_acp._notice import Notices
from channel_router_acp._reply import Reply
from channel_sdk import NoAnswer, Turn

#: Updates that may wait for the chat, as they do during a question: far more than a long reply has chunks.
MAX_WAITING_UPDATES = 100_000
#: Seconds that a request waits for an update that it has overtaken.
LAG_SECONDS = 1.0

_STOP_NOTES = {
    "max_tokens": "The agent stopped at its limit of tokens.",
    "max_turn_requests": "The agent stopped at its limit of steps.",
    "refusal": "The agent declined to go on.",
    "cancelled": "The agent stopped early.",
}
_ENDED = "I have ended the agent's turn, since it acted without permission."
_CHANGED = "The agent changed its call while it waited for the answer, so I have refused it."
_UNREADABLE = "I could not read the whole of the agent's call, so I have refused it."
_NEW_CALL = object()

Response = asyncio.Task[schema.PromptResponse]


@attrs.frozen
class _Question:
    call: Call
    state: CallState
    #: None if the turn ended first.
    answer: asyncio.Future[bool | None]


@attrs.define(repr=False)
class Prompt:
    """The library's tasks hand events in, and the turn's own task acts on them, in order."""

    _turn: Turn
    _reply: Reply
    _calls: ToolCalls
    _notices: Notices
    _ends_on_unasked: bool
    _events: asyncio.Queue[object] = attrs.field(factory=asyncio.Queue, init=False)
    _unanswered: set[asyncio.Future[bool | None]] = attrs.field(factory=set, init=False)
    _relaying: anyio.CancelScope = attrs.field(factory=anyio.CancelScope, init=False)
    _stop_reason: str | None = attrs.field(default=None, init=False)
    _was_refused: bool = attrs.field(default=False, init=False)
    _is_over: bool = attrs.field(default=False, init=False)
    _has_overflowed: bool = attrs.field(default=False, init=False)

    @property
    def has_begun(self) -> bool:
        return bool(self._calls.count) or not self._reply.is_empty

    def post(self, update: object) -> None:
        match update:  # Thoughts, plans and the output of tools stay with the agent.
            case schema.AgentMessageChunk():
                self._queue(update)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                # Judged here, since the turn's task may be waiting for an answer, or be cancelled.
                self._mark_if_new(update.tool_call_id)
                self._calls.note_update(update)
                if self._ends_on_unasked and self._calls.unasked_count:
                    self._relaying.cancel()

    async def ask(self, request: schema.ToolCallUpdate) -> bool | None:
        self._mark_if_new(request.tool_call_id)
        call = self._calls.note_request(request)
        if call.state.is_lagging and not self._is_over:
            with anyio.move_on_after(LAG_SECONDS):
                await call.updated.wait()
        if self._is_over:
            return None
        call.asked = call.state
        answer: asyncio.Future[bool | None] = asyncio.get_running_loop().create_future()
        self._unanswered.add(answer)
        answer.add_done_callback(self._unanswered.discard)
        self._queue(_Question(call, call.state, answer))
        return await answer

    def refuse(self, request: schema.ToolCallUpdate) -> None:
        self._calls.note_request(request)
        self._was_refused = True

    async def relay(self, response: Response) -> None:
        """Pass on what the agent says and asks, until its response."""
        response.add_done_callback(self._events.put_nowait)
        with self._relaying:
            while (event := await self._events.get()) is not response:
                if self._has_overflowed:
                    raise NoAnswer(f"the agent is more than {MAX_WAITING_UPDATES} updates ahead of the chat")
                match event:
                    case schema.AgentMessageChunk(content=content):
                        await self._reply.show(content)
                    case _Question():
                        await self._authorize(event, response)
                    case _:
                        self._reply.end_paragraph()
            self._stop_reason = response.result().stop_reason

    def withdraw_questions(self) -> None:
        self._is_over = True
        for answer in self._unanswered:
            if not answer.done():
                answer.set_result(None)

    def hand_over(self, late: LateSender) -> None:
        """What follows a finished prompt is a late reply. What follows any other may be its own tail."""
        if self._stop_reason in (None, "cancelled"):
            late.mute()
            return
        unread = [self._events.get_nowait() for _ in range(self._events.qsize())]
        chunks = [event for event in unread if isinstance(event, schema.AgentMessageChunk)]
        late.listen(self._turn, "".join(self._reply.streamed), chunks)

    def report_usage(self, input_tokens: int, output_tokens: int) -> None:
        with suppress(ValueError):  # figures that no prompt can have cost
            self._turn.report_usage(input_tokens, output_tokens)

    def conclude(self) -> str:
        """Return the notice that the reply is cut short, if it is. Raises `NoAnswer` if there is no reply."""
        if self._relaying.cancel_called:
            raise NoAnswer("the agent acted without permission; ended by `unasked_calls`", _ENDED)
        note = _STOP_NOTES.get(self._stop_reason or "", "")
        if self._reply.is_empty:
            if self._was_refused:  # opencode and Codex give up after a no
                raise NoAnswer(
                    "the agent was refused permission", "The agent stopped for lack of permission."
                )
            if note:
                raise NoAnswer(f"the agent stopped with {self._stop_reason} and no text", note)
            if not self._turn.message.is_group:
                raise NoAnswer("the agent gave no text", "The agent finished without a reply.")
        return note

    def _queue(self, event: object) -> None:
        self._has_overflowed |= self._events.qsize() >= MAX_WAITING_UPDATES
        if not self._has_overflowed:
            self._events.put_nowait(event)

    def _mark_if_new(self, call_id: str) -> None:
        if call_id not in self._calls:
            self._queue(_NEW_CALL)

    async def _authorize(self, question: _Question, response: Response) -> None:
        # Nobody is left to wait for an answer once the agent has withdrawn its request, finished or died.
        endings: Sequence[asyncio.Future[Any]] = (question.answer, response)
        if any(ending.done() for ending in endings):
            return
        with anyio.CancelScope() as scope:
            for ending in endings:
                ending.add_done_callback(lambda _: scope.cancel())
            call, is_allowed = question.call, False
            await self._calls.taint_before_asking(call)
            if call.asked is question.state and not call.is_unreadable:
                is_allowed = await self._turn.authorize(question.state.tool_call(has_preview=True))
            if call.asked is not question.state or call.is_unreadable:
                is_allowed = False
                self._notices.add(_UNREADABLE if call.is_unreadable else _CHANGED)
            self._was_refused |= not is_allowed
            if not question.answer.done():
                call.is_approved = is_allowed
                question.answer.set_result(is_allowed)
