"""One server: keeping it connected, and calling it."""

import asyncio
import math
from collections import Counter
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import TypeGuard

import anyio
import anyio.to_thread
import attrs
from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError

from channel_router_openai import __version__
from channel_router_openai._mcp.connector import Connector
from channel_router_openai._mcp.http import HttpConnector
from channel_router_openai._mcp.logs import private_logs
from channel_router_openai._mcp.schemas import schema_faults
from channel_router_openai._mcp.stdio import StdioConnector
from channel_router_openai._mcp.translation import outcome_of, tool_of
from channel_router_openai._server_config import McpServer
from channel_router_openai._tool import Ending, Outcome, Tool
from channel_sdk import Backoff, ChannelRouterError, Host, Json

#: Seconds for a server to start and list its tools. `npx` and `uvx` may have to download it.
CONNECT_SECONDS = 120.0
#: Seconds between tries. A connection that has lasted the longest of them starts the count again.
FIRST_WAIT, LONGEST_WAIT = 0.5, 30.0
MAX_LISTED_TOOLS, MAX_PAGES = 1_000, 100


@attrs.define
class _Connection:
    client: Client
    #: Cancel it to hang up and connect again.
    scope: anyio.CancelScope
    calls: int = 0
    fault: str = ""


class Server:
    def __init__(self, name: str, config: McpServer, host: Host) -> None:
        self.name, self._config, self._host = name, config, host
        #: As last listed, by their own names. They stay while the server is down.
        self.tools: dict[str, Tool] = {}
        self._connection: _Connection | None = None
        #: Set once a first try to connect, or to connect again, has ended either way.
        self._tried = anyio.Event()
        self._running = anyio.CancelScope()
        self._fault = self._left_out = ""
        # `start` may leave no task group open, and the library's client needs one.
        self._task = asyncio.create_task(self._keep_connected())

    @property
    def is_down(self) -> bool:
        return self._connection is None and self._tried.is_set()

    @property
    def is_starting(self) -> bool:
        return not self._tried.is_set()

    async def wait_until_tried(self) -> None:
        await self._tried.wait()

    async def close(self) -> None:
        self._running.cancel()
        await asyncio.wait([self._task])

    async def refresh(self) -> None:
        """List the tools again, since not every server tells of a change."""
        if self._connection:
            await self._list_again()

    async def is_up(self) -> bool:
        """Waits for a server that is just being restarted."""
        with anyio.move_on_after(self._config.timeout):
            await self._tried.wait()
        return self._connection is not None

    async def argument_faults(self, tool: Tool, arguments: Mapping[str, Json]) -> list[str]:
        return await anyio.to_thread.run_sync(schema_faults, tool.schema, arguments)

    async def call(self, tool: Tool, arguments: Mapping[str, Json]) -> Outcome:
        """Send the call at most once, and only to a connection that has just listed the very same tool."""
        connection = await self._list_again()
        if connection is None and self.is_starting:  # its session may merely have expired
            connection = await self._list_again()
        if connection is None:
            return Outcome(Ending.DOWN)
        if self.tools.get(tool.own_name) != tool:
            return Outcome(Ending.CHANGED)
        connection.calls += 1
        try:
            with anyio.move_on_after(self._config.timeout):
                # The client's own `call_tool` sends a call again if the server asks it to.
                session = connection.client.session
                result = await session.call_tool(tool.own_name, dict(arguments), allow_input_required=True)
                if isinstance(result, types.CallToolResult):
                    return outcome_of(result)
                return Outcome(Ending.NEEDS_INPUT)
        except Exception as error:
            if _is_answer(error):
                return Outcome(Ending.FAILED, error.message)
            self._host.logger.warning("a call of %r got no answer: %s", tool.name, _describe(error))
            return Outcome(Ending.LOST)
        finally:
            connection.calls -= 1
        self._host.logger.warning("a call of %r timed out after %g s", tool.name, self._config.timeout)
        return Outcome(Ending.TIMED_OUT)

    async def _list_again(self) -> _Connection | None:
        """Return the connection that has just listed the tools. One that cannot is given up."""
        if not await self.is_up() or (connection := self._connection) is None:
            return None
        try:
            with anyio.fail_after(self._config.timeout):
                tools = await self._list(connection.client)
        except Exception as error:
            if not connection.calls:  # or it may be busy with another chat's call, which must not be cut off
                connection.fault = f"it did not list its tools: {_describe(error)}"
                self._disconnect(connection.scope)
            return None
        if connection is not self._connection:
            return None
        self.tools = tools
        return connection

    def _disconnect(self, scope: anyio.CancelScope) -> None:
        scope.cancel()
        if self._connection and self._connection.scope is scope:
            self._connection, self._tried = None, anyio.Event()

    async def _keep_connected(self) -> None:
        backoff = Backoff(FIRST_WAIT, LONGEST_WAIT)
        with self._running, private_logs(self._host):
            while True:
                began = anyio.current_time()
                fault = await self._connect()
                await anyio.lowlevel.checkpoint()  # an end that `close` asked for is no fault
                if anyio.current_time() - began > LONGEST_WAIT:
                    backoff.reset()
                if fault != self._fault:
                    self._host.logger.warning(
                        "MCP server %r is down, and is tried again: %s", self.name, fault
                    )
                self._fault = fault
                await anyio.sleep(backoff.next_delay())
        self._tried.set()

    async def _connect(self) -> str:
        """Hold one connection for as long as it lasts, and return why it ended."""
        scope = anyio.CancelScope(deadline=(deadline := anyio.current_time() + CONNECT_SECONDS))
        connector: Connector = HttpConnector(self._config)
        if self._config.command:
            connector = StdioConnector(self.name, self._config, self._host, lambda: self._disconnect(scope))
        # With no callbacks, it offers the server no sampling, roots or elicitation.
        client = Client(
            connector.open(),
            client_info=types.Implementation(name="channel-router", version=__version__),
            cache=None,
            validate_tool_results=False,
        )
        connection, was_up = _Connection(client, scope), False
        try:
            with scope:
                async with client:
                    self.tools = await self._list(client)
                    await anyio.lowlevel.checkpoint()  # it may have ended right after its answer
                    scope.deadline, self._connection, was_up = math.inf, connection, True
                    self._tried.set()
                    if self._fault:
                        self._fault = ""
                        self._host.logger.info("MCP server %r is up again", self.name)
                    await anyio.sleep_forever()
        except Exception as error:
            connection.fault = _describe(error)
        self._disconnect(scope)
        if not was_up:
            self._tried.set()
            if anyio.current_time() >= deadline:
                return f"it did not answer within {CONNECT_SECONDS:g} s"
        return connector.fault or connection.fault or "it closed the connection"

    async def _list(self, client: Client) -> dict[str, Tool]:
        listed, cursor = list[types.Tool](), None
        for _ in range(MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            listed += page.tools
            if len(listed) > MAX_LISTED_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return self._usable(listed)
        raise ChannelRouterError(f"it lists more than {MAX_LISTED_TOOLS:,} tools or {MAX_PAGES} pages")

    def _usable(self, listed: list[types.Tool]) -> dict[str, Tool]:
        wanted = [tool for tool in listed if any(fnmatchcase(tool.name, each) for each in self._config.tools)]
        counts, tools, faults = Counter(tool.name for tool in wanted), {}, {}
        for tool in wanted:
            try:
                if counts[tool.name] > 1:  # nobody can tell whose kind holds
                    raise ValueError("its name is not unique")
                tools[tool.name] = tool_of(self.name, tool, self._host.redact)
            except ValueError as error:
                faults[tool.name] = error
        left_out = self._host.redact("; ".join(f"{name!r}: {fault}" for name, fault in faults.items()))[:300]
        if left_out and left_out != self._left_out:
            self._host.logger.warning("MCP server %r has tools that are left out: %s", self.name, left_out)
        self._left_out = left_out
        return tools


def _is_answer(error: BaseException) -> TypeGuard[MCPError]:
    """The library makes up a parse error for an answer that it cannot read, and quotes that cut short."""
    return (
        isinstance(error, MCPError)
        and not isinstance(error, ConnectionClosedError)
        and error.code != types.PARSE_ERROR
    )


def _describe(error: BaseException) -> str:
    """Never the server's own text, which may quote the chat or a secret."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ChannelRouterError):
        return str(error)
    if isinstance(error, ConnectionClosedError):
        cause = f" ({type(error.__cause__).__name__})" if error.__cause__ else ""
        return f"the connection failed or was closed{cause}"
    if _is_answer(error):
        return f"it answered with the error {error.code}"
    if isinstance(error, MCPError | ValueError):
        return "what it sent does not follow the protocol"
    return "it took too long" if isinstance(error, TimeoutError) else type(error).__name__
