"""`check`: judge a configuration, and try its connections."""

import logging
from pathlib import Path

import anyio

from router_core.cli.display import Output, coloured, counted, plain
from router_core.cli.opening import build_router, read_config, redacted_errors
from router_core.cli.terminal import complain


def check(config: Path, /, *, connect: bool = False) -> int:
    """Find every mistake in a configuration, and warn of risks.

    Parameters
    ----------
    config
        The configuration file.
    connect
        Also start and stop each plugin, which tries its address and its credentials. Exits 1 if one fails.
    """
    setup, output = read_config(config), Output()
    with redacted_errors(setup.recipes()):
        router = build_router(setup, "warning")
        warnings = router.check()
        for warning in warnings:
            output.say(coloured("warning"), ": ", plain(warning))
        but = f", with {counted(len(warnings), 'warning')}" if warnings else ""
        output.say(plain(f"{config} is valid{but}. Channels: {', '.join(setup.channels)}."))
        if not connect:
            return 0
        with _Doubts() as doubts:
            errors = anyio.run(router.try_connections)
    for (kind, name), error in errors.items():
        doubt = doubts.by_logger.get(f"router_core.{kind}s.{name}")
        label = f"{kind} {name}" if kind != "store" else f"store {setup.store.type}"
        state = "failed" if error else "warning" if doubt else "ok"
        detail = f": {error or doubt}" if error or doubt else ""
        output.say(coloured(state), " " * (9 - len(state)), plain(label + detail))
    if failed := [name for (_, name), error in errors.items() if error]:
        complain(f"could not start: {', '.join(failed)}")
    return 1 if failed else 0


class _Doubts(logging.Handler):
    """A plugin may start with a warning that its server is away, which must not read as "ok"."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.by_logger: dict[str, str] = {}

    def __enter__(self) -> "_Doubts":
        logging.getLogger("router_core").addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("router_core").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self.by_logger.setdefault(record.name, record.getMessage())  # a host's logger has redacted it
