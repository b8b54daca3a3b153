"""The tool calls of one turn, and which of them ran without a yes."""

import asyncio
from functools import partial

import attrs
from acp import schema

from channel_router_acp._call_reporter import CallReporter
from channel_router_acp._call_state import INPUT, CallState, Fields
from channel_router_acp._formatting import summary
from channel_router_acp._notice import Notices
from channel_sdk import Host, ToolCall

#: Tool calls of one turn whose details are kept. Finished ones go first, then the oldest.
MAX_TOOL_CALLS = 1000
#: Unasked calls of one turn that get a notice each, and that the log names.
MAX_CALL_NOTICES = 5
MAX_LOGGED_CALLS = 100

_ACTING_KINDS = frozenset(("execute", "edit", "delete", "move"))


@attrs.define
class Call:
    state: CallState = attrs.field(factory=CallState)
    #: What is being asked about, or has been, for as long as the agent sticks to it.
    asked: CallState | None = None
    was_asked: bool = False
    is_approved: bool = False
    is_changed: bool = False
    is_judged: bool = False
    has_ended: bool = False
    is_unreadable: bool = False
    updated: asyncio.Event = attrs.field(factory=asyncio.Event)

    def read(self, update: schema.ToolCallStart | schema.ToolCallUpdate) -> Fields:
        """An update, or a request, has only the fields that changed."""
        dump = partial(update.model_dump, mode="json", exclude_none=True)
        try:
            fields = dump(exclude={"raw_output", "field_meta"})
            # At the deepest place that an input gets among a call's arguments.
            ToolCall("check", {INPUT: [fields.get("raw_input")]})
            return fields
        except ValueError:  # A model can nest its input too deeply, or put half an emoji in a key.
            self.is_unreadable = True
            return dump(exclude={"raw_output", "field_meta", "raw_input"})


@attrs.define(repr=False)
class ToolCalls:
    _host: Host
    _notices: Notices
    _reporter: CallReporter
    _calls: dict[str, Call] = attrs.field(factory=dict, init=False)
    count: int = attrs.field(default=0, init=False)
    #: Those that acted. A read is only recorded.
    unasked_count: int = attrs.field(default=0, init=False)

    def __contains__(self, call_id: str) -> bool:
        return call_id in self._calls

    async def taint_before_asking(self, call: Call) -> None:
        """Agents announce a call before they ask, and that alone must not count against its own request."""
        if self.count > 1 or call.has_ended:
            await self._reporter.taint()

    def note_request(self, request: schema.ToolCallUpdate) -> Call:
        call = self._find(request.tool_call_id)
        call.state = call.state.with_request(call.read(request))
        call.asked, call.was_asked = None, True
        call.is_approved = call.is_changed = call.is_judged = False
        call.updated.clear()
        return call

    def note_update(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        """A call is judged when it ends, since opencode and Codex report `in_progress` before they ask."""
        earlier = self._calls.get(update.tool_call_id)
        if earlier and earlier.is_judged and isinstance(update, schema.ToolCallStart):
            del self._calls[update.tool_call_id]  # A model can reuse an id, and the old yes must not count.
        call = self._find(update.tool_call_id)
        fields = call.read(update)
        call.updated.set()
        call.has_ended |= update.status in ("completed", "failed")
        if call.asked and call.asked.is_changed_by(fields):
            call.state, call.asked = call.state.overruled_by(fields), None
            if call.is_approved:
                call.is_changed, call.was_asked, call.is_approved, call.is_judged = True, False, False, False
        else:
            call.state = call.state.with_update(fields)
        if update.status == "completed" or (call.is_changed and call.has_ended):
            self._judge(call, "")
        elif update.status == "failed" and not call.was_asked:
            self._judge(call, "failed")  # To Codex, so has a command that ran and exited with 1.
        elif update.status == "failed":
            call.is_judged = True

    def close(self) -> None:
        """Judge what the turn has left running, and count the calls that got no notice."""
        for call in self._calls.values():
            if call.is_changed or (
                call.state.announced.get("status") == "in_progress" and not call.was_asked
            ):
                self._judge(call, "unfinished")
        if self.unasked_count > MAX_CALL_NOTICES:
            self._notices.add(f"In all, the agent acted without permission {self.unasked_count:,} times.")
        self._reporter.must_taint = self.count > 0

    def _find(self, call_id: str) -> Call:
        if call_id not in self._calls:
            if len(self._calls) >= MAX_TOOL_CALLS:
                finished = (other_id for other_id, call in self._calls.items() if call.is_judged)
                del self._calls[next(finished, next(iter(self._calls)))]
            self._calls[call_id] = Call()
            self.count += 1
        return self._calls[call_id]

    def _judge(self, call: Call, status: str) -> None:
        was_judged, call.is_judged = call.is_judged, True
        if was_judged or call.is_approved:
            return
        self._reporter.add_unasked(call.state.tool_call(has_preview=False))
        fields = call.state.fields
        if fields["kind"] not in _ACTING_KINDS:
            return
        self.unasked_count += 1
        if self.unasked_count <= MAX_LOGGED_CALLS:
            what = ", ".join(
                filter(None, (fields["kind"], "changed after the yes" * call.is_changed, status))
            )
            words = summary(fields, self._host.redact)
            self._host.logger.warning('the agent acted without permission (%s): "%s"', what, words)
            if self.unasked_count <= MAX_CALL_NOTICES:
                self._notices.add(f"The agent acted without permission ({what}).", words)
        elif self.unasked_count == MAX_LOGGED_CALLS + 1:
            self._host.logger.warning("the agent goes on acting without permission; no more calls are named")
