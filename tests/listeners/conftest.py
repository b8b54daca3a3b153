import asyncio
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

sys.path.append(str(Path(__file__).with_name("plugins")))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def brisk_uvicorn(monkeypatch):
    """Uvicorn's stop polls in tenths of a second, which would be most of the time of each test."""
    brisk = SimpleNamespace(**vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 10)})
    monkeypatch.setattr("uvicorn.server.asyncio", brisk)
