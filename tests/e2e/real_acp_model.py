"""A fake model that follows a script, in the streaming format of each vendor's API."""

import itertools
import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = "Done."
#: The tokens of each request. The input includes what was cached, and the output the thoughts.
INPUT, CACHED, OUTPUT, THOUGHTS = 1000, 300, 50, 20


def _chat_completions(call_id, call):
    delta = {"role": "assistant", "content": DONE}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        tool_call = {"index": 0, "id": call_id, "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [tool_call]}
    yield {"choices": [{"index": 0, "delta": delta}]}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}]}
    usage = {"prompt_tokens": INPUT, "completion_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    usage["prompt_tokens_details"] = {"cached_tokens": CACHED}
    usage["completion_tokens_details"] = {"reasoning_tokens": THOUGHTS}
    yield {"choices": [], "usage": usage}


def _generate_content(_, call):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": DONE}
    usage = {"promptTokenCount": INPUT, "cachedContentTokenCount": CACHED, "totalTokenCount": INPUT + OUTPUT}
    usage |= {"candidatesTokenCount": OUTPUT - THOUGHTS, "thoughtsTokenCount": THOUGHTS}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    yield {"candidates": [candidate], "usageMetadata": usage}


def _responses(call_id, call):
    yield {"type": "response.created", "response": {"id": call_id}}
    if call:
        item = {
            "type": "function_call",
            "call_id": call_id,
            "name": call[0],
            "arguments": json.dumps(call[1]),
        }
    else:
        item = {"type": "message", "id": call_id, "role": "assistant", "content": []}
        yield {"type": "response.output_item.added", "item": item}
        yield {"type": "response.output_text.delta", "delta": DONE}
        item = item | {"content": [{"type": "output_text", "text": DONE}]}
    yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": INPUT, "output_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    usage["input_tokens_details"] = {"cached_tokens": CACHED}
    usage["output_tokens_details"] = {"reasoning_tokens": THOUGHTS}
    yield {"type": "response.completed", "response": {"id": call_id, "usage": usage}}


def _messages(call_id, call):
    usage = {"input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": OUTPUT}
    message = {"id": call_id, "type": "message", "role": "assistant", "model": "m", "content": []}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
    if call:
        block = {"type": "tool_use", "id": call_id, "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use" if call else "end_turn"},
        "usage": usage,
    }
    yield {"type": "message_stop"}


_FORMATS = {
    "/chat/completions": _chat_completions,
    ":streamGenerateContent": _generate_content,
    "/responses": _responses,
    "/messages": _messages,
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        path = self.path.partition("?")[0]
        events = next((events for ending, events in _FORMATS.items() if path.endswith(ending)), None)
        if events is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events(*self.server.model.answer(body)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


class FakeModel:
    """Makes each of `calls`, a tool's name and its arguments, and then says that it is done."""

    def __init__(self):
        self.calls = deque()
        self.requests = []
        self._numbers = itertools.count()
        self._servers = []

    def answer(self, body):
        self.requests.append(body)
        # Agents also ask for such things as a title, and offer no tools then.
        has_tools = json.loads(body).get("tools")
        return f"call_{next(self._numbers)}", self.calls.popleft() if has_tools and self.calls else None

    def serve(self, listener):
        server = ThreadingHTTPServer(listener.getsockname(), _Handler, bind_and_activate=False)
        server.socket.close()
        server.socket, server.model = listener, self
        self._servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()
