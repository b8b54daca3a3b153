"""`run`: serve a configuration, and obey signals."""

import gc
import logging
import os
import signal
import threading
from collections.abc import AsyncIterator
from pathlib import Path

import anyio

from channel_router.cli.env_file import EnvFile, read_environment
from channel_router.cli.extras import naming_extras
from channel_router.cli.logs import LogFormat, LogLevel, log_to_stderr
from channel_router.cli.opening import build_router, read_config, redacted_errors
from channel_router.listeners import serve_listeners
from channel_sdk import ChannelRouterError
from channel_sdk.hosting import Redactor
from router_core import Router
from router_core.admin import Setup, load_setup, plugins_of

#: Seconds between checks of whether any channel is left.
WATCH_INTERVAL = 0.5
#: Seconds that the process has to end by itself, once the router has stopped.
EXIT_WAIT = 3.0
_STOPS = (signal.SIGINT, signal.SIGTERM)

log = logging.getLogger("router_core")


def run(
    config: Path, /, *, log_format: LogFormat = "text", log_level: LogLevel = "info", env_file: EnvFile = None
) -> int:
    """Serve until SIGINT or SIGTERM. SIGHUP reloads the configuration.

    The log goes to standard error, with secrets redacted. The end of a console channel's input does not stop
    the router.

    Parameters
    ----------
    config
        The configuration file.
    log_format
        `json` writes one object on each line, also for an error that stops start-up: `time`, `level`,
        `logger`, `message`, and `id` if the line is about a message.
    log_level
        `debug` adds background messages and refused senders, without their text.
    """
    for stop in _STOPS:
        signal.signal(stop, lambda *_: os._exit(0))  # nothing has started, so there is nothing to drain
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    collect_garbage_seldom()  # and again once the plugins are loaded
    try:
        setup = read_config(config, env_file)
        with redacted_errors(plugins_of(setup)):
            router = build_router(setup, log_level, log_format)
            return anyio.run(_Service(router, setup, config, env_file).main)
    except ChannelRouterError as error:
        if log_format == "text":
            raise
        # A collector of JSON lines would drop the one line that says why the service ended.
        log_to_stderr(Redactor(), log_level, log_format)
        log.error("%s", error)  # it is redacted already
        return 2


def collect_garbage_seldom() -> None:
    """Routing makes few cycles, yet under load Python's defaults spend a fifth of the time seeking them."""
    gc.freeze()
    gc.set_threshold(10_000, 2, 200)  # a large middle generation would stop the event loop for long


def _exit_soon(status: int) -> None:
    """Python would wait for ever for a thread in which a hook hangs."""

    def leave() -> None:
        if any(
            not thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread()
        ):
            log.warning("a plugin's thread has not ended, and is left behind")
            os._exit(status)

    timer = threading.Timer(EXIT_WAIT, leave)
    timer.daemon = True
    timer.start()


class _Service:
    def __init__(self, router: Router, setup: Setup, config: Path, env_file: Path | None) -> None:
        self._router, self._setup, self._config, self._env_file = router, setup, config, env_file
        self._is_serving = False
        self._stop, self._reload = anyio.Event(), anyio.Event()

    async def main(self) -> int:
        status, failure = 0, None
        with anyio.open_signal_receiver(*_STOPS, signal.SIGHUP) as signals:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._listen, signals, tasks.cancel_scope)
                try:
                    status = await self._serve()
                except ChannelRouterError as error:  # raised below, where no exception group wraps it
                    failure = error
                tasks.cancel_scope.cancel()
        _exit_soon(2 if failure else status)
        if failure:
            raise failure
        log.info("stopped")
        return status

    async def _serve(self) -> int:
        async with serve_listeners(self._router, self._setup):
            self._is_serving = True
            collect_garbage_seldom()
            log.info("running: %s", ", ".join(self._setup.channels))
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._reload_when_asked)
                status = await self._wait_for_the_end()
                tasks.cancel_scope.cancel()
        return status

    async def _wait_for_the_end(self) -> int:
        while not self._stop.is_set():
            if self._router.has_failed:
                log.error("every channel has failed permanently, so there is nothing left to serve")
                return 1
            with anyio.move_on_after(WATCH_INTERVAL):
                await self._stop.wait()
        return 0

    async def _listen(self, signals: AsyncIterator[signal.Signals], everything: anyio.CancelScope) -> None:
        async for received in signals:
            if received == signal.SIGHUP:
                self._reload.set()
            elif self._stop.is_set():  # it came before the first one was handled
                signal.raise_signal(received)
            else:
                self._stop.set()
                for stop in _STOPS:
                    signal.signal(stop, signal.SIG_DFL)  # works even if a plugin blocks the event loop
                log.info("stopping on %s; a second signal stops at once", received.name)
                if not self._is_serving:
                    everything.cancel()

    def _read_again(self) -> Setup:
        environment = read_environment(self._env_file)
        with naming_extras(str(self._config)):
            return load_setup(self._config, environment=environment)

    async def _reload_when_asked(self) -> None:
        while True:
            await self._reload.wait()
            self._reload = anyio.Event()
            try:
                await self._router.reload(await anyio.to_thread.run_sync(self._read_again))
            except Exception as error:
                is_foreign = not isinstance(error, ChannelRouterError)
                log.error("the old configuration stays in force:\n%s", error, exc_info=is_foreign)
            else:
                log.info("reloaded %s", self._config)
