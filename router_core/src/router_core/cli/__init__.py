"""The command, `channel-router`. Each verb is a module, which is imported only when it is used."""

import io
import os
import signal
import sys
from collections.abc import Sequence

from channel_sdk import ChannelRouterError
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
        # The reader has seen enough, as `head` does. Python's last flush must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status


def _dispatch(arguments: list[str]) -> int:
    from cyclopts import App, CycloptsError, Parameter

    app = App(
        name="channel-router",
        help="Put an AI agent into chat platforms, safely.",
        help_epilogue=_PLUGIN_VERBS,
        version=_version,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for place, (verb, summary) in enumerate(VERBS.items()):
        target = f"router_core.cli.{verb}:{verb}"
        app.command(target, name=verb, help=summary, sort_key=place, help_epilogue="")
    if arguments and arguments[0] not in VERBS and not arguments[0].startswith("-"):
        from router_core.cli.plugin_verbs import plugin_verb

        app.command(plugin_verb(arguments[0], arguments[1:], VERBS), name=arguments[0], help_epilogue="")
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        raise ChannelRouterError(str(error)) from None


def _version() -> str:
    from importlib.metadata import version

    return version("router-core")
