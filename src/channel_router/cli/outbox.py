"""`outbox`: the replies that are not sent. A reply's pieces go together, since one with a hole misleads."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import anyio

from channel_router.cli.display import coloured, counted, local_time, print_json, print_table
from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.opening import open_store
from channel_router.cli.outline import Outline
from channel_sdk import UsageError
from router_core.admin import Reply

#: Characters of an id in the table.
SHORT_ID = 8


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
    """List, retry or drop the replies that are not sent.

    A row is one reply, with the number of its unsent pieces. It is `pending`, `retrying` or `failed`. A
    router that is not running obeys at its next start.

    Parameters
    ----------
    config
        The configuration file.
    action
        `retry` sends again from the piece that failed, behind whatever waits in that chat, or ends the wait
        of a reply that is retrying. `drop` deletes it, though a piece that is being sent may still arrive.
    ids
        Replies, by the ids that `list` shows. A message's id, as in the log, means all its replies.
    all
        In place of ids: every reply that has failed.
    channel
        Only this channel.
    json
        Print a list of objects: `id`, `answers` (the message's id in the decision log), `queued`,
        `channel`, `chat`, `state`, `reason`, `texts` and `files`.
    """
    if action != "list" and bool(ids) == all:
        raise UsageError(f"`outbox {action}` takes either the ids of replies, or --all for every failed one")
    outline = Outline.load(config, read_environment(env_file))
    replies = anyio.run(_apply, outline, outline.chosen_channels(channel), action, ids, all)
    if json:
        print_json(list(map(_as_json, replies)))
    elif action != "list":
        print(f"{counted(len(replies), 'reply')} {'dropped' if action == 'drop' else 'queued again'}.")
    elif replies:
        print_table(("id", "queued", "channel", "chat", "state", "pieces", "reason"), map(_row, replies))
    else:
        print("No reply is pending or has failed.")


async def _apply(
    outline: Outline, channel_ids: Sequence[str], action: str, ids: Sequence[str], all_failed: bool
) -> list[Reply]:
    async with open_store(outline) as store:
        replies = [reply for name in channel_ids for reply in await store.replies(name)]
        if ids:
            named = {reply.id for start in ids for reply in _find(replies, start)}
            replies = [reply for reply in replies if reply.id in named]
        if all_failed:
            replies = [reply for reply in replies if reply.has_failed]
        if action == "retry":
            gone = [reply for reply in replies if not reply.can_be_sent]
            if gone and ids:
                raise UsageError(
                    f"{gone[0].id[:SHORT_ID]} cannot be retried: the platform reported its failure after "
                    "taking it, and by then its text was deleted"
                )
            replies = [reply for reply in replies if reply.can_be_sent]
        for reply in replies if action != "list" else ():
            await (store.retry(reply) if action == "retry" else store.drop(reply))
        return replies


def _find(replies: Sequence[Reply], start: str) -> list[Reply]:
    if len(start) < SHORT_ID:
        raise UsageError(f"the id {start!r} is too short: give at least its first {SHORT_ID} characters")
    if answers := [reply for reply in replies if reply.answers == start]:
        return answers
    found = [reply for reply in replies if reply.id.startswith(start)]
    if len(found) > 1:
        raise UsageError(f"several replies have an id that starts with {start!r}: --json shows whole ids")
    if not found:
        raise UsageError(f"no reply in the outbox has the id {start!r}: it may have been sent by now")
    return found


def _state(reply: Reply) -> str:
    if reply.has_failed:
        return "failed"
    return "retrying" if reply.error else "pending"


def _row(reply: Reply) -> list[object]:
    place, state = (reply.channel_id, reply.chat_id), coloured(_state(reply))
    return [reply.id[:SHORT_ID], local_time(reply.queued_at), *place, state, len(reply.send_ids), reply.error]


def _as_json(reply: Reply) -> dict[str, Any]:
    return {
        "id": reply.id,
        "answers": reply.answers,
        "queued": datetime.fromtimestamp(reply.queued_at, UTC).isoformat(),
        "channel": reply.channel_id,
        "chat": reply.chat_id,
        "state": _state(reply),
        "reason": reply.error,
        "texts": reply.texts,
        "files": reply.filenames,
    }
