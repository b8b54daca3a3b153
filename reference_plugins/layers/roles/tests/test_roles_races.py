"""Two nodes, or a router and the command, that write the same stored value."""

import asyncio

import pytest

from channel_router_roles import Config, create
from channel_sdk import ChannelPolicy, UsageError
from channel_sdk.testing import FakeHost, make_message

pytestmark = pytest.mark.anyio
PAIRING = Config(pairing=True)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def host():
    return FakeHost()


class Overtaken:
    """A fake storage in which `other` runs just before the first write."""

    def __init__(self, storage, other):
        self._storage, self._other = storage, other

    def __getattr__(self, name):
        async def call(*arguments, **options):
            if name in ("set", "update", "delete") and (other := self._other):
                self._other = None
                await other()
            return await getattr(self._storage, name)(*arguments, **options)

        return call


def overtaken(host, other):
    slow = FakeHost(time=host.time)
    slow.storage = Overtaken(host.storage, other)
    return create(PAIRING, slow)


async def reply(layer):
    return (await layer.admit(make_message(), ChannelPolicy("channel", "fake"), True)).reply


async def users(host, action, **arguments):
    return await create(PAIRING, host).run_verb(
        action, {"channel": "channel", "sender": "sender"} | arguments
    )


async def new_code(host):
    return (await reply(create(PAIRING, host))).split()[-1]


async def test_two_nodes_tell_a_blocked_sender_once(host):
    config = Config(blocked={"channel": ["sender"]})
    replies = await asyncio.gather(*(reply(create(config, host)) for _ in range(2)))
    assert list(filter(None, replies)) == ["You have been blocked"]


async def test_several_nodes_give_a_stranger_one_code_three_times(host):
    replies = await asyncio.gather(*(reply(create(PAIRING, host)) for _ in range(5)))
    [request] = await users(host, "pending")
    assert [text.split()[-1] for text in replies if text] == [request["code"]] * 3


async def test_a_code_that_is_denied_while_its_sender_writes_does_not_come_back(host):
    code = await new_code(host)
    assert await reply(overtaken(host, lambda: users(host, "deny", code=code))) is None
    assert await users(host, "pending") == []


async def test_an_approval_does_not_undo_a_block_that_came_between(host):
    code = await new_code(host)
    layer = overtaken(host, lambda: users(host, "set", role="blocked"))
    with pytest.raises(UsageError, match="now has the role blocked"):
        await layer.run_verb("approve", {"code": code})
    assert [row["role"] for row in await users(host, "list")] == ["blocked"]


async def test_unblocking_does_not_remove_a_role_that_came_between(host):
    await users(host, "set", role="blocked")
    layer = overtaken(host, lambda: users(host, "set", role="admin"))
    with pytest.raises(UsageError, match="now has the role admin"):
        await layer.run_chat_command("unblock", "sender", make_message(sender_id="boss"))
    assert [row["role"] for row in await users(host, "list")] == ["admin"]
