from channel_sdk import AttachmentRefused, InboundAttachment
from channel_sdk.testing import LayerConformance
from router_core.testing import Harness


async def reader(turn):
    try:
        return await turn.read_text(turn.message.attachments[0])
    except AttachmentRefused:
        return None


class TestScan(LayerConformance):
    plugin = "scan"

    async def test_a_program_is_refused_under_any_name(self):
        async with Harness(reader, reader, file_filter=["scan", "redact"]) as chat:
            chat.channel.uploads = {"1": b"\x7fELF\2\1\1\0", "2": b"MZ is Mozambique"}
            for ref in chat.channel.uploads:
                await chat.say("read it", attachments=(InboundAttachment("a.txt", "text/plain", ref=ref),))
        assert chat.channel.texts == ["I do not handle programs.", "MZ is Mozambique"]
