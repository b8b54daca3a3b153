"""`check`: validate a configuration, and try its connections."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import anyio

from channel_router.cli.chat_rules import describe_chats
from channel_router.cli.display import Output, coloured, counted, plain
from channel_router.cli.env_file import EnvFile
from channel_router.cli.opening import build_router, read_config, redacted_errors
from channel_router.cli.terminal import print_error
from channel_sdk import ChannelRouterError
from router_core import ToolStatus
from router_core.admin import PluginConfig, Setup, Store, has_newest_format, plugins_of


def check(config: Path, /, *, connect: bool = False, env_file: EnvFile = None) -> int:
    """List every error in a configuration, warn of risks, and show the chats that have their own rules.

    It needs the same variables and secret files as `run`. It warns of a channel or a chat that is open to
    everyone, a stage with no layer, a layer that is unused or in shadow mode, a hook's wrong annotation,
    leftovers in a SQLite store that needs no migration, and whatever the plugins find.

    With `--connect`, each plugin gets one of these states, and the last two make it exit 1:

    - `ok`: it started.
    - `warning`: a channel connected and has advice, such as that its nick is taken.
    - `unready`: it started, as it would in `run`, but cannot work, as when its endpoint is unreachable.
    - `failed`: it did not start. After a store that fails, nothing else is tried.

    Parameters
    ----------
    config
        The configuration file.
    connect
        Also start and stop each plugin, which tries its address and credentials. Then list the agents' tools
        with their rules. It finds leftovers in any store.
    """
    setup, output = read_config(config, env_file), Output()
    plugins = plugins_of(setup)
    store = next(config for config in plugins if config.plugin.kind == "store")
    with redacted_errors(plugins):
        router = build_router(setup, "warning")
        warnings = router.check()
        if _may_read(store, connect):
            with suppress(ChannelRouterError):  # `--connect` reports a store that fails
                warnings += anyio.run(_leftovers, setup, store)
        for line in describe_chats(setup):
            output.say(plain(router.redactor.redact(line)))
        for warning in warnings:
            output.say(coloured("warning"), ": ", plain(warning))
        but = f", with {counted(len(warnings), 'warning')}" if warnings else ""
        output.say(plain(f"{config} is valid{but}. Channels: {', '.join(setup.channels)}."))
        if not connect:
            return 0
        with _StartupLog() as startup_log:
            errors = anyio.run(router.try_connections)
    broken = []
    for (kind, name), error in errors.items():
        label = f"{kind} {name}" if kind != "store" else f"store {store.plugin.name}"
        state, detail = ("failed", error) if error else startup_log.state_of(kind, name)
        output.say(coloured(state), " " * (9 - len(state)), plain(f"{label}: {detail}" if detail else label))
        if state in ("failed", "unready"):
            broken.append(label)
        if error and kind == "store":
            break  # nothing else was tried
    _show_tools(router.tools, output)
    if broken:
        print_error(f"not working: {', '.join(broken)}")
    return 1 if broken else 0


def _show_tools(tools: Sequence[ToolStatus], output: Output) -> None:
    for (agent, places), own in groupby(tools, lambda tool: (tool.agent, tool.places)):
        output.say(plain(f"Tools of agent {agent}, in {', '.join(places)}:"))
        for tool in own:
            output.say("  ", plain(f"{tool.name} ({tool.kind}): {tool.policy}"))


def _may_read(store: PluginConfig, connect: bool) -> bool:
    """Opening a store creates or migrates it, which only `--connect` may do."""
    if store.plugin.name == "sqlite" and not connect:
        return has_newest_format(store.settings.path)
    return connect


async def _leftovers(setup: Setup, config: PluginConfig) -> list[str]:
    layers = [layer for layer in plugins_of(setup) if layer.plugin.kind == "layer"]
    async with Store(config) as store:
        return [leftover.warning(setup.source) for leftover in await store.leftovers(layers, setup.channels)]


class _StartupLog(logging.Handler):
    """A plugin may start with a warning that its server is unreachable, which must not read as "ok"."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._most_severe: dict[str, logging.LogRecord] = {}

    def __enter__(self) -> "_StartupLog":
        logging.getLogger("router_core").addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("router_core").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > self._most_severe.setdefault(record.name, record).levelno:
            self._most_severe[record.name] = record

    def state_of(self, kind: str, name: str) -> tuple[str, str]:
        """Return the state of a plugin that started, and what it said, which its host has redacted."""
        if (record := self._most_severe.get(f"router_core.{kind}s.{name}")) is None:
            return "ok", ""
        # A channel that cannot connect raises, so its warnings are advice. The other kinds start regardless.
        is_advice = kind == "channel" and record.levelno < logging.ERROR
        return "warning" if is_advice else "unready", record.getMessage()
