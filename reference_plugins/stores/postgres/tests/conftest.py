from contextlib import AsyncExitStack

import psycopg
import pytest
from postgres_server import postgres_server

import channel_router_postgres as plugin
from channel_sdk import Secret
from channel_sdk.testing import FakeHost


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def server():
    with postgres_server() as running:
        yield running


@pytest.fixture
def sql(server):
    """Runs a statement as an administrator, in a database that has no store yet."""

    def run(statement):
        with psycopg.connect(server.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    run("DROP SCHEMA IF EXISTS channel_router CASCADE")
    return run


@pytest.fixture
async def start_node(server, sql):
    """Starts a store, which is stopped when the test ends."""
    async with AsyncExitStack() as started:

        async def start(url=None):
            store = plugin.create(plugin.Config(Secret(url or server.url())), FakeHost())
            started.push_async_callback(store.stop)
            await store.start()
            return store

        yield start
