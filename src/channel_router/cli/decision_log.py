"""Grouping the decision log's entries by message. It reads as few pages of the store as it can."""

from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from typing import Any

import attrs

from router_core import Outcome
from router_core.admin import Store

PAGE_SIZE = 500

Record = Mapping[str, Any]


@attrs.frozen
class Found:
    #: Oldest first.
    messages: list[dict[str, Any]]
    has_older: bool
    #: The number of messages that were read, whether or not they match.
    searched: int


async def find_messages(store: Store, wanted: Mapping[str, str], limit: int) -> Found:
    """Return the newest `limit` messages that have the `wanted` values, or with 0 all of them."""
    kept: dict[str, list[tuple[int, Record]]] = {}
    #: The turns that matching messages have joined. Their own messages may not match, or be older.
    joined: set[str] = set()
    matches = misses = 0

    def leave_out(message_id: str) -> None:
        entries = kept.pop(message_id)
        if message_id in joined:
            kept[message_id] = [pair for pair in entries if pair[1]["event"] != "decision"]

    async with aclosing(newest_first(store)) as records:
        async for position, record in records:
            entries = kept.setdefault(record["id"], [])
            entries.append((position, record))
            # A message's first entry is its decision. One that sets it aside may be a second.
            if record["event"] != "decision" or record["outcome"] == Outcome.SET_ASIDE:
                continue
            outcome = next(entry["outcome"] for _, entry in entries if entry["event"] == "decision")
            if wanted.items() <= {**record, "outcome": outcome}.items():
                matches += 1
                if "merged_into" in record:
                    joined.add(record["merged_into"])
            else:
                misses += 1
                leave_out(record["id"])
            if 0 < limit < matches:
                # Where the oldest entry read is a turn's, the message came before all those that were found.
                oldest = {key: read[-1][1]["event"] for key, read in kept.items() if read}
                for key in [key for key, event in oldest.items() if event in ("turn", "tool")]:
                    leave_out(key)
                break
    in_order = sorted((pair for entries in kept.values() for pair in entries), key=lambda pair: pair[0])
    messages = _messages(record for _, record in in_order)
    matching = [message for message in messages if wanted.items() <= message.items()]
    return Found(matching[-limit:], 0 < limit < len(matching), misses + len(messages))


async def find_message(store: Store, message_id: str) -> dict[str, Any] | None:
    """Read back only as far as the message's first entry."""
    own: list[Record] = []
    async with aclosing(newest_first(store)) as records:
        async for _, record in records:
            if record["id"] == message_id:
                own.append(record)
                if record["event"] == "decision" and record["outcome"] != Outcome.SET_ASIDE:
                    break
    return next(iter(_messages(reversed(own))), None)


async def newest_first(store: Store) -> AsyncGenerator[tuple[int, Record], None]:
    before = None
    while True:
        page = await store.records(before, PAGE_SIZE)
        for pair in page:
            yield pair
        if len(page) < PAGE_SIZE:
            return
        before = page[-1][0]


def _messages(records: Iterable[Record]) -> list[dict[str, Any]]:
    messages: dict[str, dict[str, Any]] = {}
    #: By the id of a turn that was joined: its message, or a blank if that is not among the records.
    joined: dict[str, dict[str, Any]] = {}
    #: By channel and the platform's id, for a failure that the platform reports later.
    delivered: dict[tuple[str, str], dict[str, Any]] = {}
    sends: dict[str, dict[str, Any]] = {}
    for record in records:
        if record["event"] == "decision":
            # A message that is set aside has a second decision, which replaces only its outcome.
            message = messages.setdefault(record["id"], _begin(record))
            message |= {key: record[key] for key in ("outcome", "layer", "reason")}
            if turn_id := message["merged_into"]:
                joined.setdefault(turn_id, messages.get(turn_id) or _no_turn() | {"notes": []})
            continue
        ending = {"result": record["result"], "reason": record["reason"]}
        if send := delivered.get((record["channel"], record.get("reported_for", ""))):
            send |= ending
        elif (known := joined.get(record["id"]) or messages.get(record["id"])) is None:
            continue  # sent by a program, or its decision is no longer kept
        elif record["event"] == "turn":
            known["turn"] = ending | {"sends": record.get("sends", 0)}
            known["turn"] |= {key: record[key] for key in ("input_tokens", "output_tokens") if key in record}
            known["notes"] += record.get("notes", ())
        elif record["event"] == "tool":
            known["tools"].append(_call(record))
        elif (send_id := record.get("send", "")) in sends:
            sends[send_id] |= ending
        else:
            known["sends"].append(ending)
            sends[send_id] = ending
        for message_id in record.get("message_ids", ()) if record.get("send") in sends else ():
            delivered[record["channel"], message_id] = sends[record["send"]]
    for message in messages.values():
        if turn_id := message["merged_into"]:
            message |= {key: joined[turn_id][key] for key in _no_turn()}
    return list(messages.values())


def _begin(record: Record) -> dict[str, Any]:
    message = {"id": record["id"], "time": record["at"]}
    message |= {key: record[key] for key in ("channel", "chat", "sender", "outcome", "layer", "reason")}
    message |= {"message_id": record["message"], "notes": list(record.get("notes", ()))}
    message["labels"] = record.get("labels", {})
    message |= {key: record.get(key) for key in ("merged_into", "replaces")}
    message["has_own_rules"] = record.get("has_own_rules", False)
    return message | _no_turn() | ({"text": record["text"]} if "text" in record else {})


def _no_turn() -> dict[str, Any]:
    return {"turn": None, "tools": [], "sends": []}


def _call(record: Record) -> dict[str, Any]:
    call = {"time": record["at"]} | {
        key: record[key] for key in ("name", "kind", "result", "reason", "tainted")
    }
    call["notes"] = list(record.get("notes", ()))
    return call | ({"arguments": record["arguments"]} if "arguments" in record else {})
