import sys
from pathlib import Path

import pytest
from crash_nodes import Fleet
from crash_platform import fake_platform

sys.path += [
    str(Path(__file__).parents[2] / each)
    for each in (
        "reference_plugins/stores/postgres/tests",
        "reference_plugins/agents/openai/tests",
        "tests/authoring",
        "tests/project",
        "tests/stores",
    )
]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def server():
    from postgres_server import postgres_server

    with postgres_server() as running:
        yield running


@pytest.fixture
def database(server):
    """The URL of an empty database."""
    if not server.is_running:  # a test failed while it had the server stopped
        server.start()
    return server.new_database()


@pytest.fixture
async def platform():
    async with fake_platform() as platform:
        yield platform


@pytest.fixture
async def fleet(tmp_path, platform):
    fleet = Fleet(tmp_path, platform)
    try:
        yield fleet
    finally:
        await fleet.close()
    for node in fleet.nodes:
        print(*[line for line in node.log.splitlines() if "ERROR" in line][-20:], sep="\n")
        assert "Traceback" not in node.log, node.log[node.log.index("Traceback") :][:5000]
