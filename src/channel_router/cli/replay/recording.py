"""Reading the JSON Lines that `replay` takes. The whole file is checked before any of it is used."""

import json
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import attrs

from channel_sdk import InboundMessage, UsageError
from channel_sdk.hosting import Mistake, message_fault, nearest_name, structure_config

#: The messages are held in memory, at about 1 kB each.
MAX_LINES = 1_000_000
#: Room for the longest message that the router stores, with every character escaped.
MAX_LINE_BYTES = 16_000_000
MAX_ERRORS_SHOWN = 20
#: Lines structured in one call, since each call builds a converter.
_BATCH = 5_000

#: The errors are worded for TOML.
_TABLE = re.compile(r"(?<=^expected )a table|(?<=found )a table$")
_MISPLACED = dict.fromkeys(
    ("transcript", "quoted.transcript"), 'belongs in one of the "attachments", beside its filename'
)

#: By the number of the line.
LineErrors = list[tuple[int, str]]


@attrs.frozen
class Recorded(InboundMessage):
    channel_id: str | None = None


def read_recording(path: Path, channel_ids: Collection[str]) -> dict[int, Recorded]:
    """Return the messages by line, or raise `UsageError` with the errors. `-` is standard input."""
    messages: dict[int, Recorded] = {}
    errors: LineErrors = []
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            objects = _objects(file, errors)
            while len(errors) <= MAX_ERRORS_SHOWN and (batch := dict(islice(objects, _BATCH))):
                messages |= _structure(batch, channel_ids, errors)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from None
    if errors:
        lines = [f"{path}: line {number}: {text}" for number, text in sorted(errors)[:MAX_ERRORS_SHOWN]]
        raise UsageError("\n".join(lines + [f"{path}: and more"] * (len(errors) > MAX_ERRORS_SHOWN)))
    return messages


def _objects(file: BinaryIO, errors: LineErrors) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
        if len(line) > MAX_LINE_BYTES or number > MAX_LINES:
            errors.append((number, f"is past the limit of {MAX_LINES:,} lines of {MAX_LINE_BYTES:,} bytes"))
            return
        try:
            if not (text := line.decode("utf-8-sig").rstrip()):
                continue
            if number == 1 and (text == "{" or text.startswith("[")):  # every later line would be wrong too
                errors.append(
                    (number, "is not JSON Lines: put each message on one line, with no list around")
                )
                return
            value = json.loads(text)
        except UnicodeDecodeError:
            errors.append((number, "is not UTF-8: save the file as that"))
            return
        except json.JSONDecodeError as error:
            errors.append((number, f"is not one JSON object: {error.msg}, at column {error.pos + 1}"))
        except (ValueError, RecursionError) as error:
            errors.append((number, f"is not one JSON object: {error}"))
        else:
            if isinstance(value, dict):
                yield number, value
            else:
                errors.append((number, "is not one JSON object: put each message on a line of its own"))
        if len(errors) > MAX_ERRORS_SHOWN:
            return


def _structure(
    batch: dict[int, dict[str, Any]], channel_ids: Collection[str], errors: LineErrors
) -> dict[int, Recorded]:
    mistakes: list[Mistake] = []
    messages = structure_config(dict[int, Recorded], batch, mistakes)
    if messages is None:
        wrong = set()
        for mistake in mistakes:
            number, _, field = mistake.key.removeprefix("[").partition("]")
            wrong.add(int(number))
            field = field.removeprefix(".")
            text = _MISPLACED.get(field) or _TABLE.sub("an object", mistake.text)
            errors.append((int(number), str(Mistake(field, text))))
        rest = {number: fields for number, fields in batch.items() if number not in wrong}
        return _structure(rest, channel_ids, errors) if wrong else {}
    for line, message in messages.items():
        if error := _error_in(message, channel_ids):
            errors.append((line, error))
    return messages


def _error_in(message: Recorded, channel_ids: Collection[str]) -> str | None:
    name = message.channel_id
    if name is None and len(channel_ids) > 1:
        return f"channel_id: is required, as there are several channels{nearest_name('', channel_ids)}"
    if name is not None and name not in channel_ids:
        return f"channel_id: no channel is named {name!r}{nearest_name(name, channel_ids)}"
    if message.timestamp and message.timestamp.tzinfo is None:
        return f"timestamp: {message.timestamp.isoformat()} has no time zone: add Z, or an offset"
    return message_fault(message)
