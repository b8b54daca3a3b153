"""Requests to the endpoint. It is imported on demand, since `openai` and `httpx2` are slow to import."""

import json
import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from typing import cast

import httpx2
import openai

from channel_router_openai._completion import Completion, Show
from channel_router_openai._config import Config
from channel_router_openai._failures import ServerFault, StreamCut, status_error, stream_error
from channel_sdk import Json, PermanentError, TemporaryError
from channel_sdk.http import json_object, retry_after

#: Seconds to wait for a connection, and for the look at the endpoint in `start`. The router times the turn.
CONNECT_SECONDS = 5.0

_EVENT_STREAM = "text/event-stream"


class Endpoint:
    def __init__(self, config: Config) -> None:
        self._config = config
        # Whatever is left unsaid here, the library takes from the environment and sends to any host.
        key = config.api_key.reveal() if config.api_key else "none"
        ambient = [
            line.partition(":")[0].strip() for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").split("\n")
        ]
        headers: Json = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *ambient], openai.omit)
        headers["Authorization"] = f"Bearer {key}"
        self._client = openai.AsyncOpenAI(
            base_url=config.base_url,
            api_key=key,
            default_headers=headers,
            timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
            max_retries=0,
        )
        # These import more of the library when they are first touched.
        self._completions = self._client.chat.completions.with_streaming_response
        self._models = self._client.with_options(timeout=CONNECT_SECONDS).models

    async def models(self) -> list[str]:
        """Return the names that `/models` lists, if it lists any."""
        with self._errors():
            response = await self._models.with_raw_response.list()
        listed = (json_object(response.http_response) or {}).get("data")
        entries = listed if isinstance(listed, list) else ()
        return [
            entry["id"] for entry in entries if isinstance(entry, dict) and isinstance(entry.get("id"), str)
        ]

    async def ping(self) -> None:
        """Send the smallest prompt, and hang up as soon as the model answers."""
        async with aclosing(self._events([{"role": "user", "content": "Say OK."}], {})) as events:
            if await anext(events, None) is None:
                raise ServerFault(f"{self._config.base_url} ended its stream without an answer")

    async def complete(self, messages: Sequence[Json], tools: Mapping[str, Json], show: Show) -> Completion:
        """Return the model's reply once it has ended, and pass each part of it to `show` as it arrives.

        `tools` has the request's fields that offer them.
        """
        completion = Completion()
        try:
            async with aclosing(self._events(messages, tools)) as events:
                async for event in events:
                    if text := completion.add(event):
                        await show(text)
                    if completion.is_endless:
                        break
            if not completion.has_ended:
                raise ServerFault(f"{self._config.base_url} broke off its answer")
        except TemporaryError as error:
            if not completion.has_ended:
                raise (StreamCut(str(error)) if completion.has_begun else error) from None
        return completion

    async def close(self) -> None:
        await self._client.close()

    async def _events(
        self, messages: Sequence[Json], tools: Mapping[str, Json]
    ) -> AsyncGenerator[dict[str, Json] | None]:
        """Yield each event, and None for `[DONE]`.

        The library's own reader hides that one, so that a stream which is cut would pass for whole.
        """
        config, has_events = self._config, False
        has_images = any(isinstance(message["content"], list) for message in messages)
        fields = {**config.parameters, **tools}
        if config.mcp and not tools:
            fields.pop("parallel_tool_calls", None)  # OpenAI refuses it in a request without tools
        with self._errors(has_images):
            async with self._completions.create(
                model=config.model, messages=messages, stream=True, extra_body=fields
            ) as opened:
                response = opened.http_response
                is_labelled = response.headers.get("Content-Type", "").startswith(_EVENT_STREAM)
                source = aiter(httpx2.EventSource(_as_event_stream(response)))
                async with aclosing(cast(AsyncGenerator[httpx2.ServerSentEvent], source)) as events:
                    async for event in events:
                        has_events = True
                        if event.data.startswith("[DONE]"):
                            yield None
                            return
                        if event.data:
                            yield self._parse(event.data, has_images)
        if not has_events and not is_labelled:
            raise PermanentError(f"{config.base_url} did not answer with a stream of chat completions")

    def _parse(self, data: str, has_images: bool) -> dict[str, Json]:
        url = self._config.base_url
        try:
            event = json.loads(data)
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            raise ServerFault(f"{url} sent an event that is not a JSON object")
        if event.get("error"):
            raise stream_error(f"{url} failed while answering", event["error"], has_images=has_images)
        return event

    @contextmanager
    def _errors(self, has_images: bool = False) -> Iterator[None]:
        # The library's errors are left out of the chain: they quote the answer, which may quote the key.
        try:
            yield
        except openai.APIStatusError as error:
            wait = retry_after(error.response.headers)
            raise status_error(
                self._config, error.status_code, error.body, wait, has_images=has_images
            ) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause = type(error if isinstance(error, httpx2.HTTPError) else error.__cause__ or error).__name__
            url = self._config.base_url
            # A request that never arrived cannot be what broke the server.
            failure = TemporaryError if cause in ("ConnectError", "ConnectTimeout") else ServerFault
            raise failure(f"{url} could not be reached, or broke off ({cause})") from None


def _as_event_stream(response: httpx2.Response) -> httpx2.Response:
    """Some servers stream under another type, or leave out the blank line that ends the last event."""

    async def body() -> AsyncIterator[bytes]:
        async for chunk in response.aiter_bytes():
            yield chunk
        yield b"\n\n"

    headers = {"Content-Type": _EVENT_STREAM}
    return httpx2.Response(response.status_code, headers=headers, content=body(), request=response.request)
