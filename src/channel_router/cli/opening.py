"""Reading a configuration, and opening its router or store. Secrets are redacted from errors and logs."""

from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from channel_router.cli.env_file import read_environment
from channel_router.cli.extras import missing_listeners, name_extra
from channel_router.cli.logs import LogFormat, LogLevel, log_to_stderr
from channel_router.cli.outline import Outline
from channel_router.cli.terminal import print_error
from channel_router.cli.valid_part import without
from channel_sdk import ChannelRouterError, UsageError
from channel_sdk.hosting import KINDS, Kind, Mistake, Redactor, find_secrets
from router_core import Clock, ConfigError, Router
from router_core.admin import PartlyRead, PluginConfig, Setup, Source, Store, load_setup, plugins_of


def _redactor_for(plugins: Iterable[PluginConfig]) -> Redactor:
    redactor = Redactor()
    for plugin in plugins:
        for secret in find_secrets(plugin.settings):
            redactor.add(secret)
    return redactor


@contextmanager
def redacted_errors(plugins: Iterable[PluginConfig]) -> Iterator[None]:
    """A plugin's error may quote its settings."""
    try:
        yield
    except ChannelRouterError as error:
        raise ChannelRouterError(_redactor_for(plugins).redact(str(error))) from None


def build_router(
    setup: Setup, level: LogLevel, log_format: LogFormat = "text", clock: Clock | None = None
) -> Router:
    """Make a router that logs to standard error."""
    log_to_stderr(_redactor_for(plugins_of(setup)), level, log_format)  # plugins may log as they are created
    try:
        router = Router.from_config(setup, clock=clock)
    except ConfigError as error:
        mistakes = error.mistakes
        try:
            Router.from_config(without(setup, mistakes)).check()
        except ConfigError as further:
            mistakes += further.mistakes
        raise ConfigError(mistakes, setup.source) from None
    log_to_stderr(router.redactor, level, log_format)  # this one also learns refreshed tokens
    return router


def read_config(source: Source, env_file: Path | None = None, needs: Collection[Kind] = KINDS) -> Setup:
    """Like `load_setup`, but a file with errors is also searched for those that only plugins can see."""
    is_whole = set(needs) == set(KINDS)
    mistakes: tuple[Mistake, ...] = ()
    try:
        rest = load_setup(source, needs, read_environment(env_file))
    except PartlyRead as error:
        mistakes, rest = tuple(map(name_extra, error.mistakes)), without(error.rest, error.mistakes)
    if is_whole:
        mistakes += tuple(missing_listeners(rest))
    if not mistakes:
        return rest
    with redacted_errors(plugins_of(rest)):
        try:
            if is_whole:  # otherwise some plugins lack their settings
                build_router(rest, "error").check()
        except ConfigError as error:
            mistakes += error.mistakes
        raise ConfigError(mistakes, rest.source)


def require_shared_store(outline: Outline) -> None:
    if outline.store.plugin.name == "memory":
        raise UsageError(
            f'{outline.path}: store.use: subcommands cannot reach a router\'s "memory" store; use "sqlite"'
        )


@asynccontextmanager
async def open_store(outline: Outline, *, may_create: bool = False) -> AsyncIterator[Store]:
    """Open the store beside whichever router serves it."""
    require_shared_store(outline)
    # Nothing has happened yet. A file made here could belong to another user than the router's.
    if is_empty := not may_create and is_missing(outline.store):
        print_error(f"there is no store at {outline.store.settings.path}, so nothing is recorded")
    with redacted_errors([outline.store]):
        store = Store(None if is_empty else outline.store)
        log_to_stderr(store.redactor, "warning")
        async with store:
            yield store


def is_missing(store: PluginConfig) -> bool:
    """Whether the store is a file that opening it would create."""
    try:
        if store.plugin.name == "sqlite":
            store.settings.path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)  # the store explains any other failure
    return False
