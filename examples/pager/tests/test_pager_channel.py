"""The kit's checks of the contract, and one message through a real router."""

from fake_pager import FakePager

from channel_sdk.testing import ChannelConformance
from router_core import Router


class TestPager(ChannelConformance):
    plugin = "pager"
    open_driver = FakePager

    async def test_the_agent_answers_a_page(self):
        async with FakePager() as pager:
            router = Router()
            router.add_channel("oncall", "pager", pager.settings)
            router.set_agent("echo")
            async with router:
                await pager.say("disk is at 91%")
                [reply] = await pager.wait_for("mara")
        assert reply.text == "disk is at 91%"
