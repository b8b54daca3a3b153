"""The file: its mode, its rotation, and what happens while it takes nothing."""

import asyncio
import gzip
import os
import re
import resource
import shutil
import stat
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest
from jsonl_rig import ids_in, parse, tell, writing, written

from channel_router_jsonl import Config, JsonLines
from channel_router_jsonl._output import Output
from channel_sdk import FatalError, TemporaryError
from channel_sdk.testing import FakeHost, eventually, make_events

pytestmark = pytest.mark.anyio


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events.jsonl"


@pytest.fixture
def small(monkeypatch):
    """Room for about 1,000 lines, and little patience."""
    monkeypatch.setattr("channel_router_jsonl._writer.MAX_BYTES", 128 * 1024)
    monkeypatch.setattr("channel_router_jsonl._writer.STALL_SECONDS", 0.2)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


async def test_the_file_is_private_and_appended_to(path):
    for id in (1, 2):
        async with writing(path) as observer:
            assert mode(path) == 0o600
            await tell(observer, id)
        path.chmod(0o644)
    assert ids_in(path) == [1, 2]


async def test_a_line_that_an_earlier_run_left_unfinished_spoils_no_other(path):
    path.write_bytes(b'{"event":"se')
    async with writing(path) as observer:
        await tell(observer, 1)
    unfinished, _, rest = path.read_bytes().partition(b"\n")
    assert (unfinished, parse(rest)[0]["id"]) == (b'{"event":"se', "1")


@pytest.mark.parametrize(("name", "cause"), [("absent/events", "No such file"), ("", "Is a directory")])
async def test_a_path_that_cannot_be_opened_is_an_error_at_start(tmp_path, name, cause):
    with pytest.raises(FatalError, match=rf"{tmp_path / name} cannot be opened \({cause}.*set `path`"):
        async with writing(tmp_path / name):
            pass


async def test_stop_leaves_no_thread_and_no_open_file(path):
    async with writing(path) as observer:
        await tell(observer, 1)
    assert [thread for thread in threading.enumerate() if thread.name.startswith("jsonl")] == []
    assert path not in [link.resolve() for link in Path("/proc/self/fd").glob("*")]


async def test_many_events_take_few_writes(path, monkeypatch):
    writes, write = [], os.write
    monkeypatch.setattr(os, "write", lambda fd, data: writes.append(fd) or write(fd, data))
    async with writing(path) as observer:
        await tell(observer, *range(5000))
    assert ids_in(path) == list(range(5000))
    assert 0 < len(writes) < 500


async def test_a_burst_beyond_the_limit_waits_for_a_file_that_works(path, monkeypatch):
    monkeypatch.setattr("channel_router_jsonl._writer.MAX_BYTES", 64 * 1024)
    monkeypatch.setattr("channel_router_jsonl._writer.STALL_SECONDS", 30)
    async with writing(path) as observer:
        await tell(observer, *range(3000))
    assert ids_in(path) == list(range(3000))


@pytest.fixture
def logrotate():
    if program := shutil.which("logrotate", path=f"{os.defpath}:/usr/sbin"):
        return program
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("logrotate is not installed")


@pytest.mark.parametrize("way", ["nocreate", "create 0644", "copytruncate"])
async def test_logrotate_needs_no_signal(path, logrotate, way):
    config = path.with_name("logrotate.conf")
    config.write_text(f"{path} {{\nrotate 5\ncompress\ndelaycompress\n{way}\n}}\n")
    config.chmod(0o600)
    async with writing(path) as observer:
        for id in (1, 2, 3):
            if id > 1:
                await anyio.run_process([logrotate, "--force", "--state", path.with_name("state"), config])
            await tell(observer, id)
            await written(path, id)
            assert mode(path) == 0o600
    assert ids_in(path.with_suffix(".jsonl.1")) == [2]
    assert [line["id"] for line in parse(gzip.decompress(path.with_suffix(".jsonl.2.gz").read_bytes()))] == [
        "1"
    ]


async def test_renaming_amid_writes_loses_nothing(path):
    async with writing(path) as observer:
        for round in range(5):
            await tell(observer, *range(round * 200, round * 200 + 100))
            await eventually(lambda: ids_in(path), "a line")
            await tell(observer, *range(round * 200 + 100, round * 200 + 200))
            path.rename(path.with_suffix(f".{round}"))
    assert sorted(id for file in path.parent.iterdir() for id in ids_in(file)) == list(range(1000))


async def test_lines_wait_for_a_folder_that_is_gone(tmp_path, caplog):
    (folder := tmp_path / "log").mkdir()
    async with writing(path := folder / "events.jsonl") as observer:
        shutil.rmtree(folder)
        await tell(observer, 1)
        await eventually(lambda: "cannot be written (No such file" in caplog.text, "a warning")
        folder.mkdir()
        await written(path, 1)


