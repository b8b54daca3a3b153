"""A `file_filter` that turns the audio which an agent reads into text, at an OpenAI-compatible endpoint."""

__version__ = "0.2.0"

import functools
import re

import anyio.to_thread
import attrs
import httpx2
from attrs.validators import min_len

from channel_router_transcribe._formats import KNOWN, as_upload, second_of_silence
from channel_sdk import (
    Allow,
    Attachment,
    AttachmentRefused,
    Direction,
    FatalError,
    Host,
    LayerManifest,
    PermanentError,
    Secret,
    Stop,
    TemporaryError,
    Verdict,
    hookimpl,
)
from channel_sdk.completions import decode, read_failure
from channel_sdk.http import network_errors, status_error
from channel_sdk.validators import one_word, secure_url

#: Bytes of a recording. OpenAI takes 25 MiB for the whole request, so this leaves room for the form.
MAX_AUDIO_BYTES = 25 * 1024 * 1024 - 4096
#: Bytes of an answer: many hours of speech.
MAX_ANSWER_BYTES = 2_000_000
#: Seconds to wait for a connection. The router's `timeout` for the layer limits the rest.
CONNECT_SECONDS = 3.0
#: Seconds for the test request in `start`. A server that takes longer is loading the model.
START_SECONDS = 10.0
#: Seconds before the one further try, and the longest `Retry-After` that is waited for.
RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 3.0
#: The share of the layer's `timeout` that is used. The router's own time-out would not say what to change.
TIME_SHARE = 0.95

_HINTS = {
    400: "the transcriber refused the recording: check model and language, and that it takes this format",
    401: "the transcriber refused the api_key",
    404: "the transcriber was not found: check base_url and model",
    413: "the recording is too large for the transcriber",
    429: "the transcriber's rate limit or credit is used up",
}


def _check_language(_config: object, _field: object, language: str | None) -> None:
    if language is not None and not re.fullmatch("[a-z]{2,3}", language):
        raise ValueError('language is an ISO 639 code with no region, such as "en"')


@attrs.frozen
class Config:
    model: str = attrs.field(validator=min_len(1))
    base_url: str = attrs.field(
        default="https://api.openai.com/v1", validator=secure_url(unless="allow_unencrypted")
    )
    api_key: Secret | None = attrs.field(default=None, validator=one_word)
    allow_unencrypted: bool = False
    language: str | None = attrs.field(default=None, validator=_check_language)


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1, config_type=Config, timeout=60.0)


@hookimpl
def create(config: Config, host: Host) -> "Transcriber":
    return Transcriber(config, host)


class Transcriber:
    def __init__(self, config: Config, host: Host) -> None:
        self._config, self._host = config, host
        self._client: httpx2.AsyncClient | None = None

    @hookimpl
    async def start(self) -> None:
        key = self._config.api_key
        # A compressed answer could unpack to any size before it is counted.
        headers = {"Accept-Encoding": "identity"} | (
            {"Authorization": f"Bearer {key.reveal()}"} if key else {}
        )
        # A new client reads the system's certificates from disk.
        self._client = await anyio.to_thread.run_sync(
            functools.partial(
                httpx2.AsyncClient,
                base_url=self._config.base_url,
                headers=headers,
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            )
        )
        try:
            with anyio.move_on_after(START_SECONDS):
                await self._transcribe(second_of_silence())
        except (PermanentError, TemporaryError) as error:  # text can be answered meanwhile
            self._host.logger.warning("starting anyway, although %s", error)

    @hookimpl
    async def stop(self) -> None:
        if self._client:
            await self._client.aclose()

    @hookimpl
    async def filter_file(self, attachment: Attachment, direction: Direction) -> Verdict:
        if direction != "in" or not attachment.media_type.lower().startswith("audio/"):
            return Allow()
        try:
            text = await self._transcribe_in_time(attachment.data)
        except AttachmentRefused as error:
            return Stop(str(error))
        except (FatalError, PermanentError, TemporaryError) as error:
            # After a `TemporaryError`, the router would hold the turn for all of `layer_retry_seconds`.
            self._host.logger.warning("a recording has no transcript, since %s", error)
            return Stop(str(error))
        data = text.strip().encode(errors="replace")
        return Allow(attachment=Attachment(f"{attachment.filename}.txt", "text/plain", data))

    async def _transcribe_in_time(self, audio: bytes) -> str:
        await anyio.lowlevel.checkpoint()  # a hook has its deadline from its first wait
        with anyio.move_on_after((anyio.current_effective_deadline() - anyio.current_time()) * TIME_SHARE):
            try:
                return await self._transcribe(audio)
            except TemporaryError as error:
                if (wait := error.retry_after or RETRY_SECONDS) > MAX_RETRY_SECONDS:
                    raise
            await anyio.sleep(wait)
            return await self._transcribe(audio)
        raise TemporaryError(
            f"the transcriber did not answer in time: raise timeout in [layers.{self._host.id}]"
        )

    async def _transcribe(self, audio: bytes) -> str:
        assert self._client, "`start` runs first"
        if len(audio) > MAX_AUDIO_BYTES:
            raise AttachmentRefused(f"the recording is over the limit of {MAX_AUDIO_BYTES:,} bytes")
        if (upload := as_upload(audio)) is None:
            raise AttachmentRefused(f"the recording's format is none of {KNOWN}")
        form = {"model": self._config.model, "response_format": "json"}
        if self._config.language:
            form["language"] = self._config.language
        with network_errors("the transcriber"):
            async with self._client.stream(
                "POST", "audio/transcriptions", data=form, files={"file": upload}
            ) as response:
                return await _read_transcript(response)


async def _read_transcript(response: httpx2.Response) -> str:
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > MAX_ANSWER_BYTES:
            break
    body = decode(data)
    if failure := read_failure(body, response.status_code):
        status = failure.status or 502  # it has no code, and may pass
        # The answer's own words are left out: they may quote the key.
        raise status_error(response, _HINTS.get(status, "the transcriber refused the request"), status)
    if len(data) > MAX_ANSWER_BYTES:
        raise PermanentError(f"the transcriber's answer is over the limit of {MAX_ANSWER_BYTES:,} bytes")
    match body:
        case {"text": str(text)}:
            return text
    raise PermanentError("the transcriber did not answer with a transcription: check base_url")
