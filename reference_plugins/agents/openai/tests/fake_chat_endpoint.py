import json

import anyio
from aiohttp import web

from channel_sdk.testing.server import FakeServer


class FakeEndpoint(FakeServer):
    """A strict fake of `/v1/models` and of streamed `/v1/chat/completions`."""

    def __init__(self):
        self.key = "test-key-0123456789"
        self.model = "small"
        self.models_status = 200
        self.listed = []
        self.requests = []
        self.headers = []
        #: Each answers one request: a status with its message, or a list of events.
        self.script = []
        #: Given each request's body. What it returns answers the request, in place of the script.
        self.rule = lambda body: None
        self.hung_up = anyio.Event()
        #: Given an event, each request is noted and then waits for it.
        self.go_on = None

    def routes(self):
        return [web.get("/v1/models", self.models), web.post("/v1/chat/completions", self.complete)]

    @staticmethod
    def chunk(finish_reason=None, **delta):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}

    def says(self, text, finish_reason="stop"):
        return [self.chunk(content=text), self.chunk(finish_reason)]

    def sent(self):
        """The contents of the last request, without the system prompt."""
        return [message["content"] for message in self.requests[-1]["messages"][1:]]

    def prompts(self):
        """The last content of each request."""
        return [request["messages"][-1]["content"] for request in self.requests]

    def refusal(self, request):
        self.headers.append(request.headers)
        given = request.headers.get("Authorization")
        if self.key and given != f"Bearer {self.key}":
            return self.error(401, f"Incorrect API key provided: {given}")
        return None

    def error(self, status, message, fields=None, headers=None):
        error = {"message": message, **(fields or {})}
        return web.json_response({"error": error}, status=status, headers=headers)

    async def models(self, request):
        if (refusal := self.refusal(request)) is not None:
            return refusal
        data = [{"id": name, "object": "model"} for name in self.listed]
        return web.json_response({"object": "list", "data": data}, status=self.models_status)

    async def complete(self, request):
        if (refusal := self.refusal(request)) is not None:
            return refusal
        body = await request.json()
        self.check(body)
        self.requests.append(body)
        if self.go_on:
            await self.go_on.wait()
        usual = [self.chunk(role="assistant"), self.chunk(content="Hel"), self.chunk(content="lo")]
        usual += [self.chunk("stop"), self.chunk() | {"choices": []}]
        events = self.rule(body) or (self.script.pop(0) if self.script else usual)
        if isinstance(events, tuple):
            return self.error(*events)
        if isinstance(events, web.Response):
            return events
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in [*events, "[DONE]"]:
            if event == "close":
                break
            if event == "drop":
                await self.drop_links()
            if event == "hang":
                try:
                    await anyio.sleep_forever()
                finally:
                    self.hung_up.set()
            await response.write(
                f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            )
        return response

    def check(self, body):
        assert body.keys() <= {"model", "messages", "stream", "temperature", "max_tokens"}
        assert (body["model"], body["stream"]) == (self.model, True)
        roles = [message["role"] for message in body["messages"]]
        talk = roles[roles[0] == "system" :]
        assert talk == ["user", "assistant"] * (len(talk) // 2) + ["user"]
        for message in body["messages"]:
            assert message.keys() == {"role", "content"}
            assert message["content"] or message["role"] == "user"
            if not isinstance(message["content"], str):
                assert all(part.keys() == {"type", part["type"]} for part in message["content"])
