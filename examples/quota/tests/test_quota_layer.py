import asyncio

from channel_sdk.testing import LayerConformance
from router_core.testing import Harness


class TestQuota(LayerConformance):
    plugin = "quota"

    async def test_requests_at_once_do_not_exceed_it(self, tmp_path):
        chat = Harness(store={"use": "sqlite", "path": str(tmp_path / "router.db")})
        chat.router.add_layer("quota", "quota", {"per_day": 5, "per_sender": 2})
        chat.router.set_rate_limiter("quota")
        async with chat:
            await asyncio.gather(*(chat.say("hello", chat_id=str(n)) for n in range(20)))
            assert len(chat.agent.turns) == 2
            await asyncio.gather(*(chat.say("hello", chat_id=str(n), sender_id=str(n)) for n in range(20)))
            assert len(chat.agent.turns) == 5
            chat.clock.advance(86_400)
            assert (await chat.say("hello")).outcome == "triggered"
