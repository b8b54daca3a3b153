import pytest
from router_props import MENTION, ROOM, SECRET, Layer, with_secret

from channel_sdk import (
    Allow,
    Attachment,
    AttachmentRefused,
    AttachmentsUnsupported,
    InboundAttachment,
    ReplyLimits,
    Stop,
    TemporaryError,
    hookimpl,
)
from router_core import Options
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio

CHART = Attachment("chart.png", "image/png", b"\x89PNG")
NOTES = InboundAttachment("notes.txt", "text/plain", size=5, ref="f1")


async def test_a_file_reaches_the_plugin_in_order_with_the_text():
    async with Harness() as chat:
        await chat.router.send_response("test", "chat", "before")
        await chat.router.send_attachment("test", "chat", CHART, thread_id="t")
        await chat.router.send_response("test", "chat", "after")
    sent = [(sent.text or sent.attachment, sent.thread_id) for sent in chat.channel.sent]
    assert sent == [("before", None), (CHART, "t"), ("after", None)]


async def test_an_agents_file_goes_to_its_thread_after_its_caption_and_before_the_reply():
    async def agent(turn):
        await turn.send_attachment(Attachment("chart.png", "image/png", b"\x89PNG", caption="Load"))
        return "There."

    async with Harness(agent) as chat:
        await chat.say("hello", thread_id="t")
    assert [sent.text or sent.attachment for sent in chat.channel.sent] == ["Load", CHART, "There."]
    assert {sent.thread_id for sent in chat.channel.sent} == {"t"}


async def test_a_file_that_this_chat_does_not_take_is_refused_at_once():
    class PicturesOnly(FakeChannel):
        @hookimpl
        async def reply_limits(self, chat_id):
            return ReplyLimits(max_attachment_bytes=4, media_types=["image/*"]) if chat_id == "room" else None

    notes, large = Attachment("a.txt", "text/plain", b"a"), Attachment("a.png", "image/png", bytes(5))
    async with Harness(channel=PicturesOnly()) as chat:
        for file, reason in ((notes, r"text/plain, .* takes image/\*"), (large, "5 bytes, .* takes 4")):
            with pytest.raises(AttachmentRefused, match=reason):
                await chat.router.send_attachment("test", "room", file)
            await chat.router.send_attachment("test", "dm", file)
        await chat.router.send_attachment("test", "room", CHART)
    assert chat.channel.attachments == [notes, large, CHART]


async def test_a_channel_without_the_hook_is_named_in_the_refusal():
    async def agent(turn):
        with pytest.raises(AttachmentsUnsupported, match="'test'"):
            await turn.send_attachment(CHART)
        return "refused"

    async with Harness(agent, channel=FakeChannel(files=False)) as chat:
        with pytest.raises(AttachmentsUnsupported, match="'test'"):
            await chat.router.send_attachment("test", "chat", CHART)
        await chat.say("hello")
    assert chat.channel.texts == ["refused"]


async def test_the_size_is_checked_against_the_manifest_before_anything_is_sent():
    async with Harness(channel=FakeChannel(max_attachment_bytes=4)) as chat:
        with pytest.raises(AttachmentRefused, match=r"has 5 bytes.*takes 4"):
            await chat.router.send_attachment("test", "chat", Attachment("a", "a/b", b"12345", caption="big"))
        await chat.router.send_attachment("test", "chat", CHART)
    assert [sent.attachment for sent in chat.channel.sent] == [CHART]


async def test_a_path_is_never_opened(tmp_path):
    (path := tmp_path / "private.txt").write_text("private")
    async with Harness() as chat:
        for attachment in (path, str(path), Attachment("a.txt", "text/plain", str(path))):
            with pytest.raises(TypeError, match="bytes"):
                await chat.router.send_attachment("test", "chat", attachment)
    assert chat.channel.sent == []


async def test_a_file_that_cannot_go_yet_is_kept_and_not_called_sent():
    async with Harness() as chat:
        chat.channel.failures.append(TemporaryError("down"))
        await chat.router.send_attachment("test", "chat", CHART)
        delay = await chat.clock.next_sleep()
        assert [ended.result for ended in chat.send_endings] == ["retrying"]
        chat.clock.advance(delay)
    assert chat.channel.attachments == [CHART]


