"""A response that called tools, with what came of each call, as the model is shown them again."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

import attrs

from channel_router_openai._requests import Request
from channel_router_openai._tool import Ending
from channel_router_openai._tool_registry import fit_for_wire
from channel_sdk import Json

CUT_NOTE = "[The result is too long, and was cut here.]"
LAST_NOTE = "[No more tool calls are possible in this turn. Answer now with what you have.]"


@attrs.frozen
class Result:
    request: Request
    ending: Ending
    #: Ours, after the ending's words.
    note: str = ""
    #: The server's, screened.
    text: str = ""
    is_cut: bool = False

    def content(self) -> str:
        is_plain = self.ending is Ending.DONE and self.text
        parts = ("" if is_plain else self.ending.value, self.note, self.text, CUT_NOTE if self.is_cut else "")
        return "\n".join(filter(None, parts))


@attrs.frozen
class Round:
    text: str
    #: Fields that the vendor wants back.
    extra: dict[str, Json]
    results: Sequence[Result]
    is_last: bool

    def messages(self) -> list[Json]:
        calls = [_call(result.request) for result in self.results]
        asked = self.extra | {"role": "assistant", "content": self.text or None, "tool_calls": calls}
        told = [
            {"role": "tool", "tool_call_id": result.request.id, "content": result.content()}
            for result in self.results
        ]
        if self.is_last:
            told[-1]["content"] += f"\n\n{LAST_NOTE}"
        # A lone surrogate cannot be sent.
        return list(json.loads(json.dumps([asked, *told], ensure_ascii=False).encode(errors="replace")))


def long_results(rounds: Sequence[Round], least: int) -> Iterator[Result]:
    return (result for each in rounds for result in each.results if len(result.text) >= least)


def less_of_results(rounds: Sequence[Round]) -> list[Round]:
    """Halve the longest result. No call is ever left out, or the model would make it again."""
    longest = max(long_results(rounds, 0), key=lambda result: len(result.text))
    cut = attrs.evolve(longest, text=longest.text[: len(longest.text) // 2], is_cut=True)
    return [attrs.evolve(each, results=[cut if r is longest else r for r in each.results]) for each in rounds]


def _call(request: Request) -> Json:
    """Servers refuse a whole prompt for one bad name or broken JSON in it, even their own model's."""
    arguments = "{}"
    with suppress(ValueError):
        arguments = request.text if request.arguments() else arguments
    function = {"name": fit_for_wire(request.name) or "unnamed", "arguments": arguments}
    return request.extra | {"id": request.id, "type": "function", "function": function}
