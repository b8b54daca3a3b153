"""The real `channel-router run`, in a process of its own."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import anyio
import httpx2
import tomli_w

from channel_sdk import WebhookResponse
from channel_sdk.testing import WebhookDriver

COMMAND = Path(sys.executable).with_name("channel-router")
#: Seconds. Twelve platforms' libraries take a while to import on a busy machine.
PATIENCE = 60


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Served:
    def __init__(self, folder, channels, agent):
        self.config, self._log = folder / "router.toml", folder / "router.log"
        self._channels, self._port, self._process = channels, free_port(), None
        document = {"agents": {"main": agent}, "channels": channels, "webhooks": {"port": self._port}}
        self.config.write_text(tomli_w.dumps(document))
        installed = folder / "scripted_actions_agent-1.dist-info"
        installed.mkdir()
        (installed / "METADATA").write_text("Name: scripted-actions-agent\nVersion: 1\n")
        (installed / "entry_points.txt").write_text(
            "[channel_sdk.agents]\nactions = scripted_actions_agent\n"
        )
        self._environment = os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{Path(__file__).parent}"}

    @property
    def log(self):
        return self._log.read_text()

    async def start(self):
        self._log.write_text("")
        with self._log.open("a") as log:
            self._process = await anyio.open_process(
                [COMMAND, "run", self.config], stdout=log, stderr=log, env=self._environment
            )
        await self.logged("running: ")

    async def logged(self, text):
        with anyio.move_on_after(PATIENCE):
            while text not in self.log and self._process.returncode is None:
                await anyio.sleep(0.05)
        assert text in self.log, self.log

    async def stop(self):
        self._process.send_signal(signal.SIGTERM)
        with anyio.fail_after(PATIENCE):
            assert await self._process.wait() == 0, self.log

    async def subcommand(self, name, *arguments):
        command = [COMMAND, name, self.config, *arguments]
        return await anyio.run_process(command, check=False, stdin=subprocess.DEVNULL, env=self._environment)

    async def deliver(self, channel_id, request):
        async with httpx2.AsyncClient(trust_env=False, timeout=PATIENCE) as http:
            response = await http.request(
                request.method,
                f"http://127.0.0.1:{self._port}/webhooks/{channel_id}",
                params=dict(request.query),
                headers=dict(request.headers),
                content=request.body,
            )
        return WebhookResponse(response.status_code, response.content)

    async def close(self):
        if self._process:
            if self._process.returncode is None:
                self._process.kill()
            await self._process.aclose()
            print(self.log)  # pytest shows it if the test has failed


@asynccontextmanager
async def serve(folder, drivers, *, agent=None, broken=None):
    """Run a channel for each driver, named after its type, and return once all of them listen."""
    trigger = {"trigger": {"mode": "mention", "allow_from": ["*"]}}
    channels = {name: {"use": name, **driver.settings, **trigger} for name, driver in drivers.items()}
    router = Served(folder, channels | (broken or {}), agent or {"use": "actions"})
    try:
        await router.start()
        for name, driver in drivers.items():
            if isinstance(driver, WebhookDriver):
                driver.deliver = partial(router.deliver, name)
            await listening(router, name, driver)
        yield router
    finally:
        await router.close()


async def listening(router, name, driver):
    await router.logged(f"channel {name!r} is up")
    with anyio.fail_after(PATIENCE):
        await driver.wait_until_listening()
