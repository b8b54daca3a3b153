"""A store that the released commit wrote opens with its roles, history and waiting work."""

import json
import os
import shutil
import sys
from importlib.resources import files
from pathlib import Path

import anyio
import psycopg
import pytest
import released
import released_deployment
from delivery_rig import Platform, Rig
from fake_chat_endpoint import FakeEndpoint
from released_deployment import ROOM, deployment, speaker

from channel_sdk import Attachment
from router_core import notices
from router_core.testing import Harness

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "postgres":
        return {"use": "postgres", "url": request.getfixturevalue("database")}
    return {"use": "sqlite", "path": str(tmp_path / "router.db")}


async def fill_as_released(folder, store, url):
    sources = os.pathsep.join(map(str, released.extract(folder).glob("**/src")))
    command = [sys.executable, released_deployment.__file__, json.dumps(store), url]
    done = await anyio.run_process(command, env=os.environ | {"PYTHONPATH": sources}, stderr=None)
    result = json.loads(done.stdout)
    assert result["source"].startswith(str(folder))
    return result["code"]


async def test_roles_history_and_waiting_work_survive_the_upgrade(store, tmp_path):
    async with FakeEndpoint() as endpoint:
        endpoint.key, url = "", f"{endpoint.url}/v1"
        endpoint.rule = lambda body: body["messages"][-1]["content"] == "hang" and ["hang"]
        code = await fill_as_released(tmp_path / "released", store, url)
        if store["use"] == "postgres":
            with psycopg.connect(store["url"]) as connection:
                connection.execute("CREATE PUBLICATION everything FOR ALL TABLES")

        endpoint.rule = lambda _: None
        async with deployment(store, url) as chat:
            await chat.settle()
            sent = sorted((each.chat_id, each.text) for each in chat.channel.sent)
            assert sent == [("1001", "an unsent reply"), ("1002", "Hello"), ("1002", "Hello")]
            assert endpoint.sent() == ["my locker is 4417", "Hello", "hang", "Hello", "which locker?"]

            assert (await chat.say("hello", **speaker("1003"))).outcome == "blocked"
            assert (await chat.say(f"/approve {code}", **speaker("1001"))).role == "admin"
            assert (
                await chat.say("@Clawia when is lunch?", **speaker("1004", **ROOM))
            ).outcome == "triggered"
            assert all(line in endpoint.sent()[0] for line in ("lunch is at noon", "note that"))


def fill_from_sample(url, folder):
    """The rows of SQLite's sample, in PostgreSQL's tables of format 1. Both stores held the same bodies."""
    sample = Rig(shutil.copy(Path(__file__).parents[1] / "stores/format_1_unfinished.sqlite", folder))
    with psycopg.connect(url, options="-c search_path=channel_router") as connection:
        connection.execute(files("channel_router_postgres").joinpath("format_1.sql").read_text("utf-8"))
        connection.execute("UPDATE store_format SET version = 1")
        for job in sample.query("SELECT channel, id, posted, kind, body, data FROM jobs ORDER BY position"):
            connection.execute("INSERT INTO jobs VALUES (DEFAULT, %s, %s, %s = 1, %s, %s, %s)", job)
        for seen in sample.query("SELECT key, seen_at FROM seen"):
            connection.execute("INSERT INTO seen VALUES (%s, %s)", seen)


async def test_every_kind_of_work_of_format_1_is_finished_on_postgres(database, tmp_path):
    fill_from_sample(database, tmp_path)
    async with Harness(channel=(platform := Platform()), store={"use": "postgres", "url": database}) as chat:
        assert (await chat.say("again", chat_id="sending", id="s1")).outcome == "duplicate"
    assert platform.heard() == "waiting 1 한글 \x00 2"
    assert platform.heard("acting") == notices.INTERRUPTED
    assert platform.heard("sending") == "piece two piece three"
    assert ("sending", "piece two", "66f95987-8798-41c3-8bbe-e1f0a62aa98c") in platform.tries
    assert platform.attachments == [Attachment("a.bin", "application/octet-stream", b"\x00\xff")]
    [turn] = [turn for turn in chat.agent.turns if turn.message.chat_id == "room"]
    assert (turn.id, turn.context[0].content) == ("0f5f69cddf585afc0377", "disk is full")
    assert (platform.heard("room"), platform.heard("kicked")) == ("@Clawia why?", "")
    with psycopg.connect(database) as connection:
        assert connection.execute("SELECT kind FROM channel_router.jobs").fetchall() == [("failed",)]
