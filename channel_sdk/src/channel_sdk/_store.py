"""What the router and a store exchange. A store keeps bodies as they are, and never looks inside."""

from collections.abc import Mapping, Sequence, Set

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
class Changes:
    """One transaction on one channel: all of it is stored, or none. The order is update, remove, add."""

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


@attrs.frozen
class Holdings:
    """The channels that this node is to serve."""

    #: The epoch of each held channel. A new epoch makes the router load the channel afresh.
    held: Mapping[str, int]
    #: The held channels that have posted jobs.
    posted: Set[str] = frozenset()
    #: For how many seconds, from the start of the call, no other node can get them. None: no limit.
    valid_for: float | None = None
