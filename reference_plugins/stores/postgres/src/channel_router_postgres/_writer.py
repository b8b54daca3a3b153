"""Group commit: all that waits goes to the server as one call of `apply_batches`.

A commit is queued before its caller first suspends, so cancelling the caller changes nothing.
"""

import asyncio
import copy
import json
from base64 import b64encode
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import attrs

from channel_router_postgres._client import Client, OutcomeUnknown
from channel_router_postgres._leases import Leases
from channel_sdk import Changes, TemporaryError

#: Commits that may wait for a slow database. A busy router has a few for each chat.
MAX_WAITING = 100_000
#: `Changes` and bytes after which a round takes no more commits, so that it stays well within the time-out.
ROUND_CHANGES = 1_000
ROUND_BYTES = 1_000_000
#: Bytes a second that even a slow connection carries. A round with large files gets that much more time.
SLOWEST_LINK = 1_000_000

# The output is ASCII, so NUL and lone surrogates are stored like any other text.
_to_json = json.JSONEncoder(separators=(",", ":")).encode


@attrs.define
class _Commit:
    """One call of `commit`. It is never split, since it must be one transaction."""

    channel_id: str
    epoch: int | None
    count: int
    text: str
    outcome: asyncio.Future[Sequence[bool]] = attrs.Factory(asyncio.Future)

    def settle(self, outcome: Sequence[bool] | Exception) -> None:
        if self.outcome.cancelled():
            return
        if isinstance(outcome, Exception):
            # A copy, or one traceback would grow with every caller in the round.
            self.outcome.set_exception(copy.copy(outcome))
        else:
            self.outcome.set_result(outcome)


def _item(changes: Changes) -> object:
    steps: list[object] = [("update", job.id, job.kind, _to_json(dict(job.body))) for job in changes.update]
    steps += [("remove", job_id) for job_id in changes.remove]
    for job in changes.add:
        data = None if job.data is None else b64encode(job.data).decode()
        steps.append(("add", job.id, job.kind, _to_json(dict(job.body)), data))
    steps += [("record", _to_json(dict(entry))) for entry in changes.records]
    for value in changes.values:
        # As text, because JSON has no infinity.
        expiry = None if value.expires_at is None else str(value.expires_at)
        steps.append(("unset" if value.text is None else "set", value.space, value.key, value.text, expiry))
    return None if changes.once is None else changes.once.hex(), int(changes.now) + 1, steps


class Writer:
    def __init__(self, client: Client, leases: Leases) -> None:
        self._client = client
        self._leases = leases
        self._waiting: deque[_Commit] = deque()
        self._sender: asyncio.Task[None] | None = None

    async def commit(self, batch: Sequence[Changes]) -> Sequence[bool]:
        channel_id, epoch = (batch[0].channel_id, batch[0].epoch) if batch else ("", None)
        self._leases.check(channel_id, epoch)
        if len(self._waiting) >= MAX_WAITING:
            raise TemporaryError(f"{MAX_WAITING:,} commits are waiting for PostgreSQL")
        text = _to_json([channel_id, epoch, [_item(changes) for changes in batch]])
        self._waiting.append(commit := _Commit(channel_id, epoch, len(batch), text))
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_all())
        return await commit.outcome

    async def flush(self) -> None:
        """Wait until every earlier commit has been stored, or has failed."""
        if self._sender is not None:
            with suppress(TemporaryError):
                await self.commit([])

    async def _send_all(self) -> None:
        try:
            while self._waiting:
                commits, size = self._next_round()
                try:
                    await self._send(commits, size)
                except Exception as error:
                    for commit in commits:
                        if isinstance(error, OutcomeUnknown):
                            self._leases.end_epoch(commit.channel_id, commit.epoch)
                        commit.settle(error)
                    # Those behind it fail too, or each round would wait out a dead connection in its turn.
                    while self._waiting:
                        self._waiting.popleft().settle(error)
        finally:
            self._sender = None

    def _next_round(self) -> tuple[list[_Commit], int]:
        commits: list[_Commit] = []
        count = size = 0
        while self._waiting and count < ROUND_CHANGES and size < ROUND_BYTES:
            commits.append(commit := self._waiting.popleft())
            count += commit.count
            size += len(commit.text)
        return commits, size

    async def _send(self, commits: list[_Commit], size: int) -> None:
        [(outcomes,)] = await self._client.fetch(
            "SELECT apply_batches(%s::jsonb)",
            f"[{','.join(commit.text for commit in commits)}]",
            extra_time=size / SLOWEST_LINK,
        )
        for commit, letters in zip(commits, outcomes, strict=True):
            if letters is None:
                commit.settle(self._leases.end_epoch(commit.channel_id, commit.epoch))
            else:
                commit.settle([letter == "s" for letter in letters])
