"""`send`: a message from a script."""

import mimetypes
import sys
from pathlib import Path

from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.outline import Outline
from channel_router.cli.queueing import Timeout, check_place, queue, read_text
from channel_sdk import Attachment, UsageError
from router_core.admin import MAX_ATTACHMENT_BYTES, Request


def send(
    config: Path,
    channel: str,
    chat: str,
    text: str | None = None,
    /,
    *,
    thread: str | None = None,
    file: Path | None = None,
    key: str | None = None,
    wait: bool = False,
    timeout: Timeout = 300,
    env_file: EnvFile = None,
) -> int:
    """Post a message, through the output filter and the outbox. With no router, it waits for the next start.

    Parameters
    ----------
    config
        The configuration file.
    channel
        The channel's name in it.
    chat
        The chat's id, as `why` shows it.
    text
        Markdown. Without it, standard input is read.
    thread
        The id of a thread in that chat.
    file
        A file to send after the text.
    key
        A repeat with the same key, to the same chat within eight days, is not sent.
    wait
        Wait until the platform has taken it, and exit 1 with the cause if it has not.
    """
    outline = Outline.load(config, read_environment(env_file))
    check_place(outline, channel, chat, thread, key)
    attachment = _read_file(file) if file else None
    words = read_text("" if text is None and file and sys.stdin.isatty() else text)
    if not (words.strip() or attachment):
        raise UsageError("there is nothing to send: the text is empty")
    request = Request(channel, chat, thread, words, is_post=True, file=attachment, key=key)
    return queue(outline, request, timeout if wait else None)


def _read_file(path: Path) -> Attachment:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_ATTACHMENT_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > MAX_ATTACHMENT_BYTES:
        raise UsageError(f"{path} is larger than {MAX_ATTACHMENT_BYTES:,} bytes")
    media_type, compression = mimetypes.guess_type(path)
    return Attachment(path.name, (not compression and media_type) or "application/octet-stream", data)
