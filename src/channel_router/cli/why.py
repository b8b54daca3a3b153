"""`why`: the outcome of recent messages, from the decision log."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import anyio
from cyclopts import Parameter, validators
from rich.text import Text

from channel_router.cli.decision_log import Found, Record, find_messages
from channel_router.cli.display import coloured, counted, local_time, print_json, print_table
from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.opening import open_store
from channel_router.cli.outline import Outline
from channel_router.cli.similar_ids import warn_of_similar_id
from channel_sdk import UsageError
from channel_sdk.hosting import nearest_name
from router_core import Outcome

#: Lines for one turn's tool calls. Beyond that they are summed up, unless `--id` chose the message.
MAX_CALL_LINES = 10
#: Characters of a tool's name or kind in the table.
MAX_NAME_LENGTH = 80


def why(
    config: Path,
    /,
    *,
    channel: str | None = None,
    chat: str | None = None,
    sender: str | None = None,
    outcome: str | None = None,
    id: str | None = None,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 50,
    json: bool = False,
    env_file: EnvFile = None,
) -> None:
    """Show the outcome of recent messages, and which layer decided. The newest comes last.

    Each tool call is listed under its message, as `allowed`, `approved`, `denied`, `declined`, `failed` or
    `unasked`. More than ten calls of one turn are summed up. A merged message shows the turn that it joined,
    whose calls are under the first message shown.

    A message's text and a call's arguments are recorded only with `record_text = true` in the router's table.

    Parameters
    ----------
    config
        The configuration file.
    channel
        Only this channel.
    chat
        Only the chat with this id.
    sender
        Only the sender with this id.
    outcome
        Only this outcome, such as `not_allowed` or `deflected`.
    id
        Only the message with this id, as the log and `--json` show it, with every one of its tool calls.
    limit
        The most messages to show, or 0 for all that are kept.
    json
        Print a list of objects: `id`, `time`, `channel`, `chat`, `sender`, `message_id` (the platform's),
        `outcome`, `layer`, `reason`, `notes`, `labels`, `merged_into` (the id of the turn that it joined),
        `replaces` (the `message_id` that it edits), `has_own_rules` (true if the chat has its own table),
        `turn`, `tools`, `sends` and any `text`. The turn and each send have `result` and `reason`. The turn
        may have `input_tokens` and `output_tokens`. A call has `time`, `name`, `kind`, `result`, `reason`,
        `tainted`, `notes` and any `arguments`, as JSON text that is cut if it is long.
    """
    outline = Outline.load(config, read_environment(env_file))
    outline.chosen_channels(channel)
    if outcome is not None and outcome not in list(Outcome):
        raise UsageError(f"{outcome!r} is not an outcome{nearest_name(outcome, map(str, Outcome))}")
    filters = {"channel": channel, "chat": chat, "sender": sender, "outcome": outcome, "id": id}
    wanted = {key: value for key, value in filters.items() if value is not None}
    found = anyio.run(_find, outline, wanted, limit)
    shown = found.messages
    if json:
        print_json([_dated(one) | {"tools": list(map(_dated, one["tools"]))} for one in shown])
    elif shown:
        headings = "time", "channel", "chat", "sender", "outcome", "layer", "why"
        print_table(headings, _rows(shown, has_every_call=id is not None))
        if found.has_older:
            print(f"These are the last {len(shown):,}. --limit shows more.")
    elif found.searched:
        print(f"Nothing matches, among {counted(found.searched, 'recorded message')}.")
    else:
        print("No message is recorded. If one was sent, `status` shows whether its channel is up.")


async def _find(outline: Outline, wanted: Mapping[str, str], limit: int) -> Found:
    async with open_store(outline) as store:
        found = await find_messages(store, wanted, limit)
        for field in ("sender", "chat"):
            if field in wanted and not found.messages:
                await warn_of_similar_id(store, wanted.get("channel"), field, wanted[field])
        return found


def _dated(entry: Record) -> dict[str, object]:
    return {**entry, "time": datetime.fromtimestamp(entry["time"], UTC).isoformat()}


def _rows(messages: Iterable[Record], has_every_call: bool) -> Iterator[list[object]]:
    turns: set[str] = set()
    for message in messages:
        yield _row(message)
        if (turn_id := message["merged_into"] or message["id"]) in turns:
            continue  # or one call would read as two
        turns.add(turn_id)
        calls, where = message["tools"], (message["channel"], message["chat"], message["sender"])
        is_whole = has_every_call or len(calls) <= MAX_CALL_LINES
        for call, details in zip(calls, map(_call, calls), strict=True) if is_whole else _summed_up(calls):
            yield [
                local_time(call["time"]),
                *where,
                Text.assemble("  ", coloured(call["result"])),
                None,
                details,
            ]
        if not is_whole:
            yield [
                None,
                *where,
                None,
                None,
                f"{counted(len(calls), 'tool call')}; --id {message['id']} shows each",
            ]


def _call(call: Record) -> str:
    details = [call["reason"], "tainted session" if call["tainted"] else "", *call["notes"]]
    if "arguments" in call:
        details.append(f"arguments: {call['arguments']}")
    return "; ".join(filter(None, [f"tool {_tool(call)}", *details]))


def _summed_up(calls: Sequence[Record]) -> Iterator[tuple[Record, str]]:
    """Yield the first call with each result, so that none is lost among many of another."""
    for result in dict.fromkeys(call["result"] for call in calls):
        alike = [call for call in calls if call["result"] == result]
        tools = [f"{tool} × {number:,}" for tool, number in Counter(map(_tool, alike)).items()]
        if len(tools) > MAX_CALL_LINES:
            tools[MAX_CALL_LINES:] = [f"and {len(tools) - MAX_CALL_LINES:,} more"]
        yield alike[0], f"tool {', '.join(tools)}"


def _tool(call: Record) -> str:
    return f"{_name(call['name'])} ({_name(call['kind'])})"


def _name(text: str) -> str:
    """The model may have chosen it, so it must not pass for our own words, or for another name."""
    shown = text[:MAX_NAME_LENGTH]
    return (shown if re.fullmatch(r"[\w.:/-]+", shown, re.ASCII) else ascii(shown)) + "…" * (shown != text)


def _row(message: Record) -> list[object]:
    details = [message["reason"], *_flags(message), *message["notes"], *_reply(message)]
    if message["outcome"] == Outcome.NOT_ALLOWED:  # its reason may end in a command to copy
        details.append(details.pop(0))
    if "text" in message:
        details.append(f"text: {message['text']}")
    where = message["channel"], message["chat"], message["sender"]
    outcome = coloured(message["outcome"])
    return [local_time(message["time"]), *where, outcome, message["layer"], "; ".join(filter(None, details))]


def _flags(message: Record) -> Iterable[str]:
    if message["replaces"]:
        yield f"edits message {message['replaces']}"
    if message["has_own_rules"]:
        yield "by this chat's own rules"


def _reply(message: Record) -> Iterable[str]:
    turn, sends = message["turn"], message["sends"]
    if turn:
        yield f"turn {_ending(turn)}"
        if "input_tokens" in turn and not message["merged_into"]:  # or one cost would read as two
            yield f"tokens: {turn['input_tokens']:,} in, {turn['output_tokens']:,} out"
    elif message["outcome"] in (Outcome.TRIGGERED, Outcome.MERGED):
        yield "turn not ended"
    elif message["outcome"] == Outcome.POSTED and not sends:
        yield "waiting"
    for ending, number in Counter(map(_ending, sends)).items():
        yield f"{counted(number, 'piece')} {ending}"
    if turn and (untried := turn["sends"] - len(sends)) > 0:
        yield f"{counted(untried, 'piece')} waiting"


def _ending(ending: Record) -> str:
    return f"{ending['result']} ({ending['reason']})" if ending["reason"] else str(ending["result"])
