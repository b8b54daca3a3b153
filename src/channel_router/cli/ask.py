"""`ask`: a turn that a script starts."""

from pathlib import Path

from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.outline import Outline
from channel_router.cli.queueing import Timeout, check_place, queue, read_text
from channel_sdk import UsageError
from router_core.admin import Request


def ask(
    config: Path,
    channel: str,
    chat: str,
    text: str | None = None,
    /,
    *,
    thread: str | None = None,
    key: str | None = None,
    wait: bool = False,
    timeout: Timeout = 900,
    env_file: EnvFile = None,
) -> int:
    """Start a turn in a chat, whose reply goes there. With no router, it waits for the next start.

    Parameters
    ----------
    config
        The configuration file.
    channel
        The channel's name in it.
    chat
        The chat's id, as `why` shows it.
    text
        What the agent is asked. The chat does not see it. Without it, standard input is read.
    thread
        The id of a thread in that chat.
    key
        A repeat with the same key, to the same chat within eight days, starts no turn.
    wait
        Wait until the platform has taken the reply, and exit 1 with the cause if the turn or the send fails.
    """
    outline = Outline.load(config, read_environment(env_file))
    check_place(outline, channel, chat, thread, key)
    if not (words := read_text(text).strip()):
        raise UsageError("there is nothing to ask: the text is empty")
    request = Request(channel, chat, thread, words, is_post=False, key=key)
    return queue(outline, request, timeout if wait else None)
