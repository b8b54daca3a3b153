"""What the router and a store exchange. A store keeps bodies as they are, and never looks inside."""

from collections.abc import Iterable, Mapping, Sequence, Set

import attrs

from channel_sdk._messages import Json


@attrs.frozen(slots=False)
class Job:
    """Unfinished work of one channel: a message to decide, a turn to run, or a piece to send.

    `id` and `kind` are ASCII. Text in `body` may hold NUL and lone surrogates.
    """

    id: str
    kind: str
    body: Mapping[str, Json] = attrs.field(repr=False)
    data: bytes | None = attrs.field(default=None, repr=False)


@attrs.frozen(slots=False)
class StoredValue:
    """A value to write as part of a commit, such as an adapter's cursor. The fields are `write_value`'s."""

    space: str
    key: str
    #: None deletes the value.
    text: str | None = attrs.field(repr=False)
    expires_at: float | None = None


@attrs.define
class Changes:
    """One step on one channel: all of it is stored, or none. The order is update, remove, add."""

    channel_id: str
    #: The router's clock, in Unix seconds.
    now: float
    #: The hold under which this is written. None if the writer does not hold the channel, as a verb or
    #: another node: then the jobs in `add` are *posted*, and wait for the holder's `take_jobs`.
    epoch: int | None = None
    add: Sequence[Job] = ()
    #: Each replaces the kind and body of the job with its id, which keeps its place and its data.
    #: One that is gone stays gone.
    update: Sequence[Job] = ()
    remove: Sequence[str] = ()
    #: Entries for the record that `why` reads.
    records: Sequence[Mapping[str, Json]] = ()
    #: Sixteen bytes. If the store has seen them within its window, of eight days or more, it stores nothing.
    once: bytes | None = None
    values: Sequence[StoredValue] = ()


@attrs.frozen
class Holdings:
    """The channels that this node is to serve."""

    #: The epoch of each held channel. A new epoch makes the router load the channel afresh.
    held: Mapping[str, int]
    #: The held channels that have posted jobs.
    posted: Set[str] = frozenset()
    #: For how many seconds, from the start of the call, no other node can get them. None: no limit.
    valid_for: float | None = None


@attrs.frozen
class StoreSummary:
    """What a store holds, and whether it is in use."""

    #: The number of jobs, by channel id and then by kind. A channel or kind with none is left out.
    jobs: Mapping[str, Mapping[str, int]]
    #: Whether any router is running on the store now, in this process or another.
    is_served: bool


def select_records(
    records: Iterable[tuple[int, Mapping[str, Json]]],
    channel_id: str,
    sender_id: str | None,
    chat_id: str | None,
) -> set[int]:
    """Return the positions of the entries that `delete_records` is to delete. They may come in any order."""
    selected: set[int] = set()
    selected_ids: set[Json] = set()
    others: list[tuple[int, str]] = []
    for position, entry in records:
        if entry.get("channel") != channel_id:
            continue
        entry_id = entry.get("id")
        if sender_id in (None, entry.get("sender")) and chat_id in (None, entry.get("chat")):
            selected.add(position)
            selected_ids.add(entry_id)
        elif entry_id:
            others.append((position, entry_id))
    return selected.union(position for position, entry_id in others if entry_id in selected_ids)
