"""How the verbs get at a router or its store. The command's use of the core's private names is all here."""

from collections.abc import Iterator
from contextlib import contextmanager

from channel_sdk import ChannelRouterError
from channel_sdk.hosting import Redactor, find_secrets
from router_core.cli.logs import LogFormat, LogLevel, log_to_stderr
from router_core.clock import Clock
from router_core.config.setup import Setup
from router_core.router import Router


def learn_secrets(redactor: Redactor, setup: Setup) -> Redactor:
    for recipe in setup.recipes():
        for secret in find_secrets(recipe.config):
            redactor.add(secret)
    return redactor


@contextmanager
def redacted_errors(setup: Setup) -> Iterator[None]:
    """A plugin's error may quote its settings."""
    try:
        yield
    except ChannelRouterError as error:
        raise ChannelRouterError(learn_secrets(Redactor(), setup).redact(str(error))) from None


def build_router(
    setup: Setup, level: LogLevel, log_format: LogFormat = "text", clock: Clock | None = None
) -> Router:
    """Make a router that logs to standard error."""
    log_to_stderr(learn_secrets(Redactor(), setup), level, log_format)  # plugins may log as they are created
    router = Router._from_setup(setup, clock)
    log_to_stderr(router._services.redactor, level, log_format)  # this one also learns refreshed tokens
    return router
