"""The tools of all servers, under the names that the model sees."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Coroutine, Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread

from channel_router_openai._server_config import McpServer
from channel_router_openai._tool import Tool
from channel_sdk import FatalError, Host, Json

if TYPE_CHECKING:
    from channel_router_openai._mcp.server import Server

#: What OpenAI takes: tools in a request, and characters in a name.
MAX_TOOLS, MAX_WIRE_NAME = 128, 64
#: Seconds that start-up waits for the servers, and a turn for their lists. Then it goes on without.
START_SECONDS, REFRESH_SECONDS = 30.0, 2.0


class ToolRegistry:
    def __init__(self, configs: Mapping[str, McpServer], host: Host) -> None:
        self._configs, self._host = configs, host
        self.servers: dict[str, Server] = {}
        self._had_too_many = False

    async def start(self) -> None:
        if not self._configs:
            return
        if anyio.get_cancelled_exc_class() is not asyncio.CancelledError:
            raise FatalError("MCP servers need a router that runs on asyncio")
        await anyio.to_thread.run_sync(import_module, "channel_router_openai._mcp.server")
        from channel_router_openai._mcp.server import Server

        self.servers = {name: Server(name, config, self._host) for name, config in self._configs.items()}
        with anyio.move_on_after(START_SECONDS):
            await self._with_each(Server.wait_until_tried)
        for name, server in self.servers.items():
            if server.is_starting:
                self._host.logger.warning("starting anyway, although MCP server %r is not up yet", name)
            elif not (server.tools or server.is_down):
                self._host.logger.warning("MCP server %r has no tool, or none that its `tools` names", name)
        self.offer()  # for its warning

    async def stop(self) -> None:
        await self._with_each(lambda server: server.close())

    async def refresh(self) -> None:
        if self.servers:
            with anyio.move_on_after(REFRESH_SECONDS):
                await self._with_each(lambda server: server.refresh())

    def offer(self) -> dict[str, Tool]:
        """Return the tools by their names on the wire."""
        tools = [tool for server in self.servers.values() for tool in server.tools.values()]
        if len(tools) > MAX_TOOLS and not self._had_too_many:
            text = "only the first %d of %d tools are offered; choose some with a server's `tools`"
            self._host.logger.warning(text, MAX_TOOLS, len(tools))
        self._had_too_many = len(tools) > MAX_TOOLS
        offered: dict[str, Tool] = {}
        for tool in tools[:MAX_TOOLS]:
            offered[next(name for name in _wire_names(tool) if name not in offered)] = tool
        return offered

    def note(self) -> str:
        """Return what the model should know of tools that it may miss."""
        down = [name for name, server in self.servers.items() if server.is_down]
        return f"These tool servers are down just now: {', '.join(down)}." if down else ""

    async def _with_each(self, act: "Callable[[Server], Coroutine[Any, Any, None]]") -> None:
        async with anyio.create_task_group() as tasks:
            for server in self.servers.values():
                tasks.start_soon(act, server)


def declaration(wire_name: str, tool: Tool) -> Json:
    # OpenAI refuses an object without `properties`, and Gemini `$schema`.
    schema = {key: value for key, value in tool.schema.items() if key != "$schema"}
    schema.setdefault("properties", {})
    function = {"name": wire_name, "description": tool.description or tool.name, "parameters": schema}
    return {"type": "function", "function": function}


def fit_for_wire(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[-MAX_WIRE_NAME:]


def _wire_names(tool: Tool) -> Iterator[str]:
    """Yield names for it, the best first. Each ends with as much of its own as can be."""
    own = fit_for_wire(tool.own_name)
    if own == tool.own_name and len(plain := f"{tool.server}__{own}") <= MAX_WIRE_NAME:
        yield plain
    for attempt in range(MAX_TOOLS):
        digest = hashlib.blake2b(f"{attempt} {tool.name}".encode(), digest_size=4).hexdigest()
        start = f"{tool.server[:16]}_{digest}_"
        if not attempt:
            yield start[: MAX_WIRE_NAME - len(own)] + own
        yield start + own[len(start) - MAX_WIRE_NAME :]
