"""What `send` and `ask` share: checking a request, storing it, and waiting for its end."""

import io
import shlex
import sys
from collections.abc import Sequence
from typing import Annotated, TypeAlias

import anyio
from cyclopts import Parameter, validators

from channel_router.cli.decision_log import find_message
from channel_router.cli.opening import open_store, require_shared_store
from channel_router.cli.outline import Outline
from channel_router.cli.terminal import escaped, print_error
from channel_sdk import UsageError
from router_core import Outcome
from router_core.admin import MAX_REPLY_CHARACTERS, Reply, Request, Store

#: Seconds between polls of the store, and for which a router may be down, as in a restart.
POLL_INTERVAL = 0.1
ROUTER_WAIT = 5.0
#: Characters of a chat's or a thread's id, or of a key.
MAX_ID_LENGTH = 500

Timeout: TypeAlias = Annotated[
    float,
    Parameter(
        help=f"Seconds after which `--wait` gives up, or {ROUTER_WAIT:g} if no router runs. "
        "The message stays queued.",
        validator=validators.Number(gt=0),
    ),
]


class Unsent(Exception):
    """Its text says why."""


def check_id(name: str, value: str | None) -> None:
    """An empty one is most likely a variable that is not set."""
    if value is not None and not (value.strip() and len(value) <= MAX_ID_LENGTH):
        raise UsageError(f"{name} must have from 1 to {MAX_ID_LENGTH} characters, and not only spaces")


def check_destination(outline: Outline, channel: str, chat: str, thread: str | None, key: str | None) -> None:
    outline.chosen_channels(channel)
    require_shared_store(outline)
    for name, value in (("CHAT", chat), ("--thread", thread), ("--key", key)):
        check_id(name, value)


def read_text(given: str | None) -> str:
    if given is None:
        if sys.stdin.isatty():
            print_error("Type the text, and then Ctrl-D.")
        stream = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig")
        try:
            given = stream.read(MAX_REPLY_CHARACTERS + 1)
        except UnicodeDecodeError as error:
            raise UsageError(f"standard input is not UTF-8 text: {error.reason}") from None
        finally:
            stream.detach()
    if len(given) > MAX_REPLY_CHARACTERS:
        raise UsageError(f"the text is longer than {MAX_REPLY_CHARACTERS:,} characters")
    return given


def queue(outline: Outline, request: Request, timeout: float | None) -> int:
    """Store the request, wait for up to `timeout` seconds if there is one, and return the exit status."""
    try:
        print(escaped(anyio.run(_queue, outline, request, timeout)))
    except Unsent as cause:
        print_error(escaped(cause))
        return 1
    return 0


async def _queue(outline: Outline, request: Request, timeout: float | None) -> str:
    async with open_store(outline, may_create=True) as store:
        message_id, is_new = await store.queue(request)
        repeat = "" if is_new else "This key has been used, so nothing more is queued. "
        if timeout is not None:
            await _wait(store, request.channel_id, message_id, timeout, outline)
            return repeat + await _describe_result(store, message_id)
        if not is_new:
            return f"{repeat}The first is {message_id}."
        return f"Queued as {message_id}{'' if await store.is_served() else ', for the next start'}."


async def _wait(store: Store, channel_id: str, message_id: str, timeout: float, outline: Outline) -> None:
    """Return once nothing of the message is left in a queue."""
    began = served_at = anyio.current_time()
    while True:
        # In this order, since a message becomes sends and never the reverse.
        is_undecided = await store.is_undecided(channel_id, message_id)
        replies = [reply for reply in await store.replies(channel_id) if reply.answers == message_id]
        if failed := next((reply for reply in replies if reply.has_failed), None):
            retry = shlex.join(["channel-router", "outbox", str(outline.path), "retry", failed.id])
            raise Unsent(f"{message_id} is not sent: {failed.error}. To try again, run: {retry}")
        if not (is_undecided or replies):
            return
        if await store.is_served():
            served_at = anyio.current_time()
        elif anyio.current_time() - served_at >= min(ROUTER_WAIT, timeout):
            raise Unsent(f"{message_id} is not sent yet: no router is running. It waits for the next start")
        if anyio.current_time() - began >= timeout:
            cause = await _cause_of_delay(store, channel_id, replies)
            raise Unsent(f"{message_id} is not sent after {timeout:g} s: {cause}. It stays queued")
        await anyio.sleep(POLL_INTERVAL)


async def _cause_of_delay(store: Store, channel_id: str, replies: Sequence[Reply]) -> str:
    if not (report := await store.report(channel_id)):
        return "no router is serving the channel"
    if report["state"] != "up":
        return f"the channel is not up ({report['last_error'] or report['state']})"
    if errors := [reply.error for reply in replies if reply.error]:
        return errors[0]
    return "its reply waits in the outbox" if replies else "it waits for its turn, or the agent is at work"


async def _describe_result(store: Store, message_id: str) -> str:
    if (message := await find_message(store, message_id)) is None:
        raise Unsent(f"{message_id} has left the queues, and the decision log no longer says how it ended")
    if message["outcome"] not in (Outcome.POSTED, Outcome.TRIGGERED):
        raise Unsent(f"{message_id} is not sent: {message['outcome']}: {message['reason']}")
    turn = message["turn"]
    endings = [(end, ("sent",)) for end in message["sends"]] + [(turn, ("replied", "silent"))] * bool(turn)
    for ending, good in endings:
        if ending["result"] not in good:
            what = "its turn" if ending is turn else "a piece"
            raise Unsent(
                f"{message_id} is not sent whole: {what} ended as {ending['result']}: {ending['reason']}"
            )
    if not message["sends"] and not turn:
        raise Unsent(f"{message_id} is not sent: it has been erased")
    # A reply that was streamed to its end leaves nothing to the outbox.
    if message["sends"] or turn["result"] == "replied":
        return f"{message_id} is sent."
    return f"The agent has answered {message_id} with silence."
