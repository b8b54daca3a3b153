"""A store that the released commit wrote opens with its roles, history and waiting work."""

import json
import os
import sys

import anyio
import pytest
import released
import released_deployment
from fake_chat_endpoint import FakeEndpoint
from released_deployment import ROOM, deployment, speaker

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
