from contextlib import AsyncExitStack, asynccontextmanager

import anyio
import pytest
from aiohttp import web
from fake_transcription_endpoint import FakeTranscriber, recording

from channel_router_transcribe import MAX_ANSWER_BYTES, MAX_AUDIO_BYTES, Config, create
from channel_sdk import Allow, Attachment, FatalError, Secret, Stop
from channel_sdk.testing import FakeHost, LayerConformance

pytestmark = pytest.mark.anyio
NOTE = Attachment("voice.oga", "audio/ogg", recording(" Où est la gare ? "))
HEARD = Allow(attachment=Attachment("voice.oga.txt", "text/plain", "Où est la gare ?".encode()))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def endpoint():
    async with FakeTranscriber() as endpoint:
        yield endpoint


@pytest.fixture
async def start(endpoint):
    async def start(**settings):
        settings = endpoint.settings() | settings
        layer = create(Config(**settings | {"api_key": Secret(settings["api_key"])}), FakeHost("ears"))
        stack.push_async_callback(layer.stop)
        await layer.start()
        endpoint.forms.clear()
        return layer

    async with AsyncExitStack() as stack:
        yield start


class TestConformance(LayerConformance):
    plugin = "transcribe"

    @asynccontextmanager
    async def open_settings(self):
        async with FakeTranscriber() as endpoint:
            yield endpoint.settings()


class TestConformanceOnAudio(TestConformance):
    """The kit's own file is text, which never reaches the endpoint."""

    async def _ask(self, instance, message):
        words = message.content.encode(errors="replace").decode()
        note = Attachment("a.ogg", "audio/ogg", recording(words))
        return {"filter_file": await instance.call("filter_file", attachment=note, direction="in")}


@pytest.mark.parametrize("language", [{}, {"language": "fr"}])
async def test_a_voice_note_becomes_a_text_file(start, endpoint, caplog, language):
    assert await (await start(**language)).filter_file(NOTE, "in") == HEARD
    assert endpoint.forms == [
        {"file": "audio.ogg", "model": "whisper-1", "response_format": "json", **language}
    ]
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("name", "first_bytes", "sent_as"),
    [
        ("note.opus", b"OggS", "audio.ogg"),
        ('"\r\nmy secret plan', b"OggS", "audio.ogg"),
        ("mislabelled.ogg", b"\0\0\0\nftypM4A ", "audio.m4a"),
        ("clip", b"\x1aE\xdf\xa3", "audio.webm"),
        ("A.WAV", b"RIFF\n\0\0\0WAVE", "audio.wav"),
        ("a.flac", b"fLaC", "audio.flac"),
        ("tagged.mp3", b"ID3", "audio.mp3"),
        ("bare.mp3", b"\xff\xfb", "audio.mp3"),
    ],
)
async def test_the_bytes_decide_the_name_that_is_sent(start, endpoint, name, first_bytes, sent_as):
    note = Attachment(name, "Audio/Ogg; codecs=opus", recording("hi", first_bytes))
    assert (await (await start()).filter_file(note, "in")).attachment.data == b"hi"
    assert [form["file"] for form in endpoint.forms] == [sent_as]


@pytest.mark.parametrize(("first_bytes", "sent_as"), [(b"#!AMR\n", "audio.amr"), (b"\xff\xf1", "audio.aac")])
async def test_the_endpoint_decides_on_a_format_that_only_some_take(start, endpoint, first_bytes, sent_as):
    verdict = await (await start()).filter_file(Attachment("a", "audio/x", first_bytes), "in")
    assert "takes this format (HTTP 400)" in verdict.reason
    assert [form["file"] for form in endpoint.forms] == [sent_as]


async def test_all_else_passes_untouched(start, endpoint):
    layer = await start()
    assert await layer.filter_file(NOTE, "out") == Allow()
    assert await layer.filter_file(Attachment("a.ogg", "video/ogg", NOTE.data), "in") == Allow()
    assert endpoint.forms == []


