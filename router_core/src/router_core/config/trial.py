"""Trying a set-up's addresses and credentials, without serving it."""

from contextlib import AsyncExitStack

import anyio

from channel_sdk.hosting import Kind
from router_core.plugins.host import RouterHost
from router_core.plugins.instances import Instance, Recipe, describe
from router_core.plugins.registry import Registry
from router_core.running.channel import Channel
from router_core.running.connection import START_TIMEOUT
from router_core.services import Services


async def try_connections(registry: Registry, services: Services) -> dict[tuple[Kind, str], str | None]:
    """The real store is used, since a plugin may renew a stored token as it starts."""
    store, recipes = services.store, registry.setup.channels.values()
    everything = [store.recipe, *(instance.recipe for instance in registry.instances), *recipes]
    errors: dict[tuple[Kind, str], str | None] = {
        (recipe.kind, recipe.id): "not tried, since the store failed" for recipe in everything
    }
    channels: dict[str, Channel] = {}

    def note(recipe: Recipe, error: Exception | None) -> None:
        errors[recipe.kind, recipe.id] = services.redactor.redact(describe(error)) if error else None

    async def start(instance: Instance, started: AsyncExitStack, timeout: float | None = None) -> None:
        started.push_async_callback(instance.stop)
        try:
            await instance.start(timeout)
            note(instance.recipe, None)
        except Exception as error:
            note(instance.recipe, error)

    async def try_channel(recipe: Recipe) -> None:
        host = RouterHost(recipe, services, channels)
        channels[recipe.id] = Channel(recipe, registry.policies[recipe.id], host, services)
        async with AsyncExitStack() as started:
            try:
                await start(recipe.create(host, services.log), started, START_TIMEOUT)
            except Exception as error:
                note(recipe, error)

    async with AsyncExitStack() as started:
        await start(store, started)
        if errors["store", store.recipe.id] is None:
            for instance in registry.instances:
                await start(instance, started)
            async with anyio.create_task_group() as tasks:
                for recipe in recipes:
                    tasks.start_soon(try_channel, recipe)
    return errors
