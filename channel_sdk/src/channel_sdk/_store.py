"""What the router and a store exchange."""

from collections.abc import Iterable, Mapping, Sequence, Set

import attrs

from channel_sdk._messages import Json


@attrs.frozen(slots=False)
class Job:
    """Unfinished work of one channel: a message to decide, a turn to run, or a piece to send.

    `id` and `kind` are ASCII. A store keeps `body` as it is, and never looks inside. Its text may hold NUL
    and lone surrogates. `data` is a file's bytes.
    """

    id: str
    kind: str
    body: Mapping[str, Json] = attrs.field(repr=False)
    data: bytes | None = attrs.field(default=None, repr=False)


@attrs.frozen(slots=False)
class StoredValue:
    """A value to write in a commit, such as a cursor. `space`, `key` and `expires_at` are `write_value`'s."""

    space: str
    key: str
    #: None deletes the value.
    text: str | None = attrs.field(repr=False)
    expires_at: float | None = None


@attrs.define
class Changes:
    """One step on `channel_id`: all of it is stored, or none. The order is update, remove, add."""

    channel_id: str
    #: The router's clock, in Unix seconds.
    now: float
    #: The lease under which this is written. None if the writer does not run the channel, as a subcommand or
    #: another node: then the jobs in `add` are *posted*, and wait for `take_jobs`.
    epoch: int | None = None
    #: A job whose id is already there replaces that job, in its place.
    add: Sequence[Job] = ()
    #: Each replaces the kind and body of the job with its id, which keeps its place and its data.
    #: One that is gone stays gone.
    update: Sequence[Job] = ()
    #: The ids of jobs to delete.
    remove: Sequence[str] = ()
    #: Entries for the decision log, which `why` reads.
    records: Sequence[Mapping[str, Json]] = ()
    #: Sixteen bytes. If the store has seen them within its window, of eight days or more, it stores nothing.
    once: bytes | None = None
    #: Each is written as by `write_value`.
    values: Sequence[StoredValue] = ()


@attrs.frozen
class Holdings:
    """This node's leases: the channels that it is to run."""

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
