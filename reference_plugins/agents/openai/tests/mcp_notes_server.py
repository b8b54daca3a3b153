"""The library's own server over stdio. It keeps a journal of its calls in the file that it is given."""

import json
import os
import sys
import time
from pathlib import Path

import anyio
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server, journal = MCPServer("notes"), Path(sys.argv[1])


def note(tool, **facts):
    with journal.open("a") as file:
        print(json.dumps({"tool": tool, "pid": os.getpid(), **facts}), file=file)


@server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
def read(name: str) -> str:
    note("read", name=name)
    return f"{name} says 91%"


@server.tool()
def write(name: str, text: str) -> str:
    note("write", name=name, text=text)
    return f"wrote {name}"


@server.tool()
def delete(name: str) -> str:
    note("delete", name=name)
    return f"deleted {name}"


@server.tool()
async def wait() -> None:
    note("wait")
    try:
        await anyio.sleep_forever()
    finally:
        note("cancelled")


@server.tool()
async def deploy() -> None:
    """Blocks the whole server, which so never sees its input close."""
    note("deploy")
    time.sleep(600)


server.run()
