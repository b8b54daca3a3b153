"""A real PostgreSQL on a free loopback port, its standby, a PgBouncer, and a cable that a test can cut."""

import asyncio
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

PASSWORD = "s3cret-for-tests"
#: Neither server runs as root.
USER = "postgres" if os.getuid() == 0 else None


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _require(program, name):
    if program is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"{name} is not installed")
    return Path(program).resolve()


class PostgresServer:
    def __init__(self, programs, folder, durable):
        self._programs, self._folder, self._durable = programs, folder, durable
        self._numbers = itertools.count()
        self.port = _free_port()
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

    def promote(self):
        self._run("pg_ctl", "-D", "data", "-w", "promote")

    def _initialise(self, primary):
        if primary:
            self._run("pg_basebackup", "-D", "data", "-d", primary.url(), "-R", "-c", "fast", "--no-sync")
            return
        (self._folder / "password").write_text(PASSWORD)
        (self._folder / "password").chmod(0o644)
        options = "-D data -U test -A password --pwfile password -E UTF8 --no-locale --no-sync"
        self._run("initdb", *options.split())

    def _run(self, program, *arguments):
        if USER:
            shutil.chown(self._folder, USER)
        command = [self._programs / program, *arguments]
        result = subprocess.run(command, cwd=self._folder, user=USER, capture_output=True, text=True)
        log = self._folder / "log"
        assert result.returncode == 0, result.stderr + (log.read_text() if log.exists() else "")


@contextmanager
def postgres_server(*, durable=False, standby_of=None):
    """Give a running `PostgresServer`. Only a durable one calls fsync, as a benchmark must."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    with tempfile.TemporaryDirectory() as folder:
        server = PostgresServer(_require(found, "PostgreSQL").parent, Path(folder), durable)
        server._initialise(standby_of)
        server.start()
        try:
            yield server
        finally:
            if server.is_running:
                server.stop("immediate")


@contextmanager
def pgbouncer(server, mode="transaction", size=2):
    """Give the port of a PgBouncer with `size` connections to each database, and otherwise its defaults."""
    program = _require(shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer"), "PgBouncer")
    port = _free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "users").write_text(f'"test" "{PASSWORD}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_file = users\npool_mode = {mode}\ndefault_pool_size = {size}\n"
        )
        for path in (folder, *folder.iterdir()) if USER else ():
            shutil.chown(path, USER)
        with (folder / "log").open("w") as log:
            process = subprocess.Popen([program, "pgbouncer.ini"], cwd=folder, user=USER, stderr=log)
        try:
            while "process up" not in (said := (folder / "log").read_text()):
                assert process.poll() is None, said
                time.sleep(0.01)
            yield port
        finally:
            process.kill()
            process.wait()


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
