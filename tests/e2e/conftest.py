import sys
from pathlib import Path

import pytest

# Each channel's tests have the driver of its platform.
sys.path += map(str, Path(__file__).parents[2].glob("reference_plugins/channels/*/tests"))
sys.path.append(str(Path(__file__).parents[2] / "reference_plugins/agents/openai/tests"))  # its fake endpoint


@pytest.fixture
def anyio_backend():
    return "asyncio"
