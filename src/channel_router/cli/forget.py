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
from channel_router.cli.terminal import complain, harmless
from channel_sdk import TemporaryError, UsageError
from router_core.admin import Forget, Report, Setup, Store

#: Seconds for which a router that runs may leave the channel unserved, as while it starts.
HOLDER_WAIT = 20.0
#: Seconds after which the operator is told what takes so long.
PATIENCE = 5.0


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
    """Erase a sender's or a chat's buffered talk, waiting work, history and record. A block stays.

    Parameters
    ----------
    config
        The configuration file.
    channel
        The channel's name in it.
    sender
        The sender's id, as `why` shows it.
    chat
        The chat's id. Its threads go with it.
    json
        Print an object.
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
        erased = ", ".join(counted(number, what) for what, number in report.erased.items())
        if erased or not report.failures:
            print(
                harmless(
                    f"Erased of {subject}: {erased}." if erased else f"The router has nothing of {subject}."
                )
            )
        for note in report.notes:
            print(harmless(f"  {note}"))
    for failure in report.failures:
        complain(harmless(f"not erased: {failure}"))
    if report.failures:
        complain("Run this command again once that is fixed.")
    return 1 if report.failures else 0


async def _forget(
    outline: Outline, setup: Callable[[], Setup], channel_id: str, sender_id: str | None, chat_id: str | None
) -> Report:
    async with open_store(outline) as store:
        if not await store.is_served():
            setup()  # a mistake, such as a missing secret, must leave no order behind
        order = await store.order_forget(channel_id, sender_id, chat_id)
        report = await _wait(store, channel_id, order) or await store.forget(setup(), channel_id, order)
        with suppress(TemporaryError):  # for the order itself, which has named its subject
            await store.prune()
        return report


async def _wait(store: Store, channel_id: str, order: Forget) -> Report | None:
    """Return the router's report, or None if no router runs."""
    began = held_at = anyio.current_time()
    has_explained = False
    while True:
        is_served = await store.is_served()
        if (report := await store.take_result(channel_id, order)) or not is_served:
            return report
        now = anyio.current_time()
        held_at = now if await store.report(channel_id) else held_at
        if now - held_at > HOLDER_WAIT:
            return Report(failures=["a router runs, but does not serve this channel. It erases once it does"])
        if now - began > PATIENCE and not has_explained:
            has_explained = True
            complain("Waiting for the router. A turn that has read these words must end first.")
        await anyio.sleep(POLL_INTERVAL)
