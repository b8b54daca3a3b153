"""The library's own server over streamable HTTP, in the test's process, with tools that the test gives it."""

import asyncio
import socket
from contextlib import contextmanager

import uvicorn
from mcp import types
from mcp.server import Server
from starlette.responses import Response

from channel_router_openai._server_config import McpServer

READS = {"read_only_hint": True, "open_world_hint": False}


def result(*parts, **fields):
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return types.CallToolResult(content=content, **fields)


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self):
        yield


class Site:
    def __init__(self):
        self.tools, self._answers = [], {}
        #: The name and arguments of each call, and the headers of each request.
        self.calls, self.headers = [], []
        #: A status and headers that answer every request instead.
        self.refusal = None
        #: A media type and a body that answer every call instead.
        self.garbage = None
        server = Server("site", on_list_tools=self._list, on_call_tool=self._call)
        self._app = server.streamable_http_app()
        self.add("look", "seen", **READS)
        self.add("write", "written")

    def add(self, name, answer="done", schema=None, **hints):
        """`answer` is a text, a result, or an async function that returns one."""
        annotations = types.ToolAnnotations(**hints) if hints else None
        schema = {"type": "object"} | (schema or {})
        self.remove(name)
        self.tools.append(types.Tool(name=name, input_schema=schema, annotations=annotations))
        self._answers[name] = answer

    def remove(self, name):
        self.tools = [tool for tool in self.tools if tool.name != name]

    def settings(self, **own):
        return {"mcp": {"site": McpServer(url=self.url, **own)}}

    async def __aenter__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        self._server = _Uvicorn(uvicorn.Config(self._serve, interface="asgi3", log_config=None, ws="none"))
        self._task = asyncio.create_task(self._server.serve([listener]))
        return self

    async def __aexit__(self, *_):
        self._server.should_exit = True
        await self._task

    def drop_links(self):
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()

    async def _serve(self, scope, receive, send):
        app = self._app
        if scope["type"] == "http":
            self.headers.append({name.decode(): value.decode() for name, value in scope["headers"]})
            app = Response(None, *self.refusal) if self.refusal else app
            if self.garbage and self.headers[-1].get("mcp-method") == "tools/call":
                app = Response(self.garbage[1], media_type=self.garbage[0])
        await app(scope, receive, send)

    async def _list(self, _context, _params):
        return types.ListToolsResult(tools=self.tools)

    async def _call(self, _context, params):
        self.calls.append((params.name, params.arguments))
        answer = self._answers[params.name]
        answer = await answer() if callable(answer) else answer
        return result(answer) if isinstance(answer, str) else answer
