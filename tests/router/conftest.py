import importlib
from pathlib import Path

import pytest


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def pagers(monkeypatch):
    """Installs `pager`, `asker` and `broken`. Its value lists the pagers that have been started."""
    monkeypatch.syspath_prepend(Path(__file__).parent / "plugins")
    monkeypatch.setattr(module := importlib.import_module("router_pager"), "started", [])
    return module.started