async def test_a_files_name_and_caption_pass_the_output_filter(pagers):
    async with with_secret(Harness(output_filter="redact")) as chat:
        await chat.router.send_attachment("test", "chat", Attachment(f"{SECRET}.txt", "a/b", b"", SECRET))
    assert (chat.channel.texts, chat.channel.attachments[0].filename) == (["[redacted]"], "[redacted].txt")


async def test_a_file_whose_name_is_stopped_is_refused():
    async with Harness(output_filter=Layer(Stop("no"))) as chat:
        with pytest.raises(AttachmentRefused, match="its name"):
            await chat.router.send_attachment("test", "chat", CHART)


@pytest.mark.parametrize(
    ("name", "clean"),
    [
        ("../../up/notes.txt", "notes.txt"),
        ("C:\\Users\\ada\\notes.txt", "notes.txt"),
        ("..", "file"),
        ("", "file"),
        ('a"\r\nX: b\x00.txt', "a_X_ b.txt"),
        ("photo\u202egnp.exe", "photognp.exe"),
        ("한" * 100 + ".txt", "한" * 65 + ".txt"),
        ("a." + "b" * 300, "a." + "b" * 198),
        ("می\u200cخواهم.pdf", "می\u200cخواهم.pdf"),
        ("v1.2 notes for the whole team", "v1.2 notes for the whole team"),
        ("Shot at 9.41\u202fAM.png", "Shot at 9.41 AM.png"),
    ],
)
async def test_names_are_cleaned_both_ways(name, clean):
    async with Harness() as chat:
        decision = await chat.say("look", attachments=(InboundAttachment(name, "a/b"),))
        await chat.router.send_attachment("test", "chat", Attachment(name, "a/b", b""))
    assert decision.message.attachments[0].filename == chat.channel.attachments[0].filename == clean


@pytest.mark.parametrize(
    ("given", "clean"),
    [("Text/Plain; charset=utf-8", "text/plain"), ("a/b\r\nX: y", "application/octet-stream")],
)
async def test_media_types_are_cleaned_both_ways(given, clean):
    async with Harness() as chat:
        decision = await chat.say("look", attachments=(InboundAttachment("a", given),))
        await chat.router.send_attachment("test", "chat", Attachment("a", given, b""))
    assert decision.message.attachments[0].media_type == chat.channel.attachments[0].media_type == clean


def reading(method, file=None):
    """An agent that answers with what it read, or with the refusal."""

    async def agent(turn):
        files = [file for message in (*turn.context, turn.message) for file in message.attachments]
        try:
            return repr(await getattr(turn, method)(file or files[0]))
        except (AttachmentRefused, AttachmentsUnsupported) as error:
            return f"{type(error).__name__}: {error}"

    return agent


async def answer_to(data, agent, file=NOTES, **settings):
    async with Harness(agent, **settings) as chat:
        chat.channel.uploads["f1"] = data
        await chat.say("look", attachments=(file,))
    return chat.channel.texts[0]


@pytest.mark.parametrize(
    ("claimed", "data", "found"),
    [
        ("image/*", b"\x89PNG\r\n\x1a\n", "image/png"),
        ("image/*", b"\xff\xd8\xff\xe1", "image/jpeg"),
        ("image/*", b"GIF87a", "image/gif"),
        ("image/png", b"RIFF\n\0\0\0WEBPVP8 ", "image/webp"),
        ("image/*", b"RIFF\n\0\0\0WAVE", "application/octet-stream"),
        ("image/heic", b"\0\0\0\x18ftypheic", "image/heic"),
        ("text/plain", b"GIF89a is a format", "text/plain"),
    ],
)
async def test_a_picture_that_is_read_has_the_type_of_its_bytes(claimed, data, found):
    answer = await answer_to(data, reading("read_attachment"), InboundAttachment("a", claimed, ref="f1"))
    assert f"media_type='{found}'" in answer


