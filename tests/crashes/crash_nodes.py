"""Real `channel-router run` processes, and the platform's webhooks to them."""

import asyncio
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio
import httpx2
from crash_platform import PATIENCE, until

PLUGINS = Path(__file__).with_name("plugins")
COMMAND = Path(sys.executable).with_name("channel-router")


class Node:
    """One machine: its configuration, its ports, and the process that runs there now."""

    def __init__(self, folder, config, ports, http):
        self._path, self._http = folder / "router.toml", http
        self._webhook_port, self._monitoring_port = ports
        self._logs = []
        self.process = None
        self.config = config
        self.write_config()

    def write_config(self):
        listeners = {"webhooks": {"port": self._webhook_port}, "monitoring": {"port": self._monitoring_port}}
        self._path.write_text("".join(f"{k} = {_toml(v)}\n" for k, v in (self.config | listeners).items()))

    @property
    def pid(self):
        return self.process.pid

    @property
    def is_alive(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        return "".join(path.read_text() for path in self._logs)

    def launch(self):
        assert not self.is_alive
        self._logs.append(self._path.with_name(f"{len(self._logs)}.log"))
        with self._logs[-1].open("w") as log:
            environment = _environment()
            self.process = subprocess.Popen([COMMAND, "run", self._path], stderr=log, env=environment)

    async def start(self):
        self.launch()
        await until(lambda: "running: " in self._logs[-1].read_text() or not self.is_alive, "start-up")
        assert self.is_alive, self.log

    async def subcommand(self, name, *arguments, status=0):
        environment = _environment()
        command = [COMMAND, name, self._path, *arguments]
        result = await anyio.run_process(command, env=environment, check=False)
        assert result.returncode == status, result.stderr
        return result.stdout.decode()

    async def ended(self):
        await until(lambda: not self.is_alive, "the process to end")
        return self.process.returncode

    async def kill(self):
        self.process.kill()
        assert await self.ended() == -signal.SIGKILL, self.log

    async def stop(self):
        self.process.terminate()
        assert await self.ended() == 0, self.log

    async def post(self, channel, message, timeout=30):
        url = f"http://127.0.0.1:{self._webhook_port}/webhooks/{channel}"
        return (await self._http.post(url, json=message, timeout=timeout)).status_code

    async def readiness_becomes(self, status):
        await self._watch("readyz", lambda page: page.status_code == status)

    async def lets_go_of(self, channel):
        await self._watch("metrics", lambda page: f'channel_up{{channel="{channel}"}} 0' in page.text)

    async def _watch(self, path, condition):
        url = f"http://127.0.0.1:{self._monitoring_port}/{path}"
        with anyio.fail_after(PATIENCE):
            while not condition(await self._http.get(url, timeout=PATIENCE)):
                await anyio.sleep(0.05)


class Fleet:
    """Every node of a test. All layers are the defaults, but for the rate limit, which load would trip."""

    def __init__(self, folder, platform):
        self._folder, self._platform = folder, platform
        self._http = httpx2.AsyncClient(trust_env=False, headers={"Connection": "close"})
        self._ports = ExitStack()
        self._posters = []
        self.nodes = []

    def config(self, channels, **tables):
        plugin = {"use": "crash", "socket": self._platform.socket}
        return {
            "agents": {"main": plugin},
            "channels": dict.fromkeys(
                channels, plugin | {"trigger": {"mode": "mention", "allow_from": ["*"]}}
            ),
            "security": {"rate_limiter": []},
            **tables,
        }

    def add(self, channels, **tables):
        (folder := self._folder / f"node{len(self.nodes)}").mkdir()
        ports = self._reserve_port(), self._reserve_port()
        self.nodes.append(Node(folder, self.config(channels, **tables), ports, self._http))
        return self.nodes[-1]

    def deliver_webhooks(self):
        """Post each chat's messages in order, to the nodes in turn, until each gets its 200."""
        for (channel, _), chat in self._platform.chats.items():
            if channel.startswith("hook"):
                self._posters.append(asyncio.create_task(self._post_all(channel, chat)))

    async def close(self):
        for poster in self._posters:
            poster.cancel()
        await asyncio.gather(*self._posters, return_exceptions=True)
        for node in self.nodes:
            if node.is_alive:
                await node.kill()
        await self._http.aclose()
        self._ports.close()

    async def _post_all(self, channel, chat):
        for turn in itertools.count():
            node = self.nodes[turn % len(self.nodes)]
            with suppress(httpx2.TransportError):
                if chat.unacknowledged and await node.post(channel, chat.unacknowledged[0], 1) == 200:
                    chat.acknowledged += 1
                    continue
            await anyio.sleep(0.05)

    def _reserve_port(self):
        """Bound but not listening: a node can have the port, and no stranger gets it while that is down."""
        placeowner = self._ports.enter_context(socket.socket())
        placeowner.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        placeowner.bind(("127.0.0.1", 0))
        return placeowner.getsockname()[1]


def _environment():
    paths = [str(PLUGINS), os.environ.get("PYTHONPATH")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def _toml(value):
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)
