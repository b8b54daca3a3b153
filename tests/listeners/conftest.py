import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).with_name("plugins")))


@pytest.fixture
def anyio_backend():
    return "asyncio"
