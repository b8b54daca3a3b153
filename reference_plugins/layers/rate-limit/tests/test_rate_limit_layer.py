import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import channel_router_rate_limit
from channel_router_rate_limit import Config, create
from channel_sdk import Allow
from channel_sdk.testing import LayerConformance, make_message

pytestmark = pytest.mark.anyio
START = datetime(2026, 5, 4, tzinfo=UTC)
YEAR = 365 * 86_400
CHAT_LOG = Path(__file__).parents[5] / "shared/data/ubuntu-chat.jsonl"


@pytest.fixture
def anyio_backend():
    return "asyncio"


class TestConformance(LayerConformance):
    plugin = "rate-limit"


async def passed(layer, times, **fields):
    """Count the messages that pass, of one sent at each of these seconds."""
    messages = [make_message(timestamp=START + timedelta(seconds=at), **fields) for at in times]
    return sum([isinstance(await layer.check_rate(message), Allow) for message in messages])


async def test_a_paste_passes_and_a_flood_does_not():
    layer = create(Config())
    assert await passed(layer, [0] * 10) == 10
    assert await passed(layer, [0] * 100) == 5


async def test_tokens_come_back_at_the_rate_and_up_to_the_burst():
    layer = create(Config(burst=3, per_minute=6))
    assert await passed(layer, [0] * 5) == 3
    assert await passed(layer, [9]) == 0
    assert await passed(layer, [11] * 5) == 1
    assert await passed(layer, [YEAR] * 5) == 3


async def test_a_sender_has_one_bucket_on_each_channel():
    layer = create(Config(burst=1))
    assert await passed(layer, [0]) == 1
    assert await passed(layer, [0], chat_id="other") == 0
    assert await passed(layer, [0], channel_id="other") == 1
    assert await passed(layer, [0], sender_id="other") == 1


@pytest.mark.parametrize(("setting", "scope"), [("chat_burst", "chat"), ("channel_burst", "channel")])
async def test_a_crowd_meets_the_ceiling(setting, scope):
    layer = create(Config(**{setting: 4}))
    crowd = [make_message(sender_id=str(n), is_group=True, timestamp=START) for n in range(5)]
    *first, last = [await layer.check_rate(message) for message in crowd]
    assert first == [Allow()] * 4
    assert f"the {scope}'s limit of 4" in last.reason


async def test_a_refused_sender_does_not_drain_the_ceilings():
    layer = create(Config(burst=2, chat_burst=4, channel_burst=4))
    assert await passed(layer, [0] * 100, is_group=True) == 2
    assert await passed(layer, [0] * 2, is_group=True, sender_id="other") == 2


async def test_a_full_chat_costs_its_senders_nothing_elsewhere():
    layer = create(Config(burst=3, chat_burst=1))
    assert await passed(layer, [0] * 10, is_group=True) == 1
    assert await passed(layer, [0] * 10, chat_id="dm") == 2


@pytest.mark.parametrize("times", [[60, 0] * 20, [3600, 0] * 20, [90, 0, 45] * 20, range(40, 0, -1)])
async def test_time_that_steps_back_earns_nothing(times):
    assert await passed(create(Config(burst=3)), times) == 3


async def test_a_timestamp_from_the_future_does_not_end_refills():
    layer = create(Config(burst=3))
    assert await passed(layer, [0, YEAR, *range(10, 510, 10)]) == 52
    assert await passed(layer, [600] * 10) == 3


async def test_the_idlest_bucket_is_forgotten_first(monkeypatch):
    monkeypatch.setattr(channel_router_rate_limit, "MAX_BUCKETS", 5)
    layer = create(Config(burst=1))
    assert await passed(layer, [0], sender_id="idle") + await passed(layer, [0], sender_id="flood") == 2
    for n in range(10):
        await passed(layer, [0], sender_id=str(n))
        assert await passed(layer, [0], sender_id="flood") == 0
    assert await passed(layer, [0], sender_id="idle") == 1


@pytest.mark.skipif(not CHAT_LOG.exists(), reason="the Ubuntu chat log is not beside the repository")
async def test_a_busy_room_passes_almost_whole():
    layer, stopped = create(Config()), 0
    rows = [json.loads(line) for line in CHAT_LOG.read_bytes().splitlines()]
    for row in rows:
        message = make_message(**row | {"timestamp": datetime.fromisoformat(row["timestamp"])})
        stopped += not isinstance(await layer.check_rate(message), Allow)
    assert stopped <= len(rows) / 1000


@pytest.mark.parametrize("setting", ["burst", "per_minute", "chat_burst", "channel_per_minute"])
def test_a_limit_of_zero_is_refused(setting):
    with pytest.raises(ValueError, match=setting):
        Config(**{setting: 0})
