"""`why`: what became of recent messages."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import anyio
from cyclopts import Parameter, validators

from channel_router.cli.display import coloured, counted, local_time, print_json, print_table
from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.opening import open_store
from channel_router.cli.outline import Outline
from channel_router.cli.record import Found, Record, find_messages
from channel_sdk import UsageError
from channel_sdk.hosting import nearest_name
from router_core import Outcome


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
    """Show what became of recent messages, and which layer decided. The newest comes last.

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
        Only the message that has this id in the log.
    limit
        The most messages to show, or 0 for all that are kept.
    json
        Print a list of objects.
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
        print_json([one | {"time": datetime.fromtimestamp(one["time"], UTC).isoformat()} for one in shown])
    elif shown:
        print_table(("time", "channel", "chat", "sender", "outcome", "layer", "why"), map(_row, shown))
        if found.has_older:
            print(f"These are the last {len(shown):,}. --limit shows more.")
    elif found.searched:
        print(f"Nothing matches, among {counted(found.searched, 'recorded message')}.")
    else:
        print("No message is recorded. If one was sent, `status` shows whether its channel is up.")


async def _find(outline: Outline, wanted: Mapping[str, str], limit: int) -> Found:
    async with open_store(outline) as store:
        return await find_messages(store, wanted, limit)


def _row(message: Record) -> list[object]:
    story = [message["reason"], *_circumstances(message), *message["notes"], *_reply(message)]
    if message["outcome"] == Outcome.NOT_ALLOWED:  # its reason may end in a command to copy
        story.append(story.pop(0))
    if "text" in message:
        story.append(f"text: {message['text']}")
    where = message["channel"], message["chat"], message["sender"]
    outcome = coloured(message["outcome"])
    return [local_time(message["time"]), *where, outcome, message["layer"], "; ".join(filter(None, story))]


def _circumstances(message: Record) -> Iterable[str]:
    if message["replaces"]:
        yield f"edits message {message['replaces']}"
    if message["has_own_rules"]:
        yield "by this chat's own rules"


def _reply(message: Record) -> Iterable[str]:
    turn, sends = message["turn"], message["sends"]
    if turn:
        yield f"turn {_ending(turn)}"
    elif message["outcome"] in (Outcome.TRIGGERED, Outcome.MERGED):
        yield "turn not ended"
    for ending, number in Counter(map(_ending, sends)).items():
        yield f"{counted(number, 'piece')} {ending}"
    if turn and (untried := turn["sends"] - len(sends)) > 0:
        yield f"{counted(untried, 'piece')} waiting"


def _ending(ending: Record) -> str:
    return f"{ending['result']} ({ending['reason']})" if ending["reason"] else str(ending["result"])
