"""Nodes on one PostgreSQL that are configured with different channels."""

import pytest

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]


async def test_a_channel_is_left_over_only_once_no_live_node_serves_it(fleet, database):
    store = {"use": "postgres", "url": database}
    first, second = fleet.add(["plain1"], store=store), fleet.add(["plain2"], store=store)
    await first.start()
    await first.subcommand("users", "set", "plain1", "eve", "blocked")
    await first.subcommand("status")
    await second.start()
    assert "not configured" not in second.log + await second.subcommand("status")

    await first.kill()
    assert "channel 'plain1' is not configured" in await second.subcommand("status")
    assert "Dropped 1 role (1 blocked)" in await second.subcommand("leftovers", "drop", "plain1")
    assert await second.subcommand("leftovers") == "Nothing is left over.\n"
