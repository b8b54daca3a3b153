"""The example of a daily quota, as an outside package, in two real processes on one PostgreSQL."""

import json
from collections import Counter
from datetime import UTC, datetime

import pytest
from crash_platform import until
from tutorials import EXAMPLES

pytestmark = pytest.mark.anyio

CHANNELS = ["plain1", "plain2"]
QUOTA, CHATS = 150, 100


@pytest.fixture
def quota_package(tmp_path, monkeypatch):
    source = (EXAMPLES / "quota/src/quota_layer/__init__.py").read_text()
    (installed := tmp_path / "site/quota_layer-1.dist-info").mkdir(parents=True)
    (installed / "METADATA").write_text("Name: quota-layer\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[channel_sdk.layers]\nquota = quota_layer\n")
    (installed.parent / "quota_layer.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(installed.parent))


async def test_two_nodes_together_never_exceed_the_quota(quota_package, fleet, platform, database):
    tables = {
        "security": {"rate_limiter": ["quota"]},
        "layers": {"quota": {"per_day": QUOTA, "per_sender": CHATS}},
    }
    nodes = [fleet.add([name], store={"use": "postgres", "url": database}, **tables) for name in CHANNELS]
    for node, name in zip(nodes, CHANNELS, strict=True):
        await node.start()
        await until(lambda node=node, name=name: f"channel {name!r} is up" in node.log, "its channel")
    day = datetime.now(UTC).date()
    for name in CHANNELS:
        for number in range(CHATS):
            platform.say(name, f"chat{number}")
    await until(lambda: platform.acknowledged == len(CHANNELS) * CHATS, "the messages to be accepted")
    await until(lambda: sum(len(chat.answered) for chat in platform.chats.values()) >= QUOTA, "the answers")
    for node in nodes:
        await node.stop()
    if datetime.now(UTC).date() != day:
        pytest.skip("a new day began, with a new quota")
    messages = json.loads(await nodes[0].subcommand("why", "--json", "--limit", "0"))
    assert Counter(message["outcome"] for message in messages) == {"triggered": QUOTA, "rate_limited": 50}
    assert set(platform.senders.values()) == {node.pid for node in nodes}
