"""What a Twitch chat sees of a long reply: the fake, and a real router."""

import pytest
import twitch_driver
from served import PATIENCE

from channel_router_twitch import _sender
from router_core import Router, notices
from router_core.testing import ScriptedAgent

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("reply", [{}, {"max_pieces": 30}])
@pytest.mark.parametrize("pieces", [20, 21])
async def test_a_reply_is_cut_to_the_20_messages_that_an_account_may_send(monkeypatch, pieces, reply):
    monkeypatch.setattr(_sender, "CHAT_GAP", 0)
    words = [f"{number:02}" * 200 for number in range(pieces)]  # Two do not fit into one message.
    async with twitch_driver.open_driver() as driver:
        driver.fake.chat_gap = 0
        channel = {"use": "twitch", **driver.settings, "trigger": {"allow_from": ["*"]}, "reply": reply}
        router = Router.from_config(
            {"agents": {"main": {"use": "echo"}}, "store": {"use": "memory"}, "channels": {"twitch": channel}}
        )
        router.set_agent(ScriptedAgent(" ".join(words)))
        async with router:
            await driver.wait_until_listening()
            said = await driver.say("tell me everything", place="group", mention=True)
            seen = await driver.wait_for(said.chat_id, lambda seen: len(seen) >= 20, PATIENCE)
    assert [each.text for each in seen] == [*words[:19], words[19] if pieces == 20 else notices.CUT]
