"""The command, `channel-router`. Each verb is a module, which is imported only when it is used."""

import os
import signal
import sys
from collections.abc import Sequence

from channel_sdk import ChannelRouterError
from router_core.cli.terminal import complain

VERBS = {
    "run": "Serve until SIGINT or SIGTERM.",
    "new": "Write a plugin package into ./NAME.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 0 for success, 1 when something is down, and 2 for a mistake that the user can mend."""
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
    from cyclopts import App, CycloptsError

    app = App(name="channel-router", result_action="return_value")
    for verb, summary in VERBS.items():
        app.command(f"router_core.cli.{verb}:{verb}", name=verb, help=summary)
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        raise ChannelRouterError(str(error)) from None
