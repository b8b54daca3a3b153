"""Trying a set-up's addresses and credentials, without serving it."""

from collections.abc import Callable
from contextlib import AsyncExitStack

import anyio

from channel_sdk.hosting import Kind
from router_core.engine.connection import START_TIMEOUT
from router_core.plugins.errors import Log, describe
from router_core.plugins.instances import Instance
from router_core.plugins.registry import Registry
from router_core.plugins.specs import PluginSpec


async def try_connections(
    registry: Registry, store: Instance, make: Callable[[PluginSpec], Instance], log: Log
) -> dict[tuple[Kind, str], str | None]:
    """The real store is used, since a plugin may renew a stored token as it starts."""
    channels = registry.setup.channels.values()
    errors: dict[tuple[Kind, str], str | None] = {
        (spec.kind, spec.id): "not tried, since the store failed"
        for spec in (store.spec, *(instance.spec for instance in registry.instances), *channels)
    }

    async def start(spec: PluginSpec, instance: Instance | None, started: AsyncExitStack) -> None:
        try:
            instance = instance or make(spec)
            started.push_async_callback(instance.stop)
            await instance.start(START_TIMEOUT if spec.kind == "channel" else None)
            errors[spec.kind, spec.id] = None
        except Exception as error:
            errors[spec.kind, spec.id] = log.redactor.redact(describe(error))

    async def try_channel(spec: PluginSpec) -> None:
        async with AsyncExitStack() as started:
            await start(spec, None, started)

    async with AsyncExitStack() as started:
        await start(store.spec, store, started)
        if errors["store", store.spec.id] is None:
            for instance in registry.instances:
                await start(instance.spec, instance, started)
            async with anyio.create_task_group() as tasks:
                for spec in channels:
                    tasks.start_soon(try_channel, spec)
    return errors
