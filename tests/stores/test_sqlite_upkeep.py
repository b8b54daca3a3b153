"""The SQLite store when it is migrated, looked at from outside, or loses a file."""

import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import AsyncExitStack, closing
from pathlib import Path

import anyio
import pytest

from channel_sdk import Changes, FatalError, Job, StoreSummary
from router_core.stores import sqlite

pytestmark = pytest.mark.anyio

JOB = Job("1", "message", {"text": "hello"})
#: Prints the summary as a subcommand sees it, with the limit on the size of files that it is given.
SUMMARY = """if True:
    import anyio, pathlib, resource, sys
    from router_core.stores import sqlite

    async def main():
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
        store = sqlite.create(sqlite.Config(pathlib.Path(sys.argv[1])))
        await store.start()
        print(await store.read_summary())

    anyio.run(main)
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a store?#%.db"


@pytest.fixture
async def start(path):
    async with AsyncExitStack() as started:

        async def start():
            store = sqlite.create(sqlite.Config(path))
            started.push_async_callback(store.stop)
            await store.start()
            return store

        yield start


def copy_sample(name, path):
    shutil.copy(Path(__file__).with_name(name), path)


def format_of(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def summary_elsewhere(path, max_bytes=resource.RLIM_INFINITY):
    return subprocess.check_output([sys.executable, "-c", SUMMARY, path, str(max_bytes)], text=True).strip()


@pytest.mark.parametrize(
    ("sample", "marks"),
    [(None, {}), ("format_1.sqlite", {"migrated_from": "1"}), ("format_2.sqlite", {})],
)
async def test_a_store_remembers_that_it_came_from_format_1(start, path, sample, marks):
    if sample:
        copy_sample(sample, path)
    for _ in range(2):
        store = await start()
        assert await store.read_values("store", "", 0) == marks
        await store.stop()
    assert format_of(path) == 2


async def test_format_2_opens_whole(start, path):
    copy_sample("format_2.sqlite", path)
    store = await start()
    epoch = (await store.hold(["team"])).held["team"]
    assert await store.take_jobs("team", epoch, False) == [
        Job("1", "send", {"text": "\x00\ud800"}, b"\x00\xff")
    ]
    assert await store.read_records(None, 9) == [(1, {"outcome": "triggered"})]
    assert await store.read_values("roles", "", 0) == {"mara": '"admin"'}
    assert await store.commit([Changes("team", 0, once=bytes(16))]) == [False]


async def test_nothing_is_migrated_under_an_older_router(start, path):
    copy_sample("format_1.sqlite", path)
    with closing(sqlite3.connect(f"{path}.lock")) as lock:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        with pytest.raises(FatalError, match=r"an older Channel Router is running.*stop it first"):
            await start()
    assert format_of(path) == 1


async def test_a_probe_leaves_the_lock_of_its_own_process_and_needs_no_disk(start, path):
    router, subcommand = await start(), await start()
    await router.hold(["team"])
    await router.commit([Changes("team", 0, add=[JOB])])
    jobs = {"team": {"message": 1}}
    assert await subcommand.read_summary() == StoreSummary(jobs, is_served=True)
    await subcommand.stop()
    assert summary_elsewhere(path, max_bytes=0) == str(StoreSummary(jobs, is_served=True))
    await router.stop()
    assert summary_elsewhere(path) == str(StoreSummary(jobs, is_served=False))


async def test_a_router_starts_although_a_probe_is_in_its_way(start, path):
    router = await start()
    with closing(sqlite3.connect(f"{path}.lock", isolation_level=None)) as probe:
        probe.executescript("BEGIN; PRAGMA schema_version")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(router.hold, ["team"])
            await anyio.sleep(0.3)  # the probe stalls for several of the router's tries
            probe.close()
    assert (await router.read_summary()).is_served


@pytest.mark.parametrize("is_replaced", [False, True])
@pytest.mark.parametrize("suffix", ["", "-wal", "-shm", ".lock"])
async def test_a_file_that_is_taken_away_ends_all_writing(start, path, suffix, is_replaced):
    store = await start()
    await store.hold(["team"])
    (file := Path(f"{path}{suffix}")).unlink()
    if is_replaced:
        file.touch()
    for call in (
        lambda: store.hold(["team"]),
        lambda: store.commit([Changes("team", 0, add=[JOB])]),
        lambda: store.write_value("s", "k", "v", None),
        lambda: store.swap_value("s", "k", None, "v", None, 0),
        lambda: store.hold(["team"]),
    ):
        with pytest.raises(FatalError, match=r"was deleted or replaced.*stop the router") as caught:
            await call()
        assert str(file) in str(caught.value)


@pytest.mark.parametrize("suffixes", [["-wal"], ["-shm"], ["-wal", "-shm", ".lock"]])
async def test_a_clean_stop_keeps_everything_if_only_side_files_were_deleted(start, path, suffixes):
    store = await start()
    await store.hold(["team"])
    await store.commit([Changes("team", 0, add=[JOB])])
    for suffix in suffixes:
        Path(f"{path}{suffix}").unlink()
    await store.stop()
    assert await (await start()).read_jobs("team") == [JOB]


async def test_stopping_on_a_deleted_file_does_not_harm_its_successor(start, path):
    old = await start()
    await old.hold(["team"])
    for file in path.parent.iterdir():
        file.unlink()
    new = await start()
    await new.hold(["team"])
    await new.commit([Changes("team", 0, add=[JOB])])
    await old.stop()
    await new.hold(["team"])
    assert summary_elsewhere(path) == str(StoreSummary({"team": {"message": 1}}, is_served=True))