@pytest.mark.parametrize("data", [b"", b"#EXTM3U\nsong.mp3", b"\x02#!SILK_V3"])
async def test_what_is_no_known_recording_is_not_sent(start, endpoint, data):
    verdict = await (await start()).filter_file(Attachment("a.mp3", "audio/mpeg", data), "in")
    assert ("format is none of" in verdict.reason, endpoint.forms) == (True, [])


async def test_the_largest_recording_fits_the_endpoint_and_a_larger_one_is_not_sent(start, endpoint):
    layer, largest = await start(), NOTE.data.ljust(MAX_AUDIO_BYTES, b"\0")
    assert await layer.filter_file(Attachment("voice.oga", "audio/ogg", largest), "in") == HEARD
    verdict = await layer.filter_file(Attachment("voice.oga", "audio/ogg", largest + b"\0"), "in")
    assert ("over the limit" in verdict.reason, len(endpoint.forms)) == (True, 1)


async def test_a_brief_failure_is_tried_once_more_and_an_outage_refuses_the_file(start, endpoint, caplog):
    layer = await start()
    endpoint.script = [endpoint.error(503)]
    assert await layer.filter_file(NOTE, "in") == HEARD
    endpoint.script = [endpoint.error(503), endpoint.error(502)]
    assert await layer.filter_file(NOTE, "in") == Stop("the transcriber refused the request (HTTP 502)")
    assert "HTTP 502" in caplog.text


async def test_a_long_retry_after_is_not_waited_for(start, endpoint):
    layer = await start()
    endpoint.script = [endpoint.error(429, **{"Retry-After": "60"})]
    assert "rate limit" in (await layer.filter_file(NOTE, "in")).reason


async def test_a_slow_endpoint_is_given_up_within_the_timeout_which_the_reason_names(start, endpoint):
    layer = await start()
    endpoint.script = ["hang"]
    with anyio.fail_after(2):
        verdict = await layer.filter_file(NOTE, "in")
    assert "raise timeout in [layers.ears]" in verdict.reason


@pytest.mark.parametrize(
    "body",
    ["<html>", "[]", '{"text": null}', "[" * 100_000, f'{{"text": "{"x" * MAX_ANSWER_BYTES}"}}'],
    ids=len,
)
async def test_anything_but_a_transcription_refuses_the_file(start, endpoint, body):
    layer = await start()
    endpoint.script = [web.Response(text=body)]
    assert isinstance(await layer.filter_file(NOTE, "in"), Stop)


async def test_a_wrong_key_stops_start_up_and_is_not_shown(start):
    with pytest.raises(FatalError, match="api_key") as caught:
        await start(api_key="sk-wrong")
    assert "sk-wrong" not in str(caught.value)


async def test_a_key_that_is_revoked_later_costs_only_the_file(start, endpoint):
    layer = await start()
    endpoint.key = "another"
    assert await layer.filter_file(NOTE, "in") == Stop("the transcriber refused the api_key (HTTP 401)")


async def test_a_wrong_model_or_an_outage_at_start_is_a_warning(start, endpoint, caplog):
    await start(model="wisper")
    endpoint.script = [endpoint.error(503)]
    await start()
    wrong_model, outage = caplog.messages
    assert "check base_url and model" in wrong_model
    assert "HTTP 503" in outage


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"base_url": "http://example.org/v1"}, "allow_unencrypted"),
        ({"api_key": Secret("key\n")}, "ASCII"),
        ({"language": "en-US"}, "no region"),
        ({"language": "English"}, "ISO 639"),
    ],
)
def test_bad_settings_are_refused(settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        Config("whisper-1", **settings)


async def test_a_key_that_is_refused_in_a_list_stops_start_up(start, endpoint):
    refusal = [{"error": {"code": 400, "message": "API key not valid. Please pass a valid API key."}}]
    endpoint.script = [web.json_response(refusal, status=400)]
    with pytest.raises(FatalError, match="refused the api_key"):
        await start()


async def test_an_error_inside_a_200_is_treated_as_the_status_in_its_code(start, endpoint):
    layer = await start()
    endpoint.script = [web.json_response({"error": {"code": code, "message": "down"}}) for code in (502, 413)]
    reason = "the recording is too large for the transcriber (HTTP 200, meaning 413)"
    assert await layer.filter_file(NOTE, "in") == Stop(reason)
