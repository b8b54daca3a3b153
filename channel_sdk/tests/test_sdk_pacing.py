"""`Pacer` and `Backoff`, on a clock that the tests move."""

from types import SimpleNamespace

import anyio
import pytest

from channel_sdk import Backoff, Pacer, TemporaryError
from channel_sdk._pacing import MAX_PACED_KEYS

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def clock(monkeypatch):
    """Stands still, as it does for calls that come at once, and notes when each would have started."""
    clock = SimpleNamespace(now=0, starts=[])

    async def sleep_until(deadline):
        clock.starts.append(deadline)

    monkeypatch.setattr(anyio, "current_time", lambda: clock.now)
    monkeypatch.setattr(anyio, "sleep_until", sleep_until)
    return clock


async def test_a_burst_is_spread_over_periods(clock):
    pacer = Pacer(2, 5)
    for _ in range(5):
        await pacer.wait()
    assert clock.starts == [0, 0, 5, 5, 10]


async def test_the_period_slides_and_idle_time_is_not_saved_up(clock):
    pacer = Pacer(2, 5)
    for clock.now in (0, 4, 4, 6, 100, 100, 100):
        await pacer.wait()
    assert clock.starts == [0, 4, 5, 9, 100, 100, 105]


async def test_a_long_wait_is_left_to_the_router_and_takes_no_place(clock):
    pacer = Pacer(1, 30)
    await pacer.wait()
    clock.now = 10
    with pytest.raises(TemporaryError) as error:
        await pacer.wait()
    assert error.value.retry_after == 20
    clock.now = 30
    await pacer.wait()
    assert clock.starts == [0, 30]


async def test_keys_are_paced_apart_and_the_least_used_is_forgotten(clock):
    pacer = Pacer(1, 1)
    for key in ["busy", "idle", "busy", *range(MAX_PACED_KEYS - 1), "busy", "idle"]:
        await pacer.wait(key)
    assert (clock.starts[:3], clock.starts[-2:]) == ([0, 0, 1], [2, 0])


def test_a_pace_of_no_calls_is_refused():
    with pytest.raises(ValueError, match="count"):
        Pacer(0, 1)


def test_backoff_doubles_up_to_its_longest_with_jitter():
    backoff = Backoff(first=1, longest=10)
    ceilings = [1, 2, 4, 8] + [10] * 2000
    delays = [backoff.next_delay() for _ in ceilings]
    assert all(ceiling / 2 <= delay <= ceiling for delay, ceiling in zip(delays, ceilings, strict=True))
    assert len(set(delays[4:])) > 1
    backoff.reset()
    assert backoff.next_delay() <= 1
