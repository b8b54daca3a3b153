"""`Reconnector`, with its waits noted and skipped."""

import anyio
import pytest

from channel_sdk import FatalError, PermanentError, Reconnector, TemporaryError
from channel_sdk.testing import FakeHost

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def waits(monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(anyio, "sleep", sleep)
    return waits


def failing(*steps):
    """An attempt that raises each error in turn, calls each function, and then succeeds."""
    steps = list(steps)

    async def attempt():
        while steps:
            if isinstance(step := steps.pop(0), Exception):
                raise step
            step()
        return "done"

    return attempt


async def test_failures_are_tried_again_with_backoff_or_after_the_time_asked(waits):
    reconnector = Reconnector(FakeHost(), "the socket", errors=(KeyError,))
    attempt = failing(OSError(), TemporaryError("slow down", 30), KeyError(), TimeoutError())
    assert await reconnector.run(attempt) == "done"
    assert 0.25 <= waits[0] <= 0.5 <= waits[2] <= 1 <= waits[3] <= 2
    assert waits[1] == 30


@pytest.mark.parametrize(
    ("last", "cause", "asked"),
    [(TimeoutError(), "TimeoutError", None), (TemporaryError("busy", 9), "busy", 9)],
)
async def test_the_fifth_failure_in_a_row_goes_to_the_router_with_its_cause(waits, last, cause, asked):
    with pytest.raises(TemporaryError, match=f"^the socket keeps failing: {cause}$") as error:
        await Reconnector(FakeHost(), "the socket").run(failing(*[OSError()] * 4, last))
    assert (len(waits), error.value.retry_after) == (4, asked)


@pytest.mark.parametrize(("asked", "bounded"), [(301, 301), (1e12, 24 * 3600)])
async def test_a_long_wait_is_bounded_and_left_to_the_router(waits, asked, bounded):
    with pytest.raises(TemporaryError, match="busy") as error:
        await Reconnector(FakeHost(), "the socket").run(failing(TemporaryError("busy", asked)))
    assert (waits, error.value.retry_after) == ([], bounded)


@pytest.mark.parametrize("asked", [0, -3, float("nan"), "30"])
async def test_a_time_that_is_no_wait_gets_the_backoff(waits, asked):
    await Reconnector(FakeHost(), "the socket").run(failing(TemporaryError("busy", asked)))
    assert 0.25 <= waits[0] <= 0.5


async def test_a_reset_or_a_success_begins_the_count_and_the_backoff_anew(waits):
    reconnector, four = Reconnector(FakeHost(), "the socket"), [OSError()] * 4
    await reconnector.run(failing(*four, reconnector.reset, *four))
    await reconnector.run(failing(*four))
    assert [wait <= 0.5 for wait in waits] == [True, False, False, False] * 3


@pytest.mark.parametrize("error", [FatalError("revoked"), PermanentError("gone"), KeyError()], ids=repr)
async def test_other_errors_pass_at_once(waits, error):
    with pytest.raises(type(error)):
        await Reconnector(FakeHost(), "the socket").run(failing(error))
    assert waits == []
