"""What the agent has said of one tool call, and the `ToolCall` that a policy is given for it."""

import json
import re
from collections.abc import Mapping
from typing import Any, Self

import attrs

from channel_router_acp._formatting import preview
from channel_sdk import ToolCall

#: Arguments of our own. A rule must name each argument to let a call run, so none fits these by accident.
INPUT, PATH = "acp_input", "acp_path"

_PATH_KEY = re.compile("path|file|dir|cwd", re.IGNORECASE)
_DIFF_HEAD = re.compile(r"Index: .*\n=+\n--- .*\n\+\+\+ .*\n")

#: Those of `acp.schema.ToolCallUpdate`, as JSON.
Fields = Mapping[str, Any]


@attrs.frozen
class CallState:
    """Updates and requests are kept apart, since a request of opencode's has only a part of the input."""

    announced: Fields = attrs.field(factory=dict)
    requested: Fields = attrs.field(factory=dict)
    _is_request_last: bool = False

    def with_update(self, fields: Fields) -> Self:
        is_request_last = self._is_request_last and "raw_input" not in fields
        return type(self)({**self.announced, **fields}, self.requested, is_request_last)

    def with_request(self, fields: Fields) -> Self:
        return type(self)(self.announced, {**self.requested, **fields}, True)

    def overruled_by(self, fields: Fields) -> Self:
        return type(self)({**self.fields, **fields})

    @property
    def fields(self) -> Fields:
        locations = [*self.announced.get("locations", ()), *self.requested.get("locations", ())]
        merged = {**self.announced, **self.requested, "raw_input": self._input, "locations": locations}
        if not _diffs(merged):
            merged["content"] = [*self.requested.get("content", ()), *self.announced.get("content", ())]
        # `read` is the kind that a policy trusts, so both must say it.
        kinds = [part["kind"] for part in (self.requested, self.announced) if "kind" in part]
        return merged | {"kind": min(kinds, key="read".__eq__, default="other")}

    @property
    def is_lagging(self) -> bool:
        """Whether the request has overtaken the update that brings the whole input, as opencode's can."""
        announced, requested = self.announced.get("raw_input"), self.requested.get("raw_input")
        is_pending = self.announced.get("status") == "pending"
        return is_pending and None not in (announced, requested) and (announced != requested or not requested)

    def is_changed_by(self, update: Fields) -> bool:
        """Whether an update describes a different action from the one known so far."""
        known = self.fields
        if update.get("kind") not in (None, known["kind"], self.announced.get("kind")):
            return True
        if "name" in known and update.get("name", known["name"]) != known["name"]:
            return True  # Codex gives its first name afterwards.
        if not set(_paths(update, known)) <= {*_paths(known, known), *_named_paths(known["raw_input"])}:
            return True
        if "raw_input" in update and not self._has_input(update["raw_input"]):
            return True
        # Beside an input, a diff only pictures it, and agents redraw that once the file is written.
        return not known["raw_input"] and not _diffs(update) <= _diffs(known)

    def tool_call(self, *, has_preview: bool) -> ToolCall:
        fields = self.fields
        arguments = self._arguments(fields)
        shown = preview(fields, arguments) if has_preview else None
        name = fields.get("name") or fields["kind"]  # Never the title, which the model can write.
        return ToolCall(name, arguments, fields["kind"], fields.get("title"), shown or None)

    @property
    def _inputs(self) -> list[Any]:
        return [part["raw_input"] for part in (self.announced, self.requested) if "raw_input" in part]

    @property
    def _input(self) -> Any:
        """A request overrules an earlier update. Where it cannot be said which holds, both are given."""
        match inputs := self._inputs:
            case [dict(announced), dict(requested)]:
                merged = announced | requested
                return merged if self._is_request_last or merged == requested | announced else inputs
            case [announced, requested] if announced != requested:
                return inputs
        return inputs[-1] if inputs else None

    def _has_input(self, given: Any) -> bool:
        whole = self._input
        if isinstance(whole, dict) and isinstance(given, dict):
            is_a_part = any(isinstance(part, dict) and part.keys() == given.keys() for part in self._inputs)
            whole = {key: whole[key] for key in given} if is_a_part else whole
        elif whole == self._inputs and given in whole:
            return True
        return json.dumps(given, sort_keys=True) == json.dumps(whole, sort_keys=True)  # To `==`, 1 is true.

    def _arguments(self, fields: Fields) -> dict[str, Any]:
        given, diffs = fields["raw_input"], _diffs(fields)
        if isinstance(given, dict) and given.keys().isdisjoint((INPUT, PATH)):
            arguments = dict(given)
        else:
            arguments = {} if given is None and diffs else {INPUT: given}
        own = self.announced.get("raw_input")
        if not (isinstance(own, dict) and "diff" in own) and _restates(arguments.get("diff"), diffs):
            del arguments["diff"]
        named = _named_paths(arguments)
        if paths := [path for path in _paths(fields, fields) if path not in named]:
            arguments[PATH] = paths[0] if len(paths) == 1 else paths
        return arguments


def _diffs(fields: Fields) -> set[tuple[str, str, str]]:
    items = (item for item in fields.get("content", ()) if item["type"] == "diff")
    return {(item["path"], item.get("old_text", ""), item["new_text"]) for item in items}


def _paths(fields: Fields, call: Fields) -> list[str]:
    """Beside a command, locations are only the agent's guess at what that touches."""
    given = call["raw_input"]
    is_command = call["kind"] == "execute" and isinstance(given, dict) and "command" in given
    items = (*(() if is_command else fields.get("locations", ())), *fields.get("content", ()))
    return list(dict.fromkeys(item["path"] for item in items if "path" in item))


def _named_paths(given: object) -> set[str]:
    """By the key too, or a file's content could stand in for a path that the input leaves out."""
    items = given.items() if isinstance(given, dict) else ()
    return {value for key, value in items if isinstance(value, str) and _PATH_KEY.search(key)}


def _restates(patch: object, diffs: set[tuple[str, str, str]]) -> bool:
    """Whether this is the patch that opencode adds to a request, with no line that the diff lacks."""
    if not (isinstance(patch, str) and len(diffs) == 1 and (head := _DIFF_HEAD.match(patch))):
        return False
    [(_, old, new)] = diffs
    known = {"", *(line.strip() for line in f"{old}\n{new}".split("\n"))}  # It trims the indentation.
    lines = patch[head.end() :].split("\n")
    return all(line.startswith(("@@ ", "\\ No newline")) or line[1:].strip() in known for line in lines)
