"""A real router on a SQLite file that is in trouble."""

import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import anyio
import pytest
from delivery_rig import LONG, PIECES, SlowLayer, post, status, until

from channel_sdk import Attachment, TemporaryError
from router_core import StartError, notices

pytestmark = pytest.mark.anyio


def locked(rig):
    return rig.locked()


@contextmanager
def disk_full(rig):
    """No file of this process can grow past the size that the write-ahead log has now."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path(f"{rig.path}-wal").stat().st_size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


troubles = pytest.mark.parametrize(("trouble", "cause"), [(locked, "is locked"), (disk_full, "may be full")])


@troubles
async def test_emit_waits_until_the_trouble_has_passed(rig, trouble, cause, caplog):
    acknowledged = anyio.Event()

    async def emit():
        await chat.emit("hello", id="1")
        acknowledged.set()

    async with rig.router() as chat:
        await chat.say("before")
        async with anyio.create_task_group() as tasks:
            with trouble(rig):
                tasks.start_soon(emit)
                await until(lambda: status(chat).store_error)
                assert cause in status(chat).store_error
                assert not chat.router.is_ready
                assert not acknowledged.is_set()
        await chat.settle()
        await until(lambda: chat.router.is_ready)
    assert chat.channel.texts == ["before", "hello"]
    assert cause in caplog.text


@troubles
async def test_a_webhook_is_refused_and_readiness_returns_with_no_traffic(rig, trouble, cause):
    async with rig.router() as chat:
        await chat.say("before")
        with trouble(rig):
            assert await post(chat, "hello", id="1") == 503
            with pytest.raises(TemporaryError, match=cause):
                await chat.router.send_response("test", "chat", "refused")
            assert not chat.router.is_ready
        await until(lambda: chat.router.is_ready)  # a load balancer sends nothing until then
        assert await post(chat, "hello", id="1") == 200
        await chat.settle()
    assert chat.channel.texts == ["before", "hello"]


@troubles
async def test_a_chat_stops_at_a_send_that_cannot_be_recorded(rig, trouble, cause):
    go_on = anyio.Event()
    async with rig.router() as chat:
        chat.channel.troubles["chat"].append(go_on.wait)
        await chat.emit(LONG)
        await until(lambda: chat.channel.tries)
        with trouble(rig):
            go_on.set()
            await until(lambda: chat.channel.sent and cause in (status(chat).store_error or ""))
            assert chat.channel.texts == PIECES[:1]
        await chat.settle()
    assert (chat.channel.texts, rig.jobs) == (PIECES, [])


async def test_files_that_are_deleted_are_noticed_with_no_traffic_and_nothing_more_is_accepted(rig, caplog):
    async with rig.router() as chat:
        await chat.say("before")
        for file in rig.path.parent.iterdir():
            file.unlink()
        with anyio.fail_after(5):
            await until(lambda: not chat.router.is_ready)
        assert "was deleted or replaced" in status(chat).store_error
        assert "was deleted or replaced" in caplog.text
        assert await post(chat, "hello") == 503
    assert chat.channel.texts == ["before"]


async def test_a_second_router_is_refused_and_harms_nothing(rig):
    async with rig.router() as chat:
        with pytest.raises(StartError, match="another router is running"):
            await rig.router().__aenter__()
        await chat.say("hello")
    assert chat.channel.texts == ["hello"]


async def test_a_newer_or_a_damaged_file_stops_start_up_untouched(rig):
    async with rig.router():
        pass
    rig.query("PRAGMA user_version = 3")
    for content, cause in [(rig.path.read_bytes(), "from a newer"), (b"x" * 8_192, "is damaged")]:
        rig.path.write_bytes(content)
        with pytest.raises(StartError, match=cause):
            await rig.router().__aenter__()
        assert rig.path.read_bytes() == content


@pytest.mark.parametrize("kind", ["message", "turn", "send", "order", "from the future"])
async def test_a_job_that_cannot_be_read_stays_and_stops_no_other(rig, kind, caplog):
    async with rig.router(layer=SlowLayer()) as chat:
        await chat.emit("one")
        await chat.emit("two")
    rig.query("UPDATE jobs SET kind = ?, body = '{\"a\": 1}' WHERE body LIKE '%\"one\"%'", kind)
    async with rig.router() as chat:
        await chat.settle()
    assert (chat.channel.texts, rig.jobs) == (["two"], [kind])
    assert "stays in the store" in caplog.text


async def test_the_work_in_a_file_of_format_1_is_finished(rig):
    """Never write this fixture anew: it stands for the files that users have."""
    shutil.copy(Path(__file__).with_name("format_1_unfinished.sqlite"), rig.path)
    assert set(rig.jobs) == {"message", "turn", "send", "failed"}
    async with rig.router(after=60) as chat:
        await chat.settle()
        assert (await chat.say("again", chat_id="sending", id="s1")).outcome == "duplicate"
    platform = chat.channel
    assert platform.heard() == "waiting 1 한글 \x00 2"
    assert platform.heard("acting") == notices.INTERRUPTED
    assert platform.heard("sending") == "piece two piece three"
    assert platform.attachments == [Attachment("a.bin", "application/octet-stream", b"\x00\xff")]
    assert platform.heard("room") == "@Clawia why?"
    [turn] = [turn for turn in chat.agent.turns if turn.message.chat_id == "room"]
    assert (turn.id, [message.content for message in turn.context]) == (
        "0f5f69cddf585afc0377",
        ["disk is full"],
    )
    assert ("sending", "piece two", "66f95987-8798-41c3-8bbe-e1f0a62aa98c") in platform.tries
    assert (platform.heard("kicked"), rig.jobs) == ("", ["failed"])


async def test_the_work_in_a_file_of_format_2_is_finished(rig):
    """Never write this fixture anew either. It is what a kill left, at the start of the harness's clock."""
    shutil.copy(Path(__file__).with_name("format_2_unfinished.sqlite"), rig.path)
    assert rig.jobs == ["message"] * 2 + ["turn"] * 3 + ["send"] * 2 + ["failed"]
    async with rig.router(after=60, layer=(layer := SlowLayer())) as chat:
        platform = chat.channel
        assert await chat.clock.next_sleep() == 540, "the rest of the platform's `retry_after`"
        assert rig.query(
            "SELECT json_extract(body, '$.tries') FROM jobs WHERE id = '1888c6410631dafc55ce'"
        ) == [(2,)]
        layer.go_on.set()
        await until(lambda: rig.jobs == ["send", "send", "failed"])
        assert platform.heard("sending") == ""
        chat.clock.advance(540)
        assert (await chat.say("again", chat_id="sending", id="s1")).outcome == "duplicate"
    assert platform.heard() == "waiting 1 한글 \x00 2"
    assert platform.heard("sending") == "piece two piece three"
    assert ("sending", "piece two", "174ce6b5-0f9c-4e37-a9cd-257513a1387d") in platform.tries
    assert [sent.thread_id for sent in platform.sent if sent.chat_id == "room"] == ["t1"]
    [turn] = [turn for turn in chat.agent.turns if turn.message.chat_id == "room"]
    assert (turn.id, turn.session_id) == ("b93e3d387e8a826f09d9", "9dc23fce7a0cf9198e1545d92b02c894")
    assert [(message.sender_id, message.content) for message in turn.context] == [("jun", "disk is full")]
    assert platform.heard("stopping") == "first"
    assert [ended.reason for ended in chat.turn_endings if ended.result == "stopped"] == ["before it began"]
    assert (platform.heard("kicked"), rig.jobs) == ("", ["failed"])
    await rig.outbox("retry", "--all")
    async with rig.router(after=600) as chat:
        await chat.settle()
    assert (chat.channel.texts, rig.jobs) == (["unheard"], [])