@contextmanager
def disk_with_room(path, room):
    """The kernel cuts a write short and refuses the next, as on a full disk. Other files are far smaller."""
    with path.open("wb") as file:
        file.seek(size := 1 << 30)
        file.write(b"\n")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size + 1 + room, before[1]))
    try:
        yield size + 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def test_a_line_that_a_full_disk_cut_is_finished_later(path, caplog):
    with disk_with_room(path, 150) as start, path.open("rb") as file:
        async with writing(path) as observer:
            await tell(observer, 1, 2, 3)
            await eventually(lambda: "cannot be written" in caplog.text, "a warning")
            resource.setrlimit(
                resource.RLIMIT_FSIZE, (start * 2, resource.getrlimit(resource.RLIMIT_FSIZE)[1])
            )
            await eventually(lambda: os.pread(file.fileno(), 1000, start).count(b"\n") == 3, "three lines")
        assert [line["id"] for line in parse(os.pread(file.fileno(), 1000, start))] == ["1", "2", "3"]


async def test_a_cut_line_is_written_whole_once_the_file_is_emptied(path, caplog):
    with disk_with_room(path, 150):
        async with writing(path) as observer:
            await tell(observer, 1, 2, 3)
            await eventually(lambda: "cannot be written" in caplog.text, "a warning")
            os.truncate(path, 0)
            await written(path, 2, 3)


async def tell_as_the_router_does(observer, count):
    missed = 0
    for id in range(count):
        try:
            await tell(observer, id)
        except TemporaryError:
            missed += 1
            await observer.on_missed(1)
    return missed


@contextmanager
def reading(fifo):
    fd, data = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), bytearray()

    def read():
        with suppress(BlockingIOError):
            data.extend(os.read(fd, 1 << 20))
        return parse(bytes(data))

    try:
        yield read
    finally:
        os.close(fd)


@pytest.mark.parametrize("has_reader", [False, True], ids=["no reader", "an idle reader"])
async def test_each_event_is_written_later_or_counted_in_a_gap(path, small, has_reader):
    os.mkfifo(path)
    with reading(path) if has_reader else nullcontext():
        async with writing(path) as observer:
            missed = await tell_as_the_router_does(observer, 3000)
            with reading(path) as read:
                await eventually(lambda: sum(line.get("missed", 1) for line in read()) == 3000, "all events")
                *lines, gap = read()
    assert [int(line["id"]) for line in lines] == list(range(3000 - missed))
    assert gap["missed"] == missed > 0


async def test_a_line_longer_than_a_pipe_arrives_whole_at_the_next_reader(path, caplog):
    os.mkfifo(path)
    async with writing(path) as observer:
        with reading(path) as read:
            await tell(observer, 1)
            await eventually(read, "a line")
        await tell(observer, 2, reason="x" * 200_000)
        await eventually(lambda: "Broken pipe" in caplog.text, "a warning")
        with reading(path) as read:
            assert (await eventually(read, "a line"))[0]["reason"] == "x" * 200_000


async def test_what_a_full_disk_never_took_is_counted_in_the_log(small, caplog):
    async with writing(Path("/dev/full")) as observer:
        assert await tell_as_the_router_does(observer, 3000) > 0
    assert [record.getMessage() for record in caplog.records] == [
        "/dev/full cannot be written (No space left on device), so lines wait",
        "3000 events were not written to /dev/full, and are lost",
    ]


PROGRAM = """
import anyio, jsonl_rig

async def main():
    async with jsonl_rig.writing(None) as observer:
        await jsonl_rig.tell(observer, *range(100), reason="x" * 10_000)

anyio.run(main)
"""


async def test_the_process_ends_though_nobody_reads_its_output():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], cwd=Path(__file__).parent, **pipes) as process:
        try:
            assert process.wait(30) == 0
        finally:
            process.kill()
        lost = re.search(rb"(\d+) events were not written to standard output", process.stderr.read())
        assert len(parse(process.stdout.read())) + int(lost[1]) == 100


async def test_a_thread_that_was_held_up_before_shutdown_still_gets_its_time(tmp_path, monkeypatch):
    """A busy event loop can keep the GIL from it for longer than the patience."""
    began, go_on, write = threading.Event(), threading.Event(), Output.write

    def held_up(output, lines):
        began.set()
        go_on.wait()
        return write(output, lines)

    monkeypatch.setattr(Output, "write", held_up)
    observer = JsonLines(Config(tmp_path / "events"), host := FakeHost())
    await observer.start()
    await observer.on_event(make_events()[0], host.now(), False)
    await anyio.to_thread.run_sync(began.wait)
    later = SimpleNamespace(monotonic=lambda: time.monotonic() + 60)
    monkeypatch.setattr("channel_router_jsonl._writer.time", later)
    asyncio.get_running_loop().call_later(0.05, go_on.set)
    await observer.stop()
    assert (tmp_path / "events").read_text().count("\n") == 1
