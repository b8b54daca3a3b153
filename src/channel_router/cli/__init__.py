"""The command, `channel-router`. Each subcommand is a module that is imported only when it is used."""

import errno
import io
import os
import signal
import sys
from collections.abc import Sequence

from channel_router import __version__
from channel_router.cli.terminal import print_error
from channel_sdk import ChannelRouterError, UsageError

SUBCOMMANDS = {
    "demo": "Open a chat room that shows each decision. Needs no set-up.",
    "init": "Write a commented configuration, which admits no strangers.",
    "check": "List every error in a configuration, and warn of risks.",
    "run": "Serve until SIGINT or SIGTERM.",
    "replay": "Try a policy on recorded messages.",
    "status": "Show each channel's state and queues.",
    "why": "Show the outcome of recent messages, and which layer decided.",
    "outbox": "List, retry or drop the replies that are not sent.",
    "send": "Post a message to a chat, as from a script.",
    "ask": "Have the agent answer in a chat, as on a schedule.",
    "forget": "Erase what is stored about a sender or a chat.",
    "leftovers": "List or drop what is stored for channels that are not configured.",
    "plugins": "List the installed plugins.",
    "new": "Write a plugin package into ./NAME.",
}
_EPILOGUE = """Plugins add more subcommands, such as `users`, for roles and pairing.
`channel-router plugins` lists them, and `channel-router NAME --help` explains any."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 0 for success, 1 when something is down, and 2 for an error that the user can fix."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a narrow encoding must not end a listing
    try:
        status = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except ChannelRouterError as error:
        print_error(str(error))
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()  # the reader has seen enough, as `head` does
        return 0
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        _discard_output()
        print_error(f"the output cannot be written: {error.strerror}")
        return 2
    return status


def _discard_output() -> None:
    """Python's last flush must not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(arguments: list[str]) -> int:
    from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

    app = App(
        name="channel-router",
        help="Put an AI agent into chat platforms, safely.",
        help_epilogue=_EPILOGUE,
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:2], "--help"]
    subcommand = arguments[0] if arguments and not arguments[0].startswith("-") else ""
    for position, (name, summary) in enumerate(SUBCOMMANDS.items()):
        # The list shows summaries, so that it imports nothing. A subcommand's own help is its docstring.
        text = None if name == subcommand else summary
        app.command(
            f"channel_router.cli.{name}:{name}", name=name, help=text, sort_key=position, help_epilogue=""
        )
    if subcommand and subcommand not in SUBCOMMANDS:
        from channel_router.cli.plugin_subcommands import plugin_subcommand

        app.command(
            plugin_subcommand(subcommand, arguments[1:], SUBCOMMANDS), name=subcommand, help_epilogue=""
        )
    if subcommand and (subcommand in ("outbox", "leftovers") or subcommand not in SUBCOMMANDS):
        _require_config_first(subcommand, arguments[1:])
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        cause = str(error)
        if isinstance(error, UnusedCliTokensError):
            cause = f"Too many arguments: {' '.join(error.unused_tokens or ())}."
        command = f"channel-router {subcommand}".strip()
        raise UsageError(f"{cause} See `{command} --help`.") from None


def _require_config_first(subcommand: str, words: list[str]) -> None:
    """Most commands take the action right after the subcommand, so people write it there."""
    if words and words[0].isalpha() and not {"--help", "-h"} & set(words) and not os.path.lexists(words[0]):
        raise UsageError(
            f"there is no file {words[0]!r}. The configuration comes before the action, "
            f"as in `channel-router {subcommand} router.toml {words[0]}`"
        )
