from contextlib import AsyncExitStack

import psycopg
import pytest
from postgres_server import PASSWORD, pgbouncer, postgres_server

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
def pooled_url(server):
    """The way through a PgBouncer in transaction mode, which has one session for all its clients."""
    with pgbouncer(server, size=1) as port:
        yield server.url(port=port)


@pytest.fixture
def guest_url(server, sql):
    """Gives the URL of a role that may read and write the store, and owns none of it."""

    def grant():
        sql("GRANT USAGE ON SCHEMA channel_router TO guest")
        sql("GRANT ALL ON ALL TABLES IN SCHEMA channel_router TO guest")
        return server.url().replace("//test:", "//guest:")

    sql(f"CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'")
    yield grant
    sql("DROP OWNED BY guest; DROP ROLE guest")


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
