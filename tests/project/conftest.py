import pytest
from released import extract


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return extract(tmp_path_factory.mktemp("released"))
