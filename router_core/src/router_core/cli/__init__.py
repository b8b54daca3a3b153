"""The command, `channel-router`. Each verb is a module, which is imported only when it is used."""

import errno
import io
import os
import signal
import sys
from collections.abc import Sequence

from channel_sdk import ChannelRouterError, UsageError
from router_core import __version__
from router_core.cli.terminal import complain

VERBS = {
    "demo": "Open a chat room that shows each decision. Needs no set-up.",
    "init": "Write a commented configuration, with a closed allow-list.",
    "check": "Find every mistake in a configuration, and warn of risks.",
    "run": "Serve until SIGINT or SIGTERM.",
    "replay": "Try a policy on recorded messages.",
    "status": "Show how each channel is doing.",
    "why": "Show what became of recent messages, and which layer decided.",
    "outbox": "List, retry or drop the replies that are not sent.",
    "plugins": "List what is installed.",
    "new": "Write a plugin package into ./NAME.",
}
_PLUGIN_VERBS = """Plugins add more verbs, such as `users`, for roles and pairing.
`channel-router plugins` lists them, and `channel-router VERB --help` explains any."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 0 for success, 1 when something is down, and 2 for a mistake that the user can mend."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a narrow encoding must not end a listing
    try:
        status = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except ChannelRouterError as error:
        complain(str(error))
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
        complain(f"the output cannot be written: {error.strerror}")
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
        help_epilogue=_PLUGIN_VERBS,
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for place, (verb, summary) in enumerate(VERBS.items()):
        target = f"router_core.cli.{verb}:{verb}"
        app.command(target, name=verb, help=summary, sort_key=place, help_epilogue="")
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:2], "--help"]
    verb = arguments[0] if arguments and not arguments[0].startswith("-") else ""
    if verb and verb not in VERBS:
        from router_core.cli.plugin_verbs import plugin_verb

        app.command(plugin_verb(verb, arguments[1:], VERBS), name=verb, help_epilogue="")
    if verb and (verb == "outbox" or verb not in VERBS):
        _require_config_first(verb, arguments[1:])
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        cause = str(error)
        if isinstance(error, UnusedCliTokensError):
            cause = f"Too many arguments: {' '.join(error.unused_tokens or ())}."
        command = f"channel-router {verb}".strip()
        raise UsageError(f"{cause} See `{command} --help`.") from None


def _require_config_first(verb: str, words: list[str]) -> None:
    """Most commands take the action right after the verb, so people write it there."""
    if words and words[0].isalpha() and not {"--help", "-h"} & set(words) and not os.path.lexists(words[0]):
        raise UsageError(
            f"there is no file {words[0]!r}. The configuration comes before the action, "
            f"as in `channel-router {verb} router.toml {words[0]}`"
        )
