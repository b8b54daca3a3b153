import os

import pytest
from fake_otlp_receiver import FakeReceiver


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    """The machine's own settings must not send a test's spans anywhere else."""
    for name in [name for name in os.environ if name.startswith("OTEL_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def receiver():
    async with FakeReceiver() as receiver:
        yield receiver
