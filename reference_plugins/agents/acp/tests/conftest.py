import pytest


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"  # The protocol's library runs on nothing else.
