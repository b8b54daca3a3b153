"""Finding the listeners that a configuration needs and the install lacks, before anything connects."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module

from channel_sdk.hosting import Mistake, PluginError
from router_core.clock import Clock
from router_core.concurrency import HookFailed
from router_core.config.hints import add_extra
from router_core.config.loading import memory_store
from router_core.config.setup import Setup
from router_core.plugins.host import RouterHost
from router_core.services import Services


def missing_extras(setup: Setup) -> Iterator[Mistake]:
    if setup.monitoring and not _can_serve("router_core.monitoring"):
        yield Mistake("monitoring", f"its libraries are not installed{add_extra('metrics')}")
    if (names := _webhook_channels(setup)) and not _can_serve("router_core.webhooks"):
        text = f"it takes webhooks, whose libraries are not installed{add_extra('webhooks')}"
        yield from (Mistake(f"channels.{name}", text) for name in names)


def _can_serve(app_module: str) -> bool:
    try:
        import_module("router_core.listeners.server")
        import_module(app_module)
    except ModuleNotFoundError:
        return False
    return True


def _webhook_channels(setup: Setup) -> list[str]:
    """Only an instance can tell, since a plugin may choose its transport by a setting."""
    services, names = Services.around(memory_store(), Clock()), []
    # The router creates each channel again, and then reports whatever it logs or raises.
    logging.disable()
    try:
        for name, recipe in setup.channels.items():
            with suppress(PluginError, HookFailed):
                host = RouterHost(recipe, services, {}, may_act=False)
                if "handle_webhook" in recipe.create(host, services.log).hooks:
                    names.append(name)
    finally:
        logging.disable(logging.NOTSET)
    return names
