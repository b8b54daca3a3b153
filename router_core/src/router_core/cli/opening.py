"""How the verbs get at a router or its store."""

from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from channel_sdk import ChannelRouterError, UsageError
from channel_sdk.hosting import KINDS, Kind, Mistake, Redactor, find_secrets, nearest_name
from router_core.cli.env_file import read_environment
from router_core.cli.extras import missing_extras
from router_core.cli.logs import LogFormat, LogLevel, log_to_stderr
from router_core.cli.terminal import complain
from router_core.clock import Clock
from router_core.config.loading import Outline, PartlyRead, Source, load_setup, memory_store
from router_core.config.setup import ConfigError, Setup
from router_core.plugins.instances import Recipe
from router_core.router import Router
from router_core.running.node import start_instance
from router_core.services import Services


def learn_secrets(redactor: Redactor, recipes: Iterable[Recipe]) -> Redactor:
    for recipe in recipes:
        for secret in find_secrets(recipe.config):
            redactor.add(secret)
    return redactor


@contextmanager
def redacted_errors(recipes: Iterable[Recipe]) -> Iterator[None]:
    """A plugin's error may quote its settings."""
    try:
        yield
    except ChannelRouterError as error:
        raise ChannelRouterError(learn_secrets(Redactor(), recipes).redact(str(error))) from None


def build_router(
    setup: Setup, level: LogLevel, log_format: LogFormat = "text", clock: Clock | None = None
) -> Router:
    """Make a router that logs to standard error."""
    # Plugins may log as they are created.
    log_to_stderr(learn_secrets(Redactor(), setup.recipes()), level, log_format)
    try:
        router = Router.from_config(setup, clock=clock)
    except ConfigError as error:
        mistakes = error.mistakes
        try:
            Router.from_config(setup.without(mistakes)).check()
        except ConfigError as further:
            mistakes += further.mistakes
        raise ConfigError(mistakes, setup.source) from None
    log_to_stderr(router.redactor, level, log_format)  # this one also learns refreshed tokens
    return router


def read_config(source: Source, env_file: Path | None = None, needs: Collection[Kind] = KINDS) -> Setup:
    """Like `load_setup`, but a file with mistakes is also searched for those that only plugins can see."""
    is_whole = set(needs) == set(KINDS)
    mistakes: tuple[Mistake, ...] = ()
    try:
        rest = load_setup(source, needs, read_environment(env_file))
    except PartlyRead as error:
        mistakes, rest = error.mistakes, error.rest
    if is_whole:
        mistakes += tuple(missing_extras(rest))
    if not mistakes:
        return rest
    with redacted_errors(rest.recipes()):
        try:
            if is_whole:  # otherwise some plugins lack their settings
                build_router(rest, "error").check()
        except ConfigError as error:
            mistakes += error.mistakes
        raise ConfigError(mistakes, rest.source)


def chosen_channels(outline: Outline, channel_id: str | None) -> tuple[str, ...]:
    """Return the one that the user named, or else all."""
    if channel_id is not None and channel_id not in outline.channel_ids:
        hint = nearest_name(channel_id, outline.channel_ids)
        raise UsageError(f"{outline.path} has no channel named {channel_id!r}{hint}")
    return outline.channel_ids if channel_id is None else (channel_id,)


def require_shared_store(outline: Outline) -> None:
    if outline.store.type == "memory":
        raise UsageError(
            f'{outline.path}: store.use: this verb cannot reach a router\'s "memory" store; use "sqlite"'
        )


@asynccontextmanager
async def open_store(outline: Outline, *, may_create: bool = False) -> AsyncIterator[Services]:
    """Open the store beside whichever router serves it."""
    require_shared_store(outline)
    store = outline.store
    if store.type == "sqlite" and not may_create and _is_missing(store.config.path):
        # Nothing has happened yet. A file made here could belong to another user than the router's.
        complain(f"there is no store at {store.config.path}, so nothing is recorded")
        store = memory_store()
    with redacted_errors([store]):
        services = Services.around(store, Clock())
        log_to_stderr(learn_secrets(services.redactor, [store]), "warning")
        try:
            await start_instance(services.store, services)
            yield services
        finally:
            await services.store.stop()


def _is_missing(path: Path) -> bool:
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)  # the store explains any other failure
    return False
