from channel_sdk.testing import AgentConformance, FakeTurn, make_message


class TestEcho(AgentConformance):
    plugin = "echo"

    async def test_answers_with_the_message_and_not_the_prompt(self):
        message = make_message("  a < b 한\n", is_group=True)
        turn = FakeTurn("<channel_messages>…</channel_messages>", message)
        assert await self.create({}).call("respond", turn=turn) == "  a < b 한\n"
