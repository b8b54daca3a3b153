"""`forget`: erasing what is stored about a sender or a chat."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import cache
from pathlib import Path

import anyio
import attrs

from channel_router.cli.display import counted, print_json
from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.opening import open_store, read_config
from channel_router.cli.outline import Outline
from channel_router.cli.queueing import POLL_INTERVAL, check_id
from channel_router.cli.similar_ids import warn_of_similar_id
from channel_router.cli.terminal import escaped, print_error
from channel_sdk import TemporaryError, UsageError
from router_core.admin import Forget, Report, Setup, Store

#: Seconds for which a router that runs may leave the channel unserved, as while it starts.
LEASE_WAIT = 20.0
#: Seconds after which the operator is told what takes so long.
EXPLAIN_AFTER = 5.0
#: The manual's words for the keys of a report, where they differ.
_NOUNS = {"record entry": "decision log entry"}


def forget(
    config: Path,
    channel: str,
    /,
    *,
    sender: str | None = None,
    chat: str | None = None,
    json: bool = False,
    env_file: EnvFile = None,
) -> int:
    """Erase a sender's or a chat's buffered messages, waiting work, history and decision log. Roles stay.

    It asks for no confirmation, cannot be undone, and returns once the erasing is done. It connects to no
    platform. A router that serves the channel does the work, and goes on if you interrupt the command.
    Other people's running turns in the sender's chats end first, which can take as long as an open question.
    With no router the command does the work, and so needs the whole configuration with its secrets.

    It exits 1 if a plugin has failed, or if another program is reading the SQLite file. All else is erased
    then, and you can run it again. If `forget_session` has failed, the decision log stays for that next try.

    Parameters
    ----------
    config
        The configuration file.
    channel
        The channel's name in it.
    sender
        The sender's id, as `channel-router why` shows it. What you `send` or `ask` has the sender `operator`.
    chat
        The chat's id. Its threads go with it.
    json
        Print an object: `erased` (a count for each kind of thing), `notes` and `failures`.
    """
    if (sender is None) == (chat is None):
        raise UsageError("`forget` takes either --sender or --chat")
    check_id("--sender", sender)
    check_id("--chat", chat)
    outline = Outline.load(config, read_environment(env_file))
    outline.chosen_channels(channel)
    setup = cache(lambda: read_config(config, env_file))
    with redirect_stdout(sys.stderr):  # plugins may run here, and print
        report = anyio.run(_forget, outline, setup, channel, sender, chat)
    if json:
        print_json(attrs.asdict(report))
    else:
        subject = f"the {'sender' if sender else 'chat'} {sender or chat!r} on {channel!r}"
        erased = ", ".join(counted(number, _NOUNS.get(what, what)) for what, number in report.erased.items())
        if erased or not report.failures:
            summary = f"Erased for {subject}: {erased}." if erased else f"Nothing is stored for {subject}."
            print(escaped(summary))
        for note in report.notes:
            print(escaped(f"  {note}"))
    for failure in report.failures:
        print_error(escaped(f"not erased: {failure}"))
    if report.failures:
        print_error("Run this command again once that is fixed.")
    return 1 if report.failures else 0


async def _forget(
    outline: Outline, setup: Callable[[], Setup], channel_id: str, sender_id: str | None, chat_id: str | None
) -> Report:
    async with open_store(outline) as store:
        if not await store.is_served():
            setup()  # an error, such as a missing secret, must leave no order behind
        await warn_of_similar_id(
            store, channel_id, "sender" if sender_id else "chat", sender_id or chat_id or ""
        )
        order = await store.order_forget(channel_id, sender_id, chat_id)
        report = await _wait(store, channel_id, order) or await store.forget(setup(), channel_id, order)
        with suppress(TemporaryError):  # for the order itself, which has named its subject
            await store.prune()
        return report


async def _wait(store: Store, channel_id: str, order: Forget) -> Report | None:
    """Return the router's report, or None if no router runs."""
    began = leased_at = anyio.current_time()
    has_explained = False
    while True:
        is_served = await store.is_served()
        if (report := await store.take_result(channel_id, order)) or not is_served:
            return report
        now = anyio.current_time()
        leased_at = now if await store.report(channel_id) else leased_at
        if now - leased_at > LEASE_WAIT:
            return Report(failures=["a router runs, but does not serve this channel. It erases once it does"])
        if now - began > EXPLAIN_AFTER and not has_explained:
            has_explained = True
            print_error("Waiting for the router. Running turns that have read these messages must end first.")
        await anyio.sleep(POLL_INTERVAL)
