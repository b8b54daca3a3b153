"""The tool calls of one turn. This is the only place that runs one, and only after `turn.authorize`."""

import json
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, tostring

import anyio
import attrs

from channel_router_openai._completion import Completion
from channel_router_openai._config import Config
from channel_router_openai._requests import Request
from channel_router_openai._rounds import Result, Round
from channel_router_openai._tool import Ending, Outcome, Tool
from channel_router_openai._tool_registry import ToolRegistry
from channel_sdk import Host, ToolCall, Turn

#: Characters of arguments that history keeps: of one call, and of all calls of a turn.
KEPT_OF_A_CALL, KEPT_OF_A_TURN = 300, 2_000

WITHHELD = "Its result was withheld by a security filter. Say so, and do not call the tool again for it."
NO_OUTPUT = "It gave no output."


@attrs.define
class _Action:
    """A call that the router was asked about."""

    request: Request
    tool: Tool
    call: ToolCall
    outcome: Outcome


class ToolUse:
    def __init__(self, turn: Turn, registry: ToolRegistry, config: Config, host: Host) -> None:
        self._turn, self._registry, self._config, self._host = turn, registry, config, host
        self._calls_left = config.max_tool_calls
        self._actions: list[_Action] = []
        self._ids = {""}

    @property
    def is_at_limit(self) -> bool:
        return self._calls_left <= 0

    async def run(
        self, completion: Completion, offered: Mapping[str, Tool], remember: Callable[[], Awaitable[None]]
    ) -> Round:
        """Reads that follow each other run together. Any other call runs alone, in the model's order.

        `remember` is awaited before and after each of those, so that no end of the turn can hide it.
        """

        def is_read(request: Request) -> bool:
            return request.name in offered and offered[request.name].kind == "read"

        results = []
        for are_reads, requests in groupby(completion.requests, is_read):
            for batch in [list(requests)] if are_reads else ([request] for request in requests):
                decided = [await self._decide(request, offered.get(request.name)) for request in batch]
                allowed = [each for each in decided if isinstance(each, _Action)]
                if acts := bool(allowed) and not are_reads:
                    await remember()
                await self._call_all(allowed)
                if acts:
                    await remember()
                results += [each if isinstance(each, Result) else await self._read(each) for each in decided]
        return Round(completion.text, completion.requests.extra, results, self.is_at_limit)

    def record(self) -> str:
        """Return what history keeps of the calls. Results are left out: they are long, and anybody's text."""
        if not self._actions:
            return ""
        room = min(KEPT_OF_A_CALL, KEPT_OF_A_TURN // len(self._actions))
        record = Element("actions", note="The system's record of the tools that you then called for this.")
        for action in self._actions:
            arguments = json.dumps(action.call.arguments, ensure_ascii=False)
            element = SubElement(record, "action", tool=action.call.name, outcome=action.outcome.ending.value)
            element.text = arguments if len(arguments) <= room else f"{arguments[:room]}…"
        return f"\n\n{tostring(record, encoding='unicode')}"

    async def _decide(self, request: Request, tool: Tool | None) -> _Action | Result:
        """Return the action if it may run. No person is asked about a call that could not."""
        if request.id in self._ids:
            request.id = secrets.token_hex(5)[:9]  # Mistral takes no other length
        self._ids.add(request.id)
        self._calls_left -= 1
        if self._calls_left < 0:
            return Result(request, Ending.OVER_LIMIT)
        if tool is None:
            return Result(request, Ending.UNKNOWN_TOOL)
        try:
            call = ToolCall(tool.name, request.arguments(), tool.kind)
        except ValueError as error:
            return Result(request, Ending.BAD_ARGUMENTS, str(error))
        server = self._registry.servers[tool.server]
        if faults := await server.argument_faults(tool, call.arguments):
            return Result(request, Ending.BAD_ARGUMENTS, "\n".join(faults))
        if not await server.is_up():
            return Result(request, Ending.DOWN)
        if server.tools.get(tool.own_name) != tool:
            return Result(request, Ending.CHANGED)
        is_allowed = await self._turn.authorize(call)
        action = _Action(request, tool, call, Outcome(Ending.UNFINISHED if is_allowed else Ending.REFUSED))
        self._actions.append(action)
        return action if is_allowed else Result(request, Ending.REFUSED)

    async def _call_all(self, actions: Sequence[_Action]) -> None:
        async def call(action: _Action) -> None:
            server = self._registry.servers[action.tool.server]
            action.outcome = await server.call(action.tool, action.call.arguments)

        async with anyio.create_task_group() as tasks:
            for action in actions:
                tasks.start_soon(call, action)

    async def _read(self, action: _Action) -> Result:
        request, ending, most = action.request, action.outcome.ending, self._config.max_result_characters
        # Before the cut, which could leave half a secret.
        text = self._host.redact(action.outcome.text)
        action.outcome = Outcome(ending)
        if not text.strip():
            return Result(request, ending, NO_OUTPUT if ending is Ending.DONE else "")
        if (screened := await self._turn.screen(text[:most])) is None:
            return Result(request, ending, WITHHELD)
        return Result(request, ending, text=screened, is_cut=len(text) > most)
