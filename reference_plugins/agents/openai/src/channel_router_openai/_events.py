"""The events in an answer's body, however the server frames them."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import cast

import httpx2

from channel_router_openai._failures import ServerFault
from channel_sdk import Json, PermanentError
from channel_sdk.completions import decode, read_failure

#: Bytes of a body that is no stream. One event of a stream has the same limit, which is httpx2's.
MAX_BODY_BYTES = 1024 * 1024

_EVENT_STREAM = "text/event-stream"


async def read_events(response: httpx2.Response, url: str) -> AsyncGenerator[Json]:
    """Yield each event, and None for `[DONE]`. An error or a completion that is not streamed is one event.

    The library's own reader hides `[DONE]`, so that a stream which is cut would pass for whole.
    """
    has_events, start = False, bytearray()

    async def body() -> AsyncIterator[bytes]:
        async for chunk in response.aiter_bytes():
            if not has_events:
                start.extend(chunk[: MAX_BODY_BYTES - len(start)])
            yield chunk
        yield b"\n\n"  # some servers leave out the blank line that ends the last event

    # Some servers stream under another type.
    stream = httpx2.Response(
        200, headers={"Content-Type": _EVENT_STREAM}, content=body(), request=response.request
    )
    source = aiter(httpx2.EventSource(stream))
    async with aclosing(cast(AsyncGenerator[httpx2.ServerSentEvent], source)) as events:
        async for event in events:
            has_events = True
            if event.data.startswith("[DONE]"):
                yield None
                return
            if event.data:
                if not isinstance(value := decode(event.data), dict) and not read_failure(value):
                    raise ServerFault(f"{url} sent an event that is not a JSON object")
                yield value
    if has_events:
        return
    match whole := decode(start):
        case _ if read_failure(whole):
            yield whole
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            yield whole | {"choices": [{**choice, "delta": message}]}
            yield None
        case _ if not response.headers.get("Content-Type", "").startswith(_EVENT_STREAM):
            raise PermanentError(f"{url} did not answer with a stream of chat completions")
