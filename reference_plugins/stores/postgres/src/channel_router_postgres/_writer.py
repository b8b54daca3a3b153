"""Group commit: all that waits goes to the server as one call of `apply_commits`.

A commit is queued before its caller first suspends, so cancelling the caller changes nothing.
"""

import asyncio
import copy
import json
from base64 import b64encode
from collections import deque
from contextlib import suppress

import attrs

from channel_router_postgres._leases import Leases
from channel_router_postgres._link import Link, OutcomeUnknown
from channel_sdk import Changes, TemporaryError

#: Commits that may wait for a slow database. A busy router has a few thousand.
MAX_WAITING = 100_000
#: Commits and bytes after which a batch is closed, so that it takes a fraction of the link's time-out.
BATCH_COMMITS = 1_000
BATCH_BYTES = 1_000_000
#: Bytes a second that even a slow link carries. A batch with large files gets that much more time.
SLOWEST_LINK = 1_000_000

# The output is ASCII, so NUL and lone surrogates are stored like any other text.
_to_json = json.JSONEncoder(separators=(",", ":")).encode


@attrs.define
class _Commit:
    owner: str
    epoch: int | None
    text: str
    outcome: asyncio.Future[bool] = attrs.Factory(asyncio.Future)

    def settle(self, outcome: bool | Exception) -> None:
        if self.outcome.cancelled():
            return
        if isinstance(outcome, Exception):
            # A copy, or one traceback would grow with every caller in the batch.
            self.outcome.set_exception(copy.copy(outcome))
        else:
            self.outcome.set_result(outcome)


class Writer:
    def __init__(self, link: Link, leases: Leases) -> None:
        self._link = link
        self._leases = leases
        self._waiting: deque[_Commit] = deque()
        self._sender: asyncio.Task[None] | None = None

    async def commit(self, changes: Changes) -> bool:
        self._leases.check(changes.channel_id, changes.epoch)
        steps: list[object] = [
            ("update", job.id, job.kind, _to_json(dict(job.body))) for job in changes.update
        ]
        steps += [("remove", job_id) for job_id in changes.remove]
        for job in changes.add:
            data = None if job.data is None else b64encode(job.data).decode()
            steps.append(("add", job.id, job.kind, _to_json(dict(job.body)), data))
        steps += [("record", _to_json(dict(entry))) for entry in changes.records]
        once = None if changes.once is None else changes.once.hex()
        text = _to_json([changes.channel_id, changes.epoch, once, int(changes.now) + 1, steps])
        return await self._submit(_Commit(changes.channel_id, changes.epoch, text))

    async def write_value(self, space: str, key: str, value: str | None, expires_at: float | None) -> None:
        # As text, because JSON has no infinity.
        expiry = None if expires_at is None else str(expires_at)
        step = ("unset", key) if value is None else ("set", key, value, expiry)
        await self._submit(_Commit(space, None, _to_json([space, None, None, None, [step]])))

    async def flush(self) -> None:
        """Wait until every earlier commit has been stored, or has failed."""
        if self._sender is not None:
            with suppress(TemporaryError):
                await self.commit(Changes("", now=0))

    async def _submit(self, commit: _Commit) -> bool:
        if len(self._waiting) >= MAX_WAITING:
            raise TemporaryError(f"{MAX_WAITING:,} commits are waiting for PostgreSQL")
        self._waiting.append(commit)
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_all())
        return await commit.outcome

    async def _send_all(self) -> None:
        try:
            while self._waiting:
                batch, size = self._next_batch()
                try:
                    await self._send(batch, size)
                except Exception as error:
                    for commit in batch:
                        if isinstance(error, OutcomeUnknown):
                            self._leases.end_epoch(commit.owner, commit.epoch)
                        commit.settle(error)
                    # Those behind it fail too, or each batch would wait out a dead link in its turn.
                    while self._waiting:
                        self._waiting.popleft().settle(error)
        finally:
            self._sender = None

    def _next_batch(self) -> tuple[list[_Commit], int]:
        batch: list[_Commit] = []
        size = 0
        while self._waiting and len(batch) < BATCH_COMMITS and size < BATCH_BYTES:
            batch.append(commit := self._waiting.popleft())
            size += len(commit.text)
        return batch, size

    async def _send(self, batch: list[_Commit], size: int) -> None:
        [(outcomes,)] = await self._link.fetch(
            "SELECT apply_commits(%s::jsonb)",
            f"[{','.join(commit.text for commit in batch)}]",
            extra_time=size / SLOWEST_LINK,
        )
        for commit, outcome in zip(batch, outcomes, strict=True):
            is_lost = outcome == "l"
            commit.settle(self._leases.end_epoch(commit.owner, commit.epoch) if is_lost else outcome == "s")
