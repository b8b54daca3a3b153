"""What the SQLite store promises about its file, and how it meets a bad one."""

import os
import random
import re
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

import anyio
import pytest

from channel_sdk import Changes, FatalError, Job, TemporaryError
from router_core.stores import sqlite

pytestmark = pytest.mark.anyio

NOW = 1_800_000_000
DAY = 86_400
JOB = Job("1", "message", {"text": "hello"})


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a store?#%.db"


@asynccontextmanager
async def opened(path, **settings):
    store = sqlite.create(sqlite.Config(path, **settings))
    try:
        await store.start()
        yield store
    finally:
        await store.stop()


async def post(store, now=NOW, **fields):
    [is_new] = await store.commit([Changes("team", now, **fields)])
    return is_new


async def refusal(path):
    with pytest.raises(FatalError) as caught:
        async with opened(path) as store:
            await store.read_jobs("team")
    assert str(path) in str(caught.value)
    return str(caught.value)


@contextmanager
def other_program(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        yield connection


def modes(folder):
    return {file.name.rpartition(".db")[2]: file.stat().st_mode & 0o777 for file in folder.iterdir()}


async def test_format_1_opens_whole(path):
    shutil.copy(Path(__file__).with_name("format_1.sqlite"), path)
    async with opened(path) as store:
        holdings = await store.hold(["team", "desk"])
        assert holdings.posted == {"desk"}
        assert await store.take_jobs("team", holdings.held["team"], False) == [
            Job("b", "turn", {"text": "nul \x00, lone \ud800, 한글"}),
            Job("a", "send", {"filename": "a.bin"}, b"\x00\xff"),
        ]
        assert await store.take_jobs("desk", holdings.held["desk"], True) == [JOB]
        assert await store.read_records(None, 10) == [
            (2, {"outcome": "blocked"}),
            (1, {"outcome": "triggered"}),
        ]
        assert await store.read_values("roles", "", NOW) == {"mara": '"admin"', "code": "7"}
        assert await store.read_values("roles", "", NOW + 60) == {"mara": '"admin"'}
        await store.prune(NOW + 8 * DAY)
        assert not await post(store, once=bytes(range(16)))


async def test_every_file_is_the_owners_alone(path):
    private = {"": 0o600, "-wal": 0o600, "-shm": 0o600, ".lock": 0o600}
    for _ in ("new", "restored from a backup"):
        async with opened(path) as store:
            await store.hold(["team"])
            assert modes(path.parent) == private
        path.chmod(0o644)


async def test_a_killed_router_loses_nothing_and_leaves_no_lock(path):
    script = f"""if True:
        import anyio, pathlib
        from channel_sdk import Changes, Job
        from router_core.stores import sqlite

        async def main():
            store = sqlite.create(sqlite.Config(pathlib.Path({str(path)!r})))
            await store.start()
            await store.hold(["team"])
            await store.commit([Changes("team", 0, add=[Job("1", "message", {JOB.body!r})])])
            print(flush=True)
            await anyio.sleep_forever()

        anyio.run(main)
    """
    alias = path.with_name("alias")
    alias.symlink_to(path)
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as router:
        try:
            assert router.stdout.readline()
            async with opened(alias) as second:
                with pytest.raises(FatalError, match="another router is running"):
                    await second.hold(["team"])
                router.kill()
                router.wait()
        finally:
            router.kill()
    async with opened(path) as store:
        await store.hold(["team"])
        assert await store.read_jobs("team") == [JOB]


async def test_several_create_one_file_together(path):
    async def open_and_post(number):
        async with opened(path) as store:
            await post(store, records=[{"n": number}])

    async with anyio.create_task_group() as tasks:
        for number in range(4):
            tasks.start_soon(open_and_post, number)
    async with opened(path) as store:
        assert len(await store.read_records(None, 10)) == 4


async def test_stop_stores_what_was_asked_for(path):
    async with opened(path) as store:
        with anyio.CancelScope() as scope:
            scope.cancel()
            await post(store, add=[JOB])
    with pytest.raises(FatalError, match="closed"):
        await post(store, add=[JOB])
    async with opened(path) as store:
        assert await store.read_jobs("team") == [JOB]


@pytest.mark.parametrize("crashed", [False, True])
async def test_a_newer_format_is_refused_untouched(path, crashed):
    original = path.with_name("original")
    async with opened(original):
        pass
    with other_program(original) as newer:
        newer.execute("PRAGMA user_version = 3")
        if not crashed:
            newer.close()
        files = [Path(shutil.copy(original, path))]
        if crashed:
            files.append(Path(shutil.copy(f"{original}-wal", f"{path}-wal")))
    before = [file.read_bytes() for file in files]
    assert "format 3, from a newer" in await refusal(path)
    assert [file.read_bytes() for file in files] == before


async def test_another_programs_database_is_refused_untouched(path):
    with other_program(path) as connection:
        connection.execute("CREATE TABLE recipes (name)")
    before = path.read_bytes(), modes(path.parent)
    assert "another program's database" in await refusal(path)
    assert (path.read_bytes(), modes(path.parent)) == before


@pytest.mark.parametrize("intact_bytes", [0, 100, 4096])
async def test_a_damaged_file_is_named_so(path, intact_bytes):
    async with opened(path) as store:
        await post(store, add=[JOB])
    content = path.read_bytes()
    path.write_bytes(content[:intact_bytes].ljust(len(content), b"x"))
    assert "is damaged" in await refusal(path)


async def test_a_path_that_cannot_be_a_file_is_refused(tmp_path):
    assert "No such file or directory" in await refusal(tmp_path / "missing" / "router.db")
    assert "Is a directory" in await refusal(tmp_path)


def test_a_read_only_file_is_named_so():
    script = """if True:
        import anyio, os, pathlib, sys
        from router_core.stores import sqlite

        async def main():
            if os.getuid() == 0:
                os.setuid(65534)  # No file is read-only to root.
            await sqlite.create(sqlite.Config(pathlib.Path(sys.argv[1]))).start()

        anyio.run(main)
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        (path := Path(folder, "router.db")).touch(0o444)
        result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert re.search("FatalError: .*router.db.* read-only", result.stderr)


@contextmanager
def locked(path):
    with other_program(path) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def unable_to_grow(_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("trouble", "cause"), [(locked, "is locked"), (unable_to_grow, "disk may be full")])
async def test_trouble_that_passes_stores_nothing_meanwhile(path, trouble, cause):
    fields = {"once": bytes(16), "add": [Job("1", "message", JOB.body, bytes(1_500_000))]}
    async with opened(path) as store:
        with trouble(path), pytest.raises(TemporaryError, match=cause):
            await post(store, **fields)
        assert await store.read_jobs("team") == []
        assert await post(store, **fields)
        assert await store.read_jobs("team") == [JOB]


@pytest.mark.parametrize("occasion", ["prune", "stop"])
async def test_deleted_text_leaves_every_file(path, occasion):
    chance = random.Random(1)

    def job(number):
        return Job(str(number), "message", {"text": f"<{number}>" * chance.choice([1, 5, 20, 60, 150, 1500])})

    async with opened(path) as store:
        await store.hold(["team"])
        waiting = set()
        # A backlog that grows and shrinks at random makes SQLite move rows between pages.
        for first in range(0, 6_000, 200):
            changed = chance.sample(sorted(waiting), len(waiting) // 5)
            waiting.update(added := range(first, first + 200))
            await post(store, add=[job(number) for number in added], update=[job(n) for n in changed])
            waiting.difference_update(done := chance.sample(sorted(waiting), 170))
            await post(store, remove=[str(number) for number in done])
        await (store.prune(NOW) if occasion == "prune" else store.stop())
        # Another process reads them, because closing a file here would drop the store's locks.
        content = subprocess.check_output(["cat", *path.parent.iterdir()])
    assert {int(number) for number in re.findall(rb"<(\d+)>", content)} == waiting


async def test_the_file_levels_off_past_the_window(path):
    chance, sizes = random.Random(1), []
    async with opened(path, max_records=500) as store:
        for day in range(24):
            async with anyio.create_task_group() as tasks:
                for _ in range(600):
                    changes = Changes("team", NOW + day * DAY, once=chance.randbytes(16), records=[JOB.body])
                    tasks.start_soon(store.commit, [changes])
            await store.prune(NOW + day * DAY)
            sizes.append(path.stat().st_size)
    assert sizes[8] > 2 * sizes[1]
    assert sizes[23] < 1.1 * sizes[11]


async def test_a_backup_beside_the_router_is_a_store(path):
    backup = path.with_name("backup")
    async with opened(path) as store:
        await post(store, add=[JOB])
        with other_program(path) as connection:
            connection.execute("VACUUM INTO ?", [os.fspath(backup)])
    async with opened(backup) as store:
        assert await store.read_jobs("team") == [JOB]


async def test_a_duplicate_and_a_body_that_is_not_json_spoil_no_other_commit_of_their_round(path):
    results = {}

    async def commit(name, body, once):
        try:
            results[name] = await post(store, add=[Job(name, "message", body)], once=once)
        except TypeError:
            results[name] = "refused"

    async with opened(path) as store:
        await post(store, once=b"a" * 16)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(commit, "bad", {"text": object()}, b"b" * 16)
            tasks.start_soon(commit, "old", {}, b"a" * 16)
            tasks.start_soon(commit, "new", {}, b"b" * 16)
        assert results == {"bad": "refused", "old": False, "new": True}
        assert [job.id for job in await store.read_jobs("team")] == ["new"]
