from contextlib import AsyncExitStack

import pytest
from fake_chat_endpoint import FakeEndpoint

from channel_router_openai import Config, create
from channel_sdk import Secret
from channel_sdk.testing import FakeHost, FakeTurn


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def endpoint():
    async with FakeEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
async def site():
    from mcp_site import Site  # only for the tests that need the slow import

    async with Site() as site:
        yield site


@pytest.fixture
def host(endpoint):
    return FakeHost(secrets=[endpoint.key])


@pytest.fixture
async def start(endpoint, host):
    async def start(**settings):
        usual = {"model": "small", "base_url": f"{endpoint.url}/v1", "api_key": Secret(endpoint.key)}
        agent = create(Config(**usual | settings), host)
        stack.push_async_callback(agent.stop)
        await agent.start()
        return agent

    async with AsyncExitStack() as stack:
        yield start


@pytest.fixture
def start_streaming(start, endpoint):
    """Like `start`, for an agent that has had the one plain response after which it streams."""

    async def start_streaming(**settings):
        agent, turn = await start(**settings), FakeTurn()
        script, endpoint.script = endpoint.script, []
        await agent.respond(turn)
        await agent.forget_session(turn.session_id)
        endpoint.script, endpoint.requests, endpoint.headers = script, [], []
        return agent

    return start_streaming
