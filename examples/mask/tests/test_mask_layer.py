from channel_sdk.testing import LayerConformance
from router_core.testing import Harness


class TestMask(LayerConformance):
    plugin = "mask"
    samples = ("mara@example.org paid with 4111 1111\u200b 1111 1111",)

    async def test_the_agent_sees_neither(self):
        async with Harness(sanitizer=["sanitizer", "mask"]) as chat:
            await chat.say(self.samples[0])
            await chat.say("build 4711 failed")
            await chat.say("4111\u00a01111 - 1111\n1111", sender_name="jun@example.org")
        assert chat.agent.turns[2].message.sender_name == "[email]"
        assert [(turn.prompt, turn.labels) for turn in chat.agent.turns] == [
            ("[email] paid with [card]", {"pii": "card,email"}),
            ("build 4711 failed", {}),
            ("[card]", {"pii": "card,email"}),
        ]
