"""Ids are compared exactly, so a block or an erasure under `mara` silently misses `nick:mara`."""

import re
from contextlib import aclosing
from typing import Literal

from channel_router.cli.decision_log import newest_first
from channel_router.cli.terminal import escaped, print_error
from router_core.admin import Store

#: Entries of the decision log that are searched, and similar ids that are shown.
MAX_SEARCHED = 5_000
MAX_SHOWN = 3


async def warn_of_similar_id(
    store: Store, channel_id: str | None, field: Literal["sender", "chat"], typed: str
) -> None:
    """Warn if no recent message has the id, and some have it in another case or with more parts.

    Ids that merely look alike, such as 1001 and 1002, are different people, and get no warning.
    """
    if not (parts := _parts(typed)):
        return
    similar: dict[str, None] = {}
    searched = 0
    async with aclosing(newest_first(store)) as records:
        async for _, record in records:
            if record["event"] == "decision" and channel_id in (None, record["channel"]):
                if record[field] == typed:
                    return
                if parts <= _parts(record[field]):
                    similar[record[field]] = None
            if (searched := searched + 1) == MAX_SEARCHED:
                break
    if similar:
        shown = " or ".join(map(repr, list(similar)[:MAX_SHOWN]))
        warning = f"warning: no recent message has the {field} {typed!r}, and ids must match exactly"
        print_error(escaped(f"{warning}; did you mean {shown}?"))


def _parts(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
