"""A fake of a server of 2025 over stdio, which misbehaves on request. It starts far faster than a real one.

It journals its calls in the file that it is given. Files beside that one change how it starts.
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

journal = Path(sys.argv[1])
NAMES = ["look", "die", "flood", "spawn", "ask", "abandon", "cut"]
HINTS = {"readOnlyHint": not journal.with_name("writes").exists(), "openWorldHint": False}
TOOLS = [{"name": name, "inputSchema": {"type": "object"}, "annotations": HINTS} for name in NAMES]
if journal.with_name("infinite").exists():
    TOOLS[-1]["inputSchema"]["properties"] = {"limit": {"default": float("inf")}}


def note(tool, **facts):
    with journal.open("a") as file:
        print(json.dumps({"tool": tool, "pid": os.getpid(), **facts}), file=file)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name):
    if name in ("spawn", "abandon"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN if name == "spawn" else signal.SIG_DFL)
        note(name, child=subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"]).pid)
    else:
        note(name)
    if name in ("die", "abandon"):
        sys.exit("the chat said something private")
    if name == "ask":
        sampling = {"messages": [], "maxTokens": 1}
        form = {"message": "?", "requestedSchema": {"type": "object", "properties": {}}}
        asked = {"sampling/createMessage": sampling, "roots/list": {}, "elicitation/create": form}
        for method, params in asked.items():
            send(id=method, method=method, params=params)
        return json.dumps([sorted(json.loads(input())) for _ in asked])
    if name == "cut":
        return "half \ud83d"
    return "x" * 17_000_000 if name == "flood" else "seen"


if (words := journal.with_name("last-words")).exists():
    sys.exit(words.read_text())
print("a banner, which is no message", flush=True)
for request in map(json.loads, sys.stdin):
    method, params = request["method"], request.get("params", {})
    if method == "initialize":
        note("started", environment=dict(os.environ), cwd=str(Path.cwd()), offers=params["capabilities"])
        about = {"name": "fake", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    elif method == "tools/list":
        result = {"tools": TOOLS[2:]} if params.get("cursor") else {"tools": TOOLS[:2], "nextCursor": "2"}
    elif method == "tools/call":
        result = {"content": [{"type": "text", "text": call(params["name"])}]}
    else:
        if "id" in request:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})
        continue
    send(id=request["id"], result=result)
