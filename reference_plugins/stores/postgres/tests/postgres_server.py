"""A real PostgreSQL on a free loopback port, and a cable to it that a test can cut."""

import asyncio
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

PASSWORD = "s3cret-for-tests"


class PostgresServer:
    def __init__(self, programs, folder, durable):
        self._programs, self._folder, self._durable = programs, folder, durable
        self._numbers = itertools.count()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.is_running = False

    def url(self, database="postgres", port=None):
        return f"postgresql://test:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def new_database(self):
        """Create an empty database, and return its URL."""
        name = f"store_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' {'' if self._durable else '-F'}"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", options, "start")
        self.is_running = True

    def stop(self, mode="fast"):
        """The mode `immediate` is a crash."""
        self._run("pg_ctl", "-D", "data", "-m", mode, "-w", "stop")
        self.is_running = False

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def _initialise(self):
        (self._folder / "password").write_text(PASSWORD)
        (self._folder / "password").chmod(0o644)
        options = "-D data -U test -A password --pwfile password -E UTF8 --no-locale --no-sync"
        self._run("initdb", *options.split())

    def _run(self, program, *arguments):
        # PostgreSQL refuses to run as root.
        user = "postgres" if os.getuid() == 0 else None
        if user:
            shutil.chown(self._folder, user)
        command = [self._programs / program, *arguments]
        result = subprocess.run(command, cwd=self._folder, user=user, capture_output=True, text=True)
        log = self._folder / "log"
        assert result.returncode == 0, result.stderr + (log.read_text() if log.exists() else "")


@contextmanager
def postgres_server(*, durable=False):
    """Give a running `PostgresServer`. Only a durable one calls fsync, as a benchmark must."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        server = PostgresServer(Path(found).resolve().parent, Path(folder), durable)
        server._initialise()
        server.start()
        try:
            yield server
        finally:
            if server.is_running:
                server.stop("immediate")


class Cable:
    """Relays `port` to the server. While a direction is cut, its bytes are held back and nothing closes."""

    def __init__(self):
        self.port = None
        self.requests, self.answers = asyncio.Event(), asyncio.Event()
        self.mend()

    def cut(self):
        self.requests.clear()
        self.answers.clear()

    def mend(self):
        self.requests.set()
        self.answers.set()


@asynccontextmanager
async def cable_to(server):
    cable, relays = Cable(), []

    async def pump(reader, writer, is_open):
        try:
            with suppress(OSError):
                while data := await reader.read(65_536):
                    await is_open.wait()
                    writer.write(data)
                await is_open.wait()
        finally:
            writer.close()

    async def relay(reader, writer):
        with closing(writer), suppress(ConnectionRefusedError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.port)
            await asyncio.gather(
                pump(reader, far_writer, cable.requests), pump(far_reader, writer, cable.answers)
            )

    listener = await asyncio.start_server(
        lambda *ends: relays.append(asyncio.create_task(relay(*ends))), "127.0.0.1", 0
    )
    cable.port = listener.sockets[0].getsockname()[1]
    try:
        yield cable
    finally:
        listener.close()
        for task in relays:
            task.cancel()
        await asyncio.gather(*relays, return_exceptions=True)
