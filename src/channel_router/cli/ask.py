"""`ask`: a turn that a script starts."""

from pathlib import Path

from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.outline import Outline
from channel_router.cli.queueing import Timeout, check_destination, queue, read_text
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

    It exits 0 once the request is stored, and 2 if nothing is stored. The turn runs in the chat's own
    session, behind any that wait there, and the daily caps apply to it.

    Its sender is `operator`, with the role `user` and `is_from_operator` set, which a person with that id
    does not get. The prompt is a group's XML even in a DM, since the router cannot tell which the chat is,
    and the output filter too sees a group. The turn takes the buffer, unless the guardian objects to it.
    Only an admin can answer its questions or stop it.

    Parameters
    ----------
    config
        The configuration file.
    channel
        The channel's name in it.
    chat
        The chat's id, as `channel-router why` shows it.
    text
        What the agent is asked. It is not screened, and the chat does not see it. Without it, standard input
        is read, as UTF-8. Put `--` before a text that begins with a hyphen.
    thread
        The id of a thread in that chat.
    key
        A repeat with this key, to the same chat and thread within eight days, does nothing and exits 0,
        whatever its text. With `--wait` it reports on the first.
    wait
        Wait until the platform has taken the reply, or the agent has chosen silence. Exit 1 with the cause if
        the turn or the send fails, or the time runs out.
    """
    outline = Outline.load(config, read_environment(env_file))
    check_destination(outline, channel, chat, thread, key)
    if not (words := read_text(text).strip()):
        raise UsageError("there is nothing to ask: the text is empty")
    request = Request(channel, chat, thread, words, is_post=False, key=key)
    return queue(outline, request, timeout if wait else None)
