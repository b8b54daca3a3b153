"""Where and when the listeners listen."""

import logging
import os
import signal
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest
import tomli_w
from listener_rig import LOOPBACK, PATIENCE, Client, document, free_port, until

from channel_router import listeners
from channel_sdk import UsageError
from router_core import Router
from router_core.admin import load_setup

pytestmark = pytest.mark.anyio

COMMAND = Path(sys.executable).with_name("channel-router")
#: Another address of this machine. A listener on every address would have it too.
OTHER_ADDRESS = "127.0.0.2"
SILENT = {"quiet": {"use": "silent"}}
BOTH = SILENT | {"test": {"use": "doorbell", "trigger": {"allow_from": ["*"]}}}
each_listener = pytest.mark.parametrize("table", ["webhooks", "monitoring"])


@asynccontextmanager
async def served(**tables):
    config = document(**{"webhooks": {"port": free_port()}} | tables)
    router, setup = Router.from_config(config), load_setup(config)
    async with listeners.serve_listeners(router, setup):
        yield router


def is_taken(host, port):
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return True
    return False


@each_listener
async def test_it_listens_on_loopback_alone_and_frees_its_port(table):
    port = free_port()
    async with served(**{table: {"port": port}}):
        assert is_taken(LOOPBACK, port)
        assert not is_taken(OTHER_ADDRESS, port)
    assert not is_taken(LOOPBACK, port)


async def test_it_listens_where_it_is_told():
    client = Client(host=OTHER_ADDRESS)
    async with served(webhooks={"host": client.host, "port": client.port}):
        assert await client.post() == 200
        assert not is_taken(LOOPBACK, client.port)


async def test_an_empty_host_does_not_mean_every_address():
    with pytest.raises(UsageError, match=r"\[webhooks\]"):
        async with served(webhooks={"host": "", "port": free_port()}):
            pass


@each_listener
async def test_a_port_in_use_is_named_with_its_table(table):
    with socket.create_server((LOOPBACK, 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(UsageError, match=rf"127\.0\.0\.1:{port} .*in use.*\[{table}\]"):
            async with served(**{table: {"port": port}}):
                pass


@pytest.mark.parametrize(("table", "extra"), [("webhooks", "webhooks"), ("monitoring", "metrics")])
async def test_a_missing_extra_is_named(monkeypatch, table, extra):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "channel_router.listeners.server", raising=False)
    with pytest.raises(UsageError, match=f"uvicorn is missing.*`{extra}` extra"):
        async with served(**{table: {"port": free_port()}}):
            pass


async def test_nothing_listens_that_is_not_needed(caplog):
    caplog.set_level(logging.INFO)
    port = free_port()
    async with served(channels=SILENT, webhooks={"port": port}):
        assert not is_taken(LOOPBACK, port)
    assert "listening" not in caplog.text


async def test_a_port_that_is_in_use_at_a_reload_is_taken_once_it_is_free(caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(listeners, "WATCH_INTERVAL", 0.01)
    with socket.create_server((LOOPBACK, 0)) as other:
        client = Client(other.getsockname()[1])
        async with served(channels=SILENT, webhooks={"port": client.port}) as router:
            await router.reload(document(channels=BOTH, webhooks={"port": client.port}))
            await until(lambda: "cannot listen" in caplog.text)
            await until(lambda: all(channel.is_held for channel in router.status()))
            other.close()
            await until(lambda: "listening for webhooks" in caplog.text)
            assert await client.post() == 200
    assert caplog.text.count("cannot listen") == 1


async def test_the_command_serves_a_webhook_channel_from_its_reload_until_its_removal(tmp_path):
    config, log = tmp_path / "router.toml", tmp_path / "log"
    hooks, monitor = Client(), Client()

    def configure(channels):
        ports = {"webhooks": {"port": hooks.port}, "monitoring": {"port": monitor.port}}
        config.write_text(tomli_w.dumps(document(channels=channels, **ports)))

    async def logged(*texts):
        await until(lambda: all(text in log.read_text() for text in texts))

    configure(SILENT)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).with_name("plugins"))}
    with log.open("w") as output, anyio.fail_after(3 * PATIENCE):
        process = await anyio.open_process([COMMAND, "run", config], stderr=output, env=environment)
        try:
            await logged("running: quiet")
            assert (await monitor.get("/readyz")).status == 200

            configure(BOTH)
            process.send_signal(signal.SIGHUP)
            await logged("listening for webhooks", "channel 'test' is up")
            assert await hooks.post() == 200
            await logged("test: send sent")
            assert 'channel="test",layer="",outcome="triggered"} 1' in (await monitor.get("/metrics")).text

            configure(SILENT)
            process.send_signal(signal.SIGHUP)
            while await hooks.post() != 404:
                await anyio.sleep(0.05)

            process.terminate()
            assert await process.wait() == 0
        finally:
            if process.returncode is None:
                process.kill()
            await process.aclose()
    assert "Traceback" not in log.read_text()


async def test_the_listeners_leave_signal_handlers_alone():
    before = signal.getsignal(signal.SIGTERM)
    try:
        client = Client()
        async with served(webhooks={"port": client.port}):
            assert await client.post() == 200
            assert signal.getsignal(signal.SIGTERM) is before
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_IGN
    finally:
        signal.signal(signal.SIGTERM, before)
