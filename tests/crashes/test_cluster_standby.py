"""What a node does for a channel that another holds. The program that embeds a router is this process."""

import json

import anyio
import psycopg
import pytest
from crash_nodes import PLUGINS
from crash_platform import PATIENCE, REPLY, until

from channel_sdk import TemporaryError, WebhookRequest, hookimpl
from router_core import Router, notices

pytestmark = pytest.mark.anyio


@pytest.fixture
def config(fleet, database, monkeypatch):
    monkeypatch.syspath_prepend(PLUGINS)
    return fleet.config(["hook"], store={"use": "postgres", "url": database})


async def post(router, message):
    request = WebhookRequest("POST", {}, json.dumps(message).encode(), {})
    return (await router.handle_webhook("hook", request)).status


def stored_bodies(database):
    with psycopg.connect(database) as connection:
        return [body for (body,) in connection.execute("SELECT body FROM channel_router.jobs")]


async def test_webhooks_and_send_response_reach_the_owner(fleet, platform, config):
    owner, other = (fleet.add(["hook"], store=config["store"]) for _ in range(2))
    await owner.start()
    await other.start()
    async with Router.from_config(config) as embedded:
        first, second, third = (platform.say("hook", "dm") for _ in range(3))
        assert await other.post("hook", first) == 200
        assert await owner.post("hook", second) == 200
        assert await post(embedded, third) == 200
        assert await owner.post("hook", first) == 200  # de-duplication is shared
        await platform.all_answered()
        for word in ("four", "five"):
            await embedded.send_response("hook", "dm", word)
        chat = platform.chats["hook", "dm"]
        await until(lambda: "five" in chat.gists, "the program's messages")
        assert first["id"] in await other.subcommand("why", "--json")
        await other.stop()
    await owner.stop()

    assert platform.audit() == {("hook", "dm"): []}
    assert chat.gists == [*REPLY * 3, "four", "five"]
    assert {piece.pid for piece in chat.shown} == {owner.pid}


async def test_no_node_stores_a_strangers_text(platform, config, database):
    config["channels"]["hook"]["trigger"] = {"allow_from": ["jun"]}
    async with Router.from_config(config) as owner, Router.from_config(config) as other:
        for router in (other, owner):
            decisions = []
            router.subscribe(decisions.append)
            assert await post(router, platform.say("hook", "dm", "a stranger's words")) == 200
            assert stored_bodies(database) == []
            assert [decision.outcome for decision in decisions] == ["not_allowed"]


async def test_the_limit_of_a_chat_holds_for_what_other_nodes_store(platform, config):
    class Stuck:
        @hookimpl
        async def review(self, message):
            await anyio.sleep_forever()

    config["router"] = {"max_waiting_per_chat": 3, "drain_seconds": 0}
    async with Router.from_config(config) as owner, Router.from_config(config) as other:
        owner.add_layer("stuck", Stuck(), timeout=PATIENCE)
        owner.set_prompt_guardian("stuck")
        owner.subscribe((decisions := []).append)
        for _ in range(5):
            assert await post(other, platform.say("hook", "dm")) == 200
        await until(lambda: len(decisions) == 2 and platform.sends, "the overload and its notice")
        assert [decision.outcome for decision in decisions] == ["overloaded"] * 2
        assert owner.status()[0].waiting_messages == 3
        assert platform.chats["hook", "dm"].gists == [notices.OVERLOADED]


async def test_a_full_channel_pushes_back_on_every_node(platform, config):
    config["router"] = {"max_waiting_per_channel": 2, "drain_seconds": 0}
    async with Router.from_config(config) as owner, Router.from_config(config) as other:
        for _ in range(2):
            waiting = platform.say("hook", "dm", "wait")
            assert await post(other, waiting) == 200

        async def status_becomes(status):
            with anyio.fail_after(PATIENCE):
                while await post(other, waiting) != status:  # a duplicate, which takes no room
                    await anyio.sleep(0.1)

        await status_becomes(503)
        assert await post(owner, waiting) == 503
        with pytest.raises(TemporaryError, match="is full"):
            await other.send_response("hook", "dm", "refused")
        platform.go_on.set()
        await status_becomes(200)
