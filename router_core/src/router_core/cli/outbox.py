"""`outbox`: the replies that are not sent. A reply's pieces go together, since one with a hole misleads."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import anyio
import attrs

from channel_sdk import UsageError
from router_core.cli.display import coloured, counted, local_time, print_json, print_table
from router_core.cli.env_file import EnvFile, read_environment
from router_core.cli.opening import chosen_channels, open_store
from router_core.config.loading import Outline
from router_core.delivery.jobs import Order, Send, new_id
from router_core.delivery.journal import Journal
from router_core.delivery.outbox import send_entry

#: Characters of an id in the table.
SHORT_ID = 8


@attrs.frozen
class _Reply:
    id: str
    journal: Journal
    sends: list[Send] = attrs.Factory(list)

    @property
    def state(self) -> str:
        if any(send.has_failed for send in self.sends):
            return "failed"
        return "retrying" if self.reason else "pending"

    @property
    def reason(self) -> str | None:
        return next((send.error for send in self.sends if send.error), None)


def outbox(
    config: Path,
    action: Literal["list", "retry", "drop"] = "list",
    /,
    *ids: str,
    all: bool = False,
    channel: str | None = None,
    json: bool = False,
    env_file: EnvFile = None,
) -> None:
    """List, retry or drop the replies that are not sent. It works whether or not the router runs.

    Parameters
    ----------
    config
        The configuration file.
    action
        `retry` sends again, from the piece that failed. `drop` deletes for good.
    ids
        Replies, by the ids that `list` shows.
    all
        Every reply that has failed.
    channel
        Only this channel.
    json
        Print the replies as a list of objects, with their text.
    """
    if action != "list" and bool(ids) == all:
        raise UsageError(f"`outbox {action}` takes either the ids of replies, or --all for every failed one")
    outline = Outline.load(config, read_environment(env_file))
    replies = anyio.run(_carry_out, outline, chosen_channels(outline, channel), action, ids, all)
    if json:
        print_json(list(map(_as_json, replies)))
    elif action != "list":
        print(f"{counted(len(replies), 'reply')} {'dropped' if action == 'drop' else 'queued again'}.")
    elif replies:
        print_table(("id", "queued", "channel", "chat", "state", "pieces", "reason"), map(_row, replies))
    else:
        print("No reply is pending or has failed.")


async def _carry_out(
    outline: Outline, channel_ids: Sequence[str], action: str, ids: Sequence[str], all_failed: bool
) -> list[_Reply]:
    async with open_store(outline) as services:
        replies = [reply for name in channel_ids for reply in await _read(Journal(services, name))]
        if ids:
            named = {_find(replies, start).id for start in ids}
            replies = [reply for reply in replies if reply.id in named]
        if all_failed:
            replies = [reply for reply in replies if reply.state == "failed"]
        if action == "retry":
            gone = [reply for reply in replies if not reply.sends[0].can_be_sent]
            if gone and ids:
                raise UsageError(
                    f"{gone[0].id[:SHORT_ID]} cannot be retried: the platform reported its failure after "
                    "taking it, and by then its text was deleted"
                )
            replies = [reply for reply in replies if reply.sends[0].can_be_sent]
        for reply in replies if action != "list" else ():
            await _order(reply, action)
        return replies


async def _read(journal: Journal) -> list[_Reply]:
    replies: dict[str, _Reply] = {}
    for job in await journal.read_jobs(wait=False):
        if job.kind in ("send", "failed"):
            send = Send.load(job)
            replies.setdefault(send.reply_id, _Reply(send.reply_id, journal)).sends.append(send)
    return list(replies.values())


def _find(replies: Sequence[_Reply], start: str) -> _Reply:
    found = [reply for reply in replies if len(start) >= SHORT_ID and reply.id.startswith(start)]
    if len(found) > 1:
        raise UsageError(f"several replies have an id that starts with {start!r}: --json shows whole ids")
    if not found:
        raise UsageError(f"no reply in the outbox has the id {start!r}: it may have been sent by now")
    return found[0]


async def _order(reply: _Reply, action: str) -> None:
    """Change the stored sends, and in the same commit tell their holder, which has them in memory."""
    journal, send_ids = reply.journal, tuple(send.id for send in reply.sends)
    order = Order(new_id(), action, send_ids).job()
    if action == "drop":
        entries = [send_entry(journal.channel_id, s, "dropped", "by the operator") for s in reply.sends]
        await journal.commit(*entries, remove=send_ids, add=[order], wait=False)
    else:
        revived = [send.revived().job() for send in reply.sends if send.has_failed]
        await journal.commit(update=revived, add=[order], wait=False)


def _row(reply: _Reply) -> list[object]:
    first = reply.sends[0]
    place = reply.journal.channel_id, first.address.chat_id
    state = coloured(reply.state)
    return [reply.id[:SHORT_ID], local_time(first.queued_at), *place, state, len(reply.sends), reply.reason]


def _as_json(reply: _Reply) -> dict[str, Any]:
    first = reply.sends[0]
    return {
        "id": reply.id,
        "answers": first.address.trace,
        "queued": datetime.fromtimestamp(first.queued_at, UTC).isoformat(),
        "channel": reply.journal.channel_id,
        "chat": first.address.chat_id,
        "state": reply.state,
        "reason": reply.reason,
        "texts": [piece.text for send in reply.sends for piece in send.pieces],
        "files": [send.file.filename for send in reply.sends if send.file],
    }
