"""Finding the extras that a configuration needs and the install lacks, before anything connects."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, metadata

from channel_sdk.hosting import Mistake, installed_plugins
from router_core import ConfigError
from router_core.admin import Setup, webhook_channels

_NOT_INSTALLED = re.compile(r"no \w+ named '([\w-]+)' is installed")
_NOT_FILLED_IN = re.compile(r"the environment variable FILL_IN_\w+ is not set")


def missing_listeners(setup: Setup) -> Iterator[Mistake]:
    if setup.monitoring and not _can_serve("router_core.monitoring"):
        yield Mistake("monitoring", f"its libraries are not installed{_add_extra('metrics')}")
    # The router creates each channel again, and then reports whatever it logs or raises.
    logging.disable()
    try:
        names = webhook_channels(setup)
    finally:
        logging.disable(logging.NOTSET)
    if names and not _can_serve("router_core.webhooks"):
        text = f"it takes webhooks, whose libraries are not installed{_add_extra('webhooks')}"
        yield from (Mistake(f"channels.{name}", text) for name in names)


def name_extra(mistake: Mistake) -> Mistake:
    """If the error is a missing plugin that one of our extras brings, or a placeholder of `init`, say so."""
    if (missing := _NOT_INSTALLED.match(mistake.text)) and _is_in_an_extra(missing[1]):
        return Mistake(mistake.key, f"{missing[0]}{_add_extra(missing[1])}")
    if _NOT_FILLED_IN.match(mistake.text):
        return Mistake(mistake.key, "it is not filled in: replace the ${FILL_IN_…} that `init` wrote")
    return mistake


@contextmanager
def naming_extras(source: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(map(name_extra, error.mistakes), source) from None


def _is_in_an_extra(plugin: str) -> bool:
    try:
        requirements = metadata.requires("channel-router") or []
    except metadata.PackageNotFoundError:
        return False
    is_offered = any(re.match(f"channel-router-{plugin} ?[;@]", line) for line in requirements)
    return is_offered and all(
        entry.name != plugin for found in installed_plugins().values() for entry in found
    )


def _add_extra(extra: str) -> str:
    # No command by the distribution's name: an index may have a stranger's package under it.
    return f"; add the extra {extra!r} to your install, as docs/install.md says"


def _can_serve(app_module: str) -> bool:
    try:
        import_module("channel_router.listeners.server")
        import_module(app_module)
    except ModuleNotFoundError:
        return False
    return True