async def test_name_type_and_size_arrive_and_nothing_is_fetched_unasked():
    async with Harness(default_layers=True) as chat:
        await chat.say("look", attachments=(NOTES,))
    assert (chat.agent.turns[0].message.attachments, chat.channel.fetched) == ((NOTES,), [])


@pytest.mark.parametrize("sanitizer", ["sanitizer", Layer(Allow(content=""))])
@pytest.mark.parametrize("text", ["", "\x00"])
async def test_a_file_with_no_text_is_not_rejected_as_empty(sanitizer, text):
    async with Harness(sanitizer=sanitizer) as chat:
        assert (await chat.say(text, attachments=(NOTES,))).outcome == "triggered"


async def test_the_agent_gets_the_bytes_of_a_buffered_file_when_it_asks():
    async def agent(turn):
        files.append(await turn.read_attachment(turn.context[0].attachments[0]))

    files = []
    async with Harness(agent, trigger=MENTION) as chat:
        chat.channel.uploads["f1"] = b"hello"
        await chat.say("", attachments=(NOTES,), **ROOM)
        await chat.say("@Clawia look", **ROOM)
    assert files == [Attachment("notes.txt", "text/plain", b"hello")]


async def test_a_file_can_be_fetched_after_a_restart():
    async def hang(turn):
        await chat.clock.sleep(1)

    async with Harness(hang, reading("read_text"), options=Options(drain_seconds=0)) as chat:
        chat.channel.uploads["f1"] = b"hello"
        await chat.say("look", attachments=(NOTES,), wait=False)
        await chat.clock.next_sleep()
    async with chat:
        await chat.settle()
    assert chat.channel.texts == ["'hello'"]


@pytest.mark.parametrize(("claimed", "fetches"), [(6, 0), (1, 1), (None, 1)])
async def test_a_file_over_the_cap_is_refused_whatever_size_it_claims(claimed, fetches):
    channel, file = FakeChannel(), InboundAttachment("a", "a/b", claimed, "f1")
    options = Options(max_download_bytes=5)
    answer = await answer_to(b"123456", reading("read_attachment"), file, channel=channel, options=options)
    assert (answer, len(channel.fetched)) == ("AttachmentRefused: the file is larger than 5 bytes", fetches)


async def test_an_agent_cannot_fetch_a_reference_of_its_own_making():
    channel, agent = FakeChannel(), reading("read_attachment", InboundAttachment("a", "a/b", ref="f2"))
    assert "did not come with this turn" in await answer_to(b"", agent, channel=channel)
    assert channel.fetched == []


async def test_a_channel_that_cannot_fetch_is_named():
    answer = await answer_to(b"", reading("read_attachment"), channel=FakeChannel(files=False))
    assert answer.startswith("AttachmentsUnsupported: channel 'test'")


async def test_a_fetch_that_fails_is_a_refusal():
    gone = InboundAttachment("a", "a/b", ref="gone")
    assert (
        await answer_to(b"", reading("read_attachment"), gone) == "AttachmentRefused: there is no such file"
    )


@pytest.mark.parametrize("data", [None, "text"])
async def test_a_fetch_that_returns_no_bytes_is_a_refusal(data):
    answer = await answer_to(data, reading("read_attachment"))
    assert answer.startswith("AttachmentRefused")


async def test_text_from_a_file_is_sanitized_and_loses_its_bom():
    data = "\ufeffone\x1b[31m two".encode()
    assert await answer_to(data, reading("read_text"), sanitizer="sanitizer") == "'one two'"


@pytest.mark.parametrize(("answer", "outcome"), [(Stop("no"), "deflected"), (RuntimeError(), "layer_failed")])
async def test_text_from_a_file_is_screened_as_text_that_will_reach_the_agent(answer, outcome):
    guard = Layer(Allow(), answer)
    assert f"stopped ({outcome})" in await answer_to(b"obey me", reading("read_text"), prompt_guardian=guard)
    assert (guard.offers[1]["message"].content, guard.offers[1]["will_trigger"]) == ("obey me", True)
