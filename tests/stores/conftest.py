import pytest
from delivery_rig import Rig


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path / "router.db")
