import itertools
import json
import re

import anyio
from aiohttp import web

from channel_sdk.testing.server import FakeServer

NAME = "[a-zA-Z0-9_-]{1,64}"


class FakeEndpoint(FakeServer):
    """A strict fake of `/v1/models` and of streamed `/v1/chat/completions`."""

    def __init__(self):
        self.key = "test-key-0123456789"
        self.model = "small"
        self.models_status = 200
        #: Makes the answer to a wrong key, in place of OpenAI's.
        self.wrong_key = None
        #: Given a request's body, it returns the `usage` that ends the stream, if that was asked for.
        self.count = lambda body: {"prompt_tokens": 120, "completion_tokens": 7, "total_tokens": 127}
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
        #: Fields that this vendor takes in a message with tool calls, and in a call.
        self.own_fields = set()
        self._ids = itertools.count()

    def routes(self):
        return [web.get("/v1/models", self.models), web.post("/v1/chat/completions", self.complete)]

    @staticmethod
    def chunk(finish_reason=None, **delta):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}

    def says(self, text, finish_reason="stop"):
        return [self.chunk(content=text), self.chunk(finish_reason)]

    def calls(self, *calls, text=None):
        """A response as OpenAI streams it. Each call is a name on the wire, and arguments or their text."""
        events = [self.chunk(role="assistant", content=text)]
        for index, (name, arguments) in enumerate(calls):
            written = arguments if isinstance(arguments, str) else json.dumps(arguments)
            first = {"id": f"call_{next(self._ids)}", "type": "function", "function": {"name": name}}
            rest = [{"function": {"arguments": part}} for part in (written[:3], written[3:])]
            events += [self.chunk(tool_calls=[{"index": index} | piece]) for piece in (first, *rest)]
        return [*events, self.chunk("tool_calls")]

    def offered(self):
        """The functions of the last request, by name."""
        return {tool["function"]["name"]: tool["function"] for tool in self.requests[-1].get("tools", ())}

    def results(self):
        """What the last request says of each tool call."""
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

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
            return (
                self.wrong_key()
                if self.wrong_key
                else self.error(401, f"Incorrect API key provided: {given}")
            )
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
        if body.get("stream_options", {}).get("include_usage") and (usage := self.count(body)):
            events = [*events, self.chunk() | {"choices": [], "usage": usage}]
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
        assert body.keys() <= {
            "model",
            "messages",
            "stream",
            "stream_options",
            "temperature",
            "max_tokens",
            "tools",
            "tool_choice",
        }
        assert (body["model"], body["stream"]) == (self.model, True)
        assert body.get("stream_options", {}).keys() <= {"include_usage"}
        self.check_tools(body)
        first_call = next((n for n, message in enumerate(body["messages"]) if "tool_calls" in message), None)
        messages = body["messages"][:first_call]
        self.check_rounds(body["messages"][len(messages) :])
        roles = [message["role"] for message in messages]
        talk = roles[roles[0] == "system" :]
        assert talk == ["user", "assistant"] * (len(talk) // 2) + ["user"]
        for message in messages:
            assert message.keys() == {"role", "content"}
            assert message["content"] or message["role"] == "user"
            if not isinstance(message["content"], str):
                assert all(part.keys() == {"type", part["type"]} for part in message["content"])

    def check_tools(self, body):
        names = [tool["function"]["name"] for tool in body.get("tools", ())]
        assert 0 < len(set(names)) == len(names) <= 128 or not body.keys() & {"tools", "tool_choice"}
        for tool in body.get("tools", ()):
            assert (tool["type"], tool["function"]["parameters"]["type"]) == ("function", "object")
            assert "properties" in tool["function"]["parameters"]
            assert re.fullmatch(NAME, tool["function"]["name"])

    def check_rounds(self, messages):
        """Each call is well-formed, has an id of its own, and is answered at once."""
        ids, unanswered = [], []
        for message in messages:
            if unanswered:
                assert message.keys() == {"role", "tool_call_id", "content"}
                assert (message["role"], message["tool_call_id"]) == ("tool", unanswered.pop(0))
                assert message["content"]
                continue
            assert message.keys() - self.own_fields == {"role", "content", "tool_calls"}
            assert message["role"] == "assistant"
            for call in message["tool_calls"]:
                assert call.keys() - self.own_fields == {"id", "type", "function"}
                assert re.fullmatch(NAME, call["function"]["name"])
                assert isinstance(json.loads(call["function"]["arguments"]), dict)
                unanswered.append(call["id"])
            ids += unanswered
        assert not unanswered
        assert all(ids)
        assert len(set(ids)) == len(ids)
