import anyio
from aiohttp import web

from channel_sdk.testing.server import FakeServer

MAX_REQUEST_BYTES = 26_214_400
#: The extensions that both OpenAI and Groq take, each with what such a file has in its first bytes.
MARKS = {
    "flac": (b"fLaC",),
    "m4a": (b"ftyp",),
    "mp3": (b"ID3", b"\xff\xfb", b"\xff\xf3"),
    "ogg": (b"OggS",),
    "wav": (b"WAVE",),
    "webm": (b"\x1aE\xdf\xa3",),
}


def recording(words, start=b"OggS\0\2"):
    """Bytes in which the fake hears these words."""
    return start + b"says:" + words.encode()


class FakeTranscriber(FakeServer):
    """A strict fake of `/v1/audio/transcriptions`."""

    def __init__(self):
        self.key, self.model = "sk-ears-0123456789abcdef", "whisper-1"
        #: The form of each request, with the file's name in place of the file.
        self.forms = []
        #: Each answers one request: a response, or "hang".
        self.script = []

    def routes(self):
        return [web.post("/v1/audio/transcriptions", self.transcribe)]

    def settings(self):
        return {"base_url": f"{self.url}/v1", "api_key": self.key, "model": self.model}

    def error(self, status, message="no", **headers):
        return web.json_response({"error": {"message": message}}, status=status, headers=headers)

    async def transcribe(self, request):
        assert request.content_type == "multipart/form-data"
        form = await request.post()
        assert {"file", "model"} <= form.keys() <= {"file", "model", "language", "response_format"}
        assert form.get("response_format", "json") == "json"
        with form["file"].file as file:
            name, audio = form["file"].filename, file.read()
        self.forms.append({**form, "file": name})
        if (given := request.headers.get("Authorization")) != f"Bearer {self.key}":
            return self.error(401, f"no such key: {given}")
        if request.content_length > MAX_REQUEST_BYTES:
            return self.error(413)
        if form["model"] != self.model:
            return self.error(404)
        if not any(mark in audio[:12] for mark in MARKS.get(name.rpartition(".")[2], ())):
            return self.error(400)
        if not self.script:
            return web.json_response({"text": audio.partition(b"says:")[2].rstrip(b"\0").decode()})
        if (answer := self.script.pop(0)) == "hang":
            await anyio.sleep_forever()
        return answer
