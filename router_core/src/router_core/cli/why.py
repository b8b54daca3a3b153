"""`why`: the store's record, put together for each message."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import anyio
from cyclopts import Parameter, validators

from channel_sdk import UsageError
from channel_sdk.hosting import nearest_name
from router_core.cli.display import coloured, counted, local_time, print_json, print_table
from router_core.cli.env_file import EnvFile, read_environment
from router_core.cli.opening import chosen_channels, open_store
from router_core.config.loading import Outline
from router_core.events import Outcome

Record = Mapping[str, Any]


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
    chosen_channels(outline, channel)
    if outcome is not None and outcome not in list(Outcome):
        raise UsageError(f"{outcome!r} is not an outcome{nearest_name(outcome, map(str, Outcome))}")
    filters = {"channel": channel, "chat": chat, "sender": sender, "outcome": outcome, "id": id}
    wanted = {key: value for key, value in filters.items() if value is not None}
    everything = _messages(anyio.run(_read_records, outline))
    matching = [message for message in everything if wanted.items() <= message.items()]
    shown = matching[-limit:]
    if json:
        print_json([one | {"time": datetime.fromtimestamp(one["time"], UTC).isoformat()} for one in shown])
    elif shown:
        print_table(("time", "channel", "chat", "sender", "outcome", "layer", "why"), map(_row, shown))
        if len(shown) < len(matching):
            print(f"These are the last {len(shown):,} of {len(matching):,}. --limit shows more.")
    elif everything:
        print(f"Nothing matches, among {counted(len(everything), 'recorded message')}.")
    else:
        print("No message is recorded. If one was sent, `status` shows whether its channel is up.")


async def _read_records(outline: Outline) -> Sequence[Record]:
    async with open_store(outline) as services:
        page = await services.store.call("read_records", {"before": None, "limit": 2**62})
        return [entry for _, entry in reversed(page)]


def _messages(records: Iterable[Record]) -> list[dict[str, Any]]:
    messages: dict[str, dict[str, Any]] = {}
    #: By channel and the platform's id, for a failure that the platform reports later.
    delivered: dict[tuple[str, str], dict[str, Any]] = {}
    sends: dict[str, dict[str, Any]] = {}
    for record in records:
        if record["event"] == "decision":
            # A message that is set aside has a second decision, which replaces only its outcome.
            message = messages.setdefault(record["id"], _begin(record))
            message |= {key: record[key] for key in ("outcome", "layer", "reason")}
            continue
        ending = {"result": record["result"], "reason": record["reason"]}
        if send := delivered.get((record["channel"], record.get("reported_for", ""))):
            send |= ending
        elif (known := messages.get(record["id"])) is None:
            continue  # sent by a program, or its decision is no longer kept
        elif record["event"] == "turn":
            known["turn"] = ending | {"sends": record.get("sends", 0)}
            known["notes"] += record.get("notes", ())
        elif (send_id := record.get("send", "")) in sends:
            sends[send_id] |= ending
        else:
            known["sends"].append(ending)
            sends[send_id] = ending
        for message_id in record.get("message_ids", ()) if record.get("send") in sends else ():
            delivered[record["channel"], message_id] = sends[record["send"]]
    return list(messages.values())


def _begin(record: Record) -> dict[str, Any]:
    message = {"id": record["id"], "time": record["at"]}
    message |= {key: record[key] for key in ("channel", "chat", "sender", "outcome", "layer", "reason")}
    message |= {"message_id": record["message"], "notes": list(record.get("notes", ()))}
    return message | {"turn": None, "sends": []} | ({"text": record["text"]} if "text" in record else {})


def _row(message: Record) -> list[object]:
    story = [message["reason"], *message["notes"], *_reply(message)]
    if message["outcome"] == Outcome.NOT_ALLOWED:  # its reason may end in a command to copy
        story.append(story.pop(0))
    if "text" in message:
        story.append(f"text: {message['text']}")
    where = message["channel"], message["chat"], message["sender"]
    outcome = coloured(message["outcome"])
    return [local_time(message["time"]), *where, outcome, message["layer"], "; ".join(filter(None, story))]


def _reply(message: Record) -> Iterable[str]:
    turn, sends = message["turn"], message["sends"]
    if turn:
        yield f"turn {_ending(turn)}"
    elif message["outcome"] == Outcome.TRIGGERED:
        yield "turn not ended"
    for ending, number in Counter(map(_ending, sends)).items():
        yield f"{counted(number, 'piece')} {ending}"
    if turn and (untried := turn["sends"] - len(sends)) > 0:
        yield f"{counted(untried, 'piece')} waiting"


def _ending(ending: Record) -> str:
    return f"{ending['result']} ({ending['reason']})" if ending["reason"] else str(ending["result"])
