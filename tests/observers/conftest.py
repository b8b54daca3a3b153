import os
import sys
from pathlib import Path

import pytest

# The fake receiver, and the rig that runs the command.
ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "reference_plugins/observers/otel/tests"), str(ROOT / "tests/cli")]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    """The machine's own settings must not send a test's spans anywhere else."""
    for name in [name for name in os.environ if name.startswith("OTEL_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    # Far longer than any test waits, so that only the observer itself can give a hung receiver up.
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
