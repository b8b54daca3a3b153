"""`send`: a message from a script."""

import mimetypes
import sys
from pathlib import Path

from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.outline import Outline
from channel_router.cli.queueing import Timeout, check_destination, queue, read_text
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

    It exits 0 once the message is stored, and 2 if nothing is stored. The decision log has it with the
    sender `operator` and the outcome `posted`, or else `rejected` or `layer_failed`. A text with more pieces
    than the channel takes goes as a file, or else is cut, and counts as sent.

    Parameters
    ----------
    config
        The configuration file.
    channel
        The channel's name in it.
    chat
        The chat's id, as `channel-router why` shows it.
    text
        Markdown, so put a command's output into a code fence. Without it, standard input is read, as UTF-8.
        Put `--` before a text that begins with a hyphen.
    thread
        The id of a thread in that chat.
    file
        A file to send after the text, which may then be empty. If a filter refuses either, nothing is sent.
    key
        A repeat with this key, to the same chat and thread within eight days, does nothing and exits 0,
        whatever its text. With `--wait` it reports on the first.
    wait
        Wait until the platform has taken all of it. Exit 1 with the cause if a filter stops it, the send
        fails or the time runs out.
    """
    outline = Outline.load(config, read_environment(env_file))
    check_destination(outline, channel, chat, thread, key)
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
