"""The tool calls of one turn, and which of them acted without a yes."""

from typing import Any

import attrs
from acp import schema

from channel_router_acp._notice import Notices
from channel_router_acp._wording import summary
from channel_sdk import Host

#: Tool calls of one turn whose details are kept. Finished ones go first, then the oldest.
MAX_TOOL_CALLS = 1000
#: Unasked calls of one turn that get a notice each, and that the log names.
MAX_TOLD_CALLS = 5
MAX_LOGGED_CALLS = 100

_ACTING_KINDS = frozenset(("execute", "edit", "delete", "move"))


@attrs.define
class Call:
    #: All that is known, as the fields of `acp.schema.ToolCallUpdate`.
    fields: dict[str, Any] = attrs.field(factory=dict)
    is_asked: bool = False
    is_approved: bool = False
    is_judged: bool = False


@attrs.define(repr=False)
class ToolCalls:
    _host: Host
    _notices: Notices
    _calls: dict[str, Call] = attrs.field(factory=dict, init=False)
    unasked_count: int = attrs.field(default=0, init=False)

    def __contains__(self, call_id: str) -> bool:
        return call_id in self._calls

    def note_request(self, request: schema.ToolCallUpdate) -> Call:
        call = self._merge(request)
        call.is_asked, call.is_approved, call.is_judged = True, False, False
        return call

    def note_update(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        """A call is judged when it ends, since opencode and Codex report `in_progress` before they ask."""
        earlier = self._calls.get(update.tool_call_id)
        if earlier and earlier.is_judged and isinstance(update, schema.ToolCallStart):
            del self._calls[update.tool_call_id]  # A model can reuse an id, and the old yes must not count.
        call = self._merge(update)
        if update.status == "completed":
            self._judge(call, "")
        elif update.status == "failed" and not call.is_asked:
            self._judge(call, "failed")  # To Codex, so has a command that ran and exited with 1.
        elif update.status == "failed":
            call.is_judged = True

    def close(self) -> None:
        """Judge what the turn has left running, and count the calls that got no notice."""
        for call in self._calls.values():
            if call.fields.get("status") == "in_progress" and not call.is_asked:
                self._judge(call, "unfinished")
        if self.unasked_count > MAX_TOLD_CALLS:
            self._notices.add(f"In all, the agent acted without permission {self.unasked_count:,} times.")

    def _merge(self, update: schema.ToolCallStart | schema.ToolCallUpdate) -> Call:
        """An update, or a request, has only the fields that changed."""
        if update.tool_call_id not in self._calls and len(self._calls) >= MAX_TOOL_CALLS:
            finished = (call_id for call_id, call in self._calls.items() if call.is_judged)
            del self._calls[next(finished, next(iter(self._calls)))]
        call = self._calls.setdefault(update.tool_call_id, Call())
        call.fields |= update.model_dump(mode="json", exclude_none=True, exclude={"raw_output"})
        return call

    def _judge(self, call: Call, state: str) -> None:
        was_judged, call.is_judged = call.is_judged, True
        if was_judged or call.is_approved or call.fields.get("kind") not in _ACTING_KINDS:
            return
        self.unasked_count += 1
        if self.unasked_count <= MAX_LOGGED_CALLS:
            what = ", ".join(filter(None, (call.fields["kind"], state)))
            words = summary(call.fields, self._host.redact)
            self._host.logger.warning('the agent acted without permission (%s): "%s"', what, words)
            if self.unasked_count <= MAX_TOLD_CALLS:
                self._notices.add(f"The agent acted without permission ({what}).", words)
        elif self.unasked_count == MAX_LOGGED_CALLS + 1:
            self._host.logger.warning("the agent goes on acting without permission; no more calls are named")
