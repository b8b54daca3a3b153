"""The connection check: trying a set-up's addresses and credentials, without serving it."""

from collections.abc import Callable
from contextlib import AsyncExitStack

import anyio

from channel_sdk.hosting import Kind
from router_core.engine.connection import START_TIMEOUT
from router_core.model.status import ToolStatus
from router_core.plugins.errors import Log, describe
from router_core.plugins.instances import Instance
from router_core.plugins.registry import Agent, Layer, Registry
from router_core.plugins.setup import chat_key
from router_core.plugins.specs import PluginSpec


async def try_connections(
    registry: Registry, store: Instance, make: Callable[[PluginSpec], Instance], log: Log
) -> tuple[dict[tuple[Kind, str], str | None], list[ToolStatus]]:
    """Return each plugin's error, and the agents' tools.

    The real store is used, since a plugin may renew a stored token as it starts.
    """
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

    tools: list[ToolStatus] = []
    async with AsyncExitStack() as started:
        await start(store.spec, store, started)
        if errors["store", store.spec.id] is None:
            for instance in registry.instances:
                await start(instance.spec, instance, started)
            for name, agent in registry.agents.items():
                try:
                    if errors["agent", name] is None and "list_tools" in agent.instance.hooks:
                        tools += await _list_tools(registry, agent, log)
                except Exception as error:
                    errors["agent", name] = log.redactor.redact(f"its tools are unknown: {describe(error)}")
            async with anyio.create_task_group() as tasks:
                for spec in channels:
                    tasks.start_soon(try_channel, spec)
    return errors, tools


async def _list_tools(registry: Registry, agent: Agent, log: Log) -> list[ToolStatus]:
    places: dict[tuple[Layer, ...], list[str]] = {}
    for channel_id, pipeline in registry.pipelines.items():
        own = {chat_key(channel_id, chat_id): chat for chat_id, chat in pipeline.chats.items()}
        for place, each in {channel_id: pipeline, **own}.items():
            if each.agent and each.agent.instance is agent.instance:
                layers = tuple(layer for layer in each.stages["tool_policy"] if layer.options.enforce)
                places.setdefault(layers, []).append(place)
    kinds = await agent.instance.call("list_tools", {}, START_TIMEOUT)
    return [
        ToolStatus(agent.instance.spec.id, name, kind, tuple(where), await _describe(layers, name, kind, log))
        for layers, where in places.items()
        for name, kind in kinds.items()
    ]


async def _describe(layers: tuple[Layer, ...], name: str, kind: str, log: Log) -> str:
    texts = []
    for layer in layers:
        text = "decides call by call"
        try:
            if "describe_tool" in layer.instance.hooks:
                text = await layer.instance.call(
                    "describe_tool", {"name": name, "kind": kind}, layer.options.timeout
                )
        except Exception as error:
            text = f"cannot say ({describe(error)})"
        texts.append(f"{layer.name}: {text}")
    return log.redactor.redact("; ".join(texts)) or "asked about, since tool_policy has no layer"
